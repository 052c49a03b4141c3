"""Forks, resumed runs and pauses in cells, where there is no widget."""

import pytest

from gptmagic.errors import AbortError, OptionError
from tests.support import calling, tool_results

SETUP = "done = []\ndef act(what: str) -> str:\n    done.append(what)\n    return f'did {what}'"
PROMPT = "Tools: act\n\nGo."
ACT = calling(("act", {"what": "a"}))


@pytest.fixture
def typing(cell, monkeypatch):
    cell(SETUP)

    def type_lines(*lines):
        rest = iter(lines)
        monkeypatch.setattr("builtins.input", lambda _="": next(rest))

    return type_lines


def test_a_fork_in_a_cell_is_shown_once_asks_as_usual_and_binds_nothing(
    cell, shell, scripted, typing, capsys
):
    scripted(ACT, "Done.", "Other.")
    typing("y", "y")
    cell(f"%%gptscript --confirm --run run --out answer\n{PROMPT}")
    capsys.readouterr()
    cell("run.fork(run.steps[1], input={'what': 'b'})")
    shown = capsys.readouterr().out
    assert (shown.count("Other."), shown.count("[edited]")) == (1, 1)
    assert "act(what='b')" in shown
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["a", "b"], "Done.")


def test_an_edited_cell_keeps_the_effects_of_the_run_that_it_resumes(cell, shell, scripted, typing):
    model = scripted(ACT, "Done.", ACT, "Brief.")
    cell(f"%%gptscript --run run\n{PROMPT}")
    cell(f"%%gptscript --resume run --out answer\n{PROMPT} Be brief.")
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["a"], "Brief.")
    assert tool_results(model) == ["did a"]


def test_a_terminal_steps_edits_and_answers_in_text(cell, shell, typing, capsys):
    typing("a", 'act({"what": "a"})', "e", "{oops", "e", '{"what": "b"}', "a", "Mine (really).")
    cell(f"%%gptscript --step --out answer\n{PROMPT}")
    assert (shell.user_ns["done"], shell.user_ns["answer"]) == (["b"], "Mine (really).")
    assert "That is not JSON" in capsys.readouterr().out


def test_quitting_at_a_breakpoint_stops_before_the_call(cell, shell, scripted, typing):
    scripted(ACT)
    typing("q")
    with pytest.raises(AbortError):
        cell(f"%%gptscript --break act\n{PROMPT}")
    with pytest.raises(OptionError, match="Did you mean 'act'"):
        cell(f"%%gptscript --break acts\n{PROMPT}")
    assert shell.user_ns["done"] == []


def test_with_nobody_there_the_flags_are_an_error_and_a_fork_is_compared(start_kernel, scripted):
    model = scripted(ACT, "It is done.", "It is refused.")
    kernel = start_kernel()
    kernel.run(SETUP)
    assert "nobody is there" in kernel.run(f"%%gptscript --yes --break act\n{PROMPT}").error
    assert not model.requests
    kernel.run(f"%%gptscript --run run\n{PROMPT}")
    [output] = kernel.run("run.fork(1, output='no')").of_type("display_data")
    assert '<span class="gm-ins">refused</span>' in output["data"]["text/html"]
    assert "[function, edited] → no" in output["data"]["text/plain"]
