import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import GPTScriptError, ToolDef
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
    assert json.loads(text)["version"] == 2
    assert "Name a berry." in text
    assert "Blåbær" in text
    assert "scripted-key" not in text


@pytest.mark.skipif(sys.platform == "win32", reason="A Windows profile is private already.")
def test_only_its_owner_can_read_the_general_cache(client, scripted, monkeypatch):
    scripted("One.", "Two.")
    monkeypatch.setenv("GPTMAGIC_CACHE_DIR", "general")
    client.evaluate("Go.").text()
    client.evaluate("Go.", cache_dir="recording").text()
    Path("usual").mkdir()
    assert Path("general").stat().st_mode & 0o077 == 0
    assert Path("recording").stat().st_mode == Path("usual").stat().st_mode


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
        lambda text: text.replace('"version": 2', '"version": 99'),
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


@pytest.mark.usefixtures("allow_all")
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


def page(number: int) -> str:
    return f"page {number} " * 500


def read_pages(rounds):
    def answer(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return calling(("page", {"number": done})) if done < rounds else "Read."

    return answer


def test_each_message_is_stored_once_even_if_the_context_changes(client, scripted):
    scripted(read_pages(12))
    ticks = iter(range(100))

    def clock() -> int:
        return next(ticks)

    reader = ToolDef(tools=["page"], context=["clock"], instructions="Read.")
    client.evaluate([reader, page, clock]).text()
    stored = "".join(path.read_text() for path in entries())
    assert [stored.count(page(number)) for number in range(12)] == [1] * 12


def test_a_chat_that_is_resumed_from_its_state_stores_each_message_once(client, scripted):
    scripted("One.", "Two.", "Three.")
    state = None
    for message in ("Alpha", "Beta", "Gamma"):
        run = client.evaluate("Chat: true\n\nTalk.", input=message, chat_state=state)
        run.text()
        state = run.chat_state
    stored = "".join(path.read_text() for path in entries())
    assert [stored.count(text) for text in ("Talk.", "Alpha", "One.", "Beta")] == [1] * 4
    earlier = client.evaluate("Chat: true\n\nTalk.", input="Alpha", replay=True)
    with pytest.raises(GPTScriptError, match=r"-user: Gamma\n\+user: Delta"):
        earlier.next_chat("Beta").next_chat("Delta").text()


def test_a_replay_shows_the_requests_as_sent_and_survives_a_lost_entry(client, scripted):
    model = scripted("One.", "Two.", "Three.")
    first = client.evaluate("Chat: true\n\nTalk.", input="Alpha")
    first.text()
    [oldest] = entries()
    first.next_chat("Beta").next_chat("Gamma").text()
    again = client.evaluate("Chat: true\n\nTalk.", chat_state=first.chat_state, input="Beta")
    assert again.text() == "Two."
    assert again.calls[0].exchanges[0].request == model.requests[1]
    oldest.unlink()
    again = client.evaluate("Chat: true\n\nTalk.", chat_state=first.chat_state, input="Beta")
    assert (again.next_chat("Gamma").text(), len(model.requests)) == ("Three.", 3)


def test_the_general_cache_keeps_to_its_size_and_no_other_folder_does(client, scripted):
    scripted(lambda _: "word " * 200)
    for number in range(8):
        for folder in (None, "own"):
            client.evaluate(f"Task {number}.", max_cache_size=5000, cache_dir=folder).text()
    assert 2500 < sum(path.stat().st_size for path in entries()) <= 5000
    assert any("Task 7." in path.read_text() for path in entries())
    assert len(list(Path("own").iterdir())) == 8


def test_a_recording_is_only_read(client, scripted):
    scripted("Nile", "Como")
    client.evaluate("Name a river.", cache_dir="tape").text()
    assert client.evaluate("Name a river.", recording="tape").text() == "Nile"
    assert client.evaluate("Name a lake.", recording="tape").text() == "Como"
    assert (len(list(Path("tape").iterdir())), len(entries())) == (1, 1)
    with pytest.raises(GPTScriptError, match=r"\+system: Name a lake"):
        client.evaluate("Name a lake.", recording="tape", replay=True).text()


@pytest.mark.parametrize("option", ["cache_dir", "recording"])
@pytest.mark.parametrize("named", ["model", "endpoint", "nothing"])
def test_a_lesson_replays_with_nothing_set_and_an_edit_is_shown(client, monkeypatch, option, named):
    monkeypatch.setattr("gptmagic.models.local.startup._EXTRA_MODULES", ("not_installed",))
    with ScriptedModel(["Glomma"], environ=False) as model:
        own = {"model": {"model": "beta"}, "endpoint": {"base_url": model.base_url}}.get(named, {})
        teacher = {"OPENAI_BASE_URL": model.base_url}
        client.evaluate("Name a river.", cache_dir="tape", env=teacher, **own).text()
        model._server.models.append("another")  # so the endpoint cannot say which to use
        own[option] = "tape"
        assert client.evaluate("Name a river.", **own).text() == "Glomma"
        with pytest.raises(GPTScriptError, match=r"-system: Name a river.\n\+system: Name a lake"):
            client.evaluate("Name a lake.", **own).text()


def test_each_sample_keeps_a_reply_of_its_own(client, scripted):
    scripted("Heads", "Tails")
    answers = [client.evaluate("Toss a coin.", sample=n).text() for n in (0, 1, 1, 0)]
    assert answers == ["Heads", "Tails", "Tails", "Heads"]


def test_an_image_is_stored_as_its_digest_and_a_replay_shows_it(client, scripted):
    model = scripted("A wave.", "Blue.")
    data = base64.b64encode(bytes(range(256)) * 40).decode()
    look = {"input": f"What is it?\ndata:image/png;base64,{data}", "cache_dir": "tape"}
    client.evaluate("Chat: true\n\nLook.", **look).next_chat("Its colour?").text()
    assert sum(path.stat().st_size for path in Path("tape").iterdir()) < len(data) / 4
    again = client.evaluate("Chat: true\n\nLook.", **look, replay=True).next_chat("Its colour?")
    assert again.text() == "Blue."
    assert again.calls[0].exchanges[0].request == model.requests[1]
    look["input"] = look["input"].replace(",AAEC", ",BBEC")
    with pytest.raises(GPTScriptError, match=r"(?s)-user.*<gptmagic:attachment.*\+user"):
        client.evaluate("Chat: true\n\nLook.", **look, replay=True).text()


def test_the_magic_shows_and_clears_the_general_cache_only(cell, scripted, capsys):
    scripted("Nile", "Como")
    cell("%%gptscript\nName a river.")
    cell("%config GPTMagic.cache_dir = 'tape'")
    cell("%%gptscript\nName a lake.")
    cell("%gptmagic cache")
    assert "1 answered request: 0.0 MB of at most 500 MB" in capsys.readouterr().out
    cell("%gptmagic cache clear")
    assert (entries(), len(list(Path("tape").iterdir()))) == ([], 1)
