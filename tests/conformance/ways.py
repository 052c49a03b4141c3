"""The ways in: each plays a trial's turns, and stops at the first that fails."""

import json
import shlex


def through_command_line(trial, command):
    """`command(arguments)` gives an exit status, standard output and standard error."""
    state = trial.home / "state.json"
    for text in [trial.case.input, *trial.case.turns]:
        resume = ["--chat-state", str(state)] if trial.turns else []
        flags = ["--yes", *trial.flags, *resume, "--quiet", "--save-chat-state-file", "-"]
        status, output, errors = command([*flags, "main.gpt", *([text] if text else [])])
        if status:
            trial.error = errors
            return
        answer = json.loads(output)
        trial.turns.append({"content": answer["content"], "done": answer["done"]})
        state.write_text(json.dumps(answer.get("state")), encoding="utf-8")


def through_cells(trial, shell):
    given = ["--input", trial.case.input] if trial.case.input else []
    options = shlex.join(["--yes", "--run", "run", *trial.flags, *given])
    script = trial.fill(trial.case.script)
    first = f"%%gptscript {options}\n{script}"
    if "\n" in options:  # no magic's line can hold that
        first = f"get_ipython().run_cell_magic('gptscript', {options!r}, {script!r})"
    for cell in [first, *(f"%%gptchat --yes --run run\n{text}" for text in trial.case.turns)]:
        outcome = shell.run_cell(cell)
        if not outcome.success:
            error = outcome.error_before_exec or outcome.error_in_exec
            trial.error = f"{type(error).__name__}: {error}"
            return
        run = shell.user_ns.pop("run")
        trial.turns.append({"content": run.text(), "done": run.state != "continue"})
