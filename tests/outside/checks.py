"""What a real model must manage, whoever serves it."""

from tests.test_docs import FENCE, ROOT


def check_the_readme(cell, shell):
    """The README's first cells, as they stand, call the tool and use its result."""
    blocks = FENCE.findall((ROOT / "README.md").read_text("utf-8"))
    set_up, program, *_ = (code for language, code in blocks if language == "python")
    cell(set_up)
    cell(program.replace("%%gptscript", "%%gptscript --run run", 1))
    run = shell.user_ns["run"]
    assert [call.output for call in run.calls if call.name == "tide"][:1] == ["14:05"]
    assert any(time in shell.user_ns["answer"] for time in ("14:05", "2:05"))
    assert run.usage.prompt_tokens > 0
    assert run.usage.completion_tokens > 0
    return run


def check_the_doctor(cell, capsys, *, typed=True):
    cell("%gptmagic doctor")
    shown = capsys.readouterr().out
    assert "A plain request works" in shown, shown
    assert "A tool call works" in shown, shown
    assert ("A typed answer works" if typed else "A typed answer") in shown, shown
