"""What the first release stored still opens, and its lessons still run. Never edit those files."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import keyring
import nbformat
import pandas as pd
import pytest

from gptmagic import GPTScriptError
from gptmagic.cli.lesson import Lesson
from tests.released.programs import CACHED, CHAT, CHATS, LOCKED, STORED, Keyring, plan_tools

LESSONS = Path(__file__).parent / "lessons"
every_lesson = pytest.mark.parametrize("name", sorted(p.stem for p in LESSONS.glob("*.ipynb")))


def stored(name):
    return json.loads((STORED / f"{name}.json").read_bytes())


@pytest.mark.parametrize("name", CACHED)
def test_a_cache_entry_replays(client, name):
    program, input, replies = CACHED[name]
    shutil.copytree(STORED / "cache", "cache")
    input = input.replace("CWD", str(Path.cwd()))
    run = client.evaluate(program, input=input, cache_dir="cache", replay=True)
    assert run.text() == replies[-1]
    assert run.usage.total_tokens == 18 * len(replies)


def test_a_cache_entry_spares_its_own_model_the_request(client, scripted):
    model = scripted()
    # An entry's name ends in a digest of its model and endpoint, whose port is new each time.
    digest = hashlib.sha256(f"scripted {model.base_url}".encode()).hexdigest()[:8]
    Path("cache").mkdir()
    for file in (STORED / "cache").iterdir():
        shutil.copy(file, f"cache/{file.name[:20]}-{digest}.json")
    program, input, replies = CACHED["tools"]
    assert client.evaluate(program, input=input, cache_dir="cache").text() == replies[-1]
    assert model.requests == []


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_goes_on_with_its_whole_history(cell, shell, scripted, name):
    model = scripted("Next.")
    shutil.copy(STORED / f"chat-{name}.json", "chat.json")
    flags = "--chat-state chat.json --save-chat-state-file chat.json --input 'Go on.' --out said"
    cell(f"%%gptscript {flags}\n{CHAT}")
    assert shell.user_ns["said"] == "Next."
    # The release sent empty text beside calls, which is now null.
    sent = [{**each, "content": each["content"] or ""} for each in model.requests[0]["messages"]]
    assert sent == stored(f"chat-{name}-next-messages")


def test_a_sub_chat_returns_to_its_caller(client, scripted):
    model = scripted({"calls": [("chatFinish", {"return": "Booked."})]}, "Anything else?")
    state = (STORED / "chat-sub-chat.json").read_text("utf-8")
    assert client.evaluate(CHAT, chat_state=state, input="Monday.").text() == "Anything else?"
    results = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    assert results == ["Høyvann at noon", "Booked."]


@pytest.mark.parametrize(("name", "calls"), [("finished", []), ("half-way", ["book"])])
def test_a_plan_resumes_without_repeating_a_call(client, name, calls):
    called = []
    run = client.plan("", plan_tools(called), state=json.dumps(stored(f"plan-{name}")))
    run.text()
    assert (run.plan.result, called) == (stored("plan-result"), calls)
    assert run.plan.text == "Add the fares, then book."


def test_a_plan_resumes_twice_from_its_file(cell, shell):
    called = []
    shell.user_ns["fare"], shell.user_ns["book"] = plan_tools(called)
    shutil.copy(STORED / "plan-half-way.json", "plan.json")
    for _ in range(2):
        cell("%%agentscript --yes --tools fare,book --resume plan.json --out result\n\n")
        assert (shell.user_ns.pop("result"), called) == (stored("plan-result"), ["book"])


def test_a_failed_plan_fails_again_without_repeating_what_succeeded(client):
    called = []
    with pytest.raises(GPTScriptError, match="Atlantis"):
        client.plan("", plan_tools(called), state=json.dumps(stored("plan-failed"))).text()
    assert "Bergen" not in called


def test_a_remembered_credential_is_used(client):
    earlier = keyring.get_keyring()
    keyring.set_keyring(Keyring(stored("keyring")))
    try:
        assert client.evaluate(LOCKED).text().strip() == "not-a-real-token"[::-1]
    finally:
        keyring.set_keyring(earlier)


@every_lesson
def test_a_notebook_s_metadata_names_its_recording(name):
    recorded = {file.name[:20] for file in (LESSONS / "recordings" / name).iterdir()}
    assert Lesson(LESSONS / f"{name}.ipynb").recorded_requests == recorded


@every_lesson
def test_a_lesson_replays(shell, monkeypatch, capsys, name):
    """A trace may be drawn otherwise today. What the lesson's own Python shows is the same."""
    shutil.copytree(LESSONS, ".", dirs_exist_ok=True)
    monkeypatch.setenv("GPTMAGIC_REPLAY", "1")
    monkeypatch.setenv("GPTMAGIC_YES", "1")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shell.enable_gui = lambda gui=None: None  # which matplotlib calls, and this shell lacks
    for cell in nbformat.read(f"{name}.ipynb", 4).cells:
        if cell.cell_type != "code":
            continue
        capsys.readouterr()
        with pd.option_context("display.max_columns", 20):  # as in a kernel
            shell.run_cell(cell.source).raise_error()
        shown = capsys.readouterr().out
        for output in () if cell.source.startswith("%") else cell.outputs:
            if output.output_type in {"stream", "execute_result"}:
                assert (output.get("text") or output.data["text/plain"]) in shown
