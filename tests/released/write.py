"""Writes the folder of a new release, from the gptmagic and the lessons of this checkout.

    python -m tests.released.write COMMIT

A release's folder is named for its commit, and its files are never edited or written again.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import keyring

from gptmagic import GPTScript, RunEventType
from gptmagic.testing import ScriptedModel
from tests.released.programs import CACHED, CHAT, CHATS, LOCKED, PLAN, Keyring, plan_tools
from tests.released.runs import RUNS, calls_made

_HERE = Path(__file__).absolute().parent
_NOT_FOR_A_LESSON = ("README.md", "conftest.py", "demo.py", "homework", ".*", "__pycache__")


def _save(name, value):
    text = value if isinstance(value, str) else json.dumps(value, indent=1) + "\n"
    Path(name).write_text(text, "utf-8")


def _write_cache():
    for program, input, replies in CACHED.values():
        with ScriptedModel(replies), GPTScript(cache_dir="cache") as client:
            client.evaluate(program, input=input.replace("CWD", str(Path.cwd()))).text()


def _write_chats():
    for name, ((first, second), replies) in CHATS.items():
        with ScriptedModel([*replies, "Next."]) as model, GPTScript() as client:
            run = client.evaluate(CHAT, input=first).next_chat(second)
            run.text()
            _save(f"chat-{name}.json", run.chat_state)
            run.next_chat("Go on.").text()
            _save(f"chat-{name}-next-messages.json", model.requests[-1]["messages"])


def _write_plans():
    def start(code, before_booking=lambda: None):
        reply = f"Add the fares, then book.\n```js\n{code}\n```"
        with ScriptedModel([reply]), GPTScript(confirm=False) as g:
            tools = plan_tools([], lambda: before_booking(run))
            run = g.plan("Book.", tools, {"cities": ["Bergen", "Bodø"]})
            run.wait()
            return run

    finished = start(PLAN, lambda run: _save("plan-half-way.json", run.plan.state))
    _save("plan-finished.json", finished.plan.state)
    _save("plan-result.json", finished.plan.result)
    failing = 'fare(cities[0])\nconst result = fare("Atlantis")'
    _save("plan-failed.json", start(failing).plan.state)


def _write_credentials():
    keyring.set_keyring(ring := Keyring())
    with GPTScript() as client:
        run = client.evaluate(LOCKED, prompt=True)
        values = {"TOKEN": "not-a-real-token", "remember": "yes"}
        run.on(RunEventType.PROMPT, lambda form: client.prompt_response(form.id, values))
        run.text()
    _save("keyring.json", ring.entries)


def _write_runs():
    (folder := Path("runs").absolute()).mkdir()
    _save(folder / "python.txt", "{}.{}\n".format(*sys.version_info))
    for name, saved in RUNS.items():
        with (
            tempfile.TemporaryDirectory() as scratch,
            chdir(scratch),
            ScriptedModel(saved.replies),
            GPTScript(confirm=False) as client,
        ):
            saved.write(client, "run.json")
            assert calls_made() == sorted(saved.calls), name
            shutil.copy("run.json", folder / f"{name}.json")


def main(commit):
    (stored := _HERE / commit / "stored").mkdir(parents=True)
    ignore = shutil.ignore_patterns(*_NOT_FOR_A_LESSON)
    shutil.copytree("notebooks", stored.with_name("lessons"), ignore=ignore)
    with chdir(stored):
        _write_cache()
        _write_chats()
        _write_plans()
        _write_credentials()
        _write_runs()


if __name__ == "__main__":
    main(*sys.argv[1:])
