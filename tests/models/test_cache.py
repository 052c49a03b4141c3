import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import GPTScriptError
from gptmagic.testing import ScriptedModel
from tests.support import calling

WHERE = "Tools: where\nGo.\n---\nName: where\n#!/bin/sh\npwd; echo $GPTSCRIPT_WORKSPACE_DIR"


def entries():
    return sorted(Path(os.environ["GPTMAGIC_CACHE_DIR"]).iterdir())


def test_a_second_run_is_answered_from_one_readable_file(client, scripted):
    model = scripted("Blåbær")
    first = client.evaluate("Name a berry.")
    first.text()
    second = client.evaluate("Name a berry.")
    assert second.text() == "Blåbær"
    assert len(model.requests) == 1
    assert (first.calls[0].cached, second.calls[0].cached) == (False, True)
    assert second.calls[0].exchanges[0].request == model.requests[0]
    [path] = entries()
    text = path.read_text("utf-8")
    assert json.loads(text)["version"] == 1
    assert "Name a berry." in text
    assert "Blåbær" in text
    assert "scripted-key" not in text


@pytest.mark.parametrize(
    ("script", "options"),
    [("Go.", {"cache": False}), ("Cache: false\nGo.", {}), ("Go.", {"default_model": "other"})],
)
def test_these_ask_the_model_again(client, scripted, script, options):
    scripted("first", "second")
    client.evaluate("Go.").text()
    assert client.evaluate(script, **options).text() == "second"


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "[]",
        lambda text: text.replace('"first"', "7"),
        lambda text: text.replace('"version": 1', '"version": 99'),
    ],
)
def test_a_damaged_entry_is_a_miss(client, scripted, damage):
    scripted("first", "second")
    client.evaluate("Go.").text()
    [path] = entries()
    path.write_text(damage(path.read_text()))
    assert client.evaluate("Go.").text() == "second"
    assert client.evaluate("Go.").text() == "second"


@pytest.mark.parametrize(
    "reply",
    [
        {"status": 400, "error": "no"},
        {"raw": 'data: {"choices": [{"delta": {"content": "half"}}]}\n\n'},
        {"raw": "data: [DONE]\n\n"},
    ],
)
def test_a_failure_is_never_stored(client, scripted, reply):
    scripted(reply)
    with pytest.raises(GPTScriptError):
        client.evaluate("Go.").text()
    assert entries() == []


def test_a_recording_plays_in_another_folder_with_no_model_configured(
    client, tmp_path, monkeypatch
):
    recording = tmp_path / "recording"
    with ScriptedModel([calling(("where", {})), f"It is {tmp_path}."]):
        client.evaluate(WHERE, cache_dir=recording).text()
    assert not any(str(tmp_path) in path.read_text() for path in recording.iterdir())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    run = client.evaluate(WHERE, cache_dir=recording)
    assert run.text() == f"It is {tmp_path / 'elsewhere'}."
    assert run.calls[0].exchanges[0].model == "scripted"
    assert run.calls[1].output.startswith(str(tmp_path / "elsewhere"))


def test_replay_contacts_no_model_and_shows_what_differs(client, scripted):
    model = scripted("Nile", "Oslo")
    client.evaluate("Name a long river.").text()
    client.evaluate("Which city is the capital of Norway?").text()
    with pytest.raises(GPTScriptError) as caught:
        client.evaluate("Name a short river.", replay=True).text()
    assert "-system: Name a long river.\n+system: Name a short river." in str(caught.value)
    assert len(model.requests) == 2


def test_replay_keeps_to_a_model_that_the_script_names(client, scripted):
    scripted("from a", "from b")
    client.evaluate("Model: a\nGo.").text()
    client.evaluate("Model: b\nGo.").text()
    elsewhere = {"base_url": "http://127.0.0.1:9/v1", "env": {"GPTMAGIC_REPLAY": "1"}}
    assert client.evaluate("Model: b\nGo.", **elsewhere).text() == "from b"
    with pytest.raises(GPTScriptError, match=r"\+model: c"):
        client.evaluate("Model: c\nGo.", **elsewhere).text()


def test_a_recording_grants_no_approval(client, scripted):
    scripted(calling(("write", {"filename": "a", "content": "x"})), "done", "refused")
    client.evaluate("Tools: sys.write\nGo.").text()
    Path("a").unlink()
    run = client.evaluate("Tools: sys.write\nGo.", confirm=True)
    run.on("callConfirm", lambda event: client.confirm(event.id, accept=False))
    assert run.text() == "refused"
    assert not Path("a").exists()


def test_a_cached_run_does_not_import_openai(client, scripted):
    scripted("hello")
    client.evaluate("Go.").text()
    code = (
        "import sys, gptmagic\n"
        "print(gptmagic.GPTScript().evaluate('Go.').text(), 'openai' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "hello False\n"
