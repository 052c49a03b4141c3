"""What a real model must manage, whoever serves it."""

from tests.test_docs import FENCE, ROOT


def check_the_readme(cell, shell):
    """The README's agent, as it stands, calls its tool and uses the result."""
    blocks = FENCE.findall((ROOT / "README.md").read_text("utf-8"))
    set_up, program, call, *_ = (code for language, code in blocks if language == "python")
    cell(set_up)
    cell(program)
    cell(call.replace("answer = ask(", "run = ask.start(", 1))
    run = shell.user_ns["run"]
    assert "11:05" in run.answer
    assert [call.output for call in run.calls if call.name == "tide"][:1] == ["11:05"]
    assert run.usage.prompt_tokens > 0
    assert run.usage.completion_tokens > 0
    return run


def check_the_doctor(cell, capsys, *, typed=True):
    cell("%gptmagic doctor")
    shown = capsys.readouterr().out
    assert "A plain request works" in shown, shown
    assert "A tool call works" in shown, shown
    assert ("A typed answer works" if typed else "A typed answer") in shown, shown
