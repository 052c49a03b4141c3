"""What each release stored still opens, and its lessons still run. Never edit those files."""

import hashlib
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import keyring
import nbformat
import pandas as pd
import pytest

from gptmagic import Batch, GPTScriptError, load_run
from gptmagic.cli.lesson import Lesson
from gptmagic.models.cache import Cache, Places
from tests.released.programs import CACHED, CHAT, CHATS, LOCKED, Keyring, plan_tools
from tests.released.runs import AGENTS, FUNCTIONS, RUNS, calls_made

HERE = Path(__file__).parent


def released(pattern):
    """The paths that match in each release's folder, as the parameters of a test."""
    paths = sorted(HERE.glob(f"*/{pattern}"))
    assert paths, f"No release has {pattern}"
    return [pytest.param(p, id=f"{p.relative_to(HERE).parts[0]}-{p.stem}") for p in paths]


every_lesson = pytest.mark.parametrize("lesson", released("lessons/*.ipynb"))
every_run = pytest.mark.parametrize("file", released("stored/runs/*.json"))


@pytest.fixture(params=released("stored"))
def folder(request):
    return request.param


@pytest.fixture
def stored(folder):
    return lambda name: json.loads((folder / f"{name}.json").read_bytes())


def without_nulls(messages):
    """Beside calls, one release sent empty text and another null."""
    return [{**message, "content": message["content"] or ""} for message in messages]


@pytest.mark.parametrize("name", CACHED)
def test_a_cache_entry_replays(client, folder, name):
    program, input, replies = CACHED[name]
    shutil.copytree(folder / "cache", "cache")
    input = input.replace("CWD", str(Path.cwd()))
    run = client.evaluate(program, input=input, cache_dir="cache", replay=True)
    assert run.text() == replies[-1]
    assert run.usage.total_tokens == 18 * len(replies)


def test_a_cache_entry_spares_its_own_model_the_request(client, scripted, folder):
    model = scripted()
    # An entry's name ends in a digest of its model and endpoint, whose port is new each time.
    digest = hashlib.sha256(f"scripted {model.base_url}".encode()).hexdigest()[:8]
    Path("cache").mkdir()
    for file in (folder / "cache").iterdir():
        shutil.copy(file, f"cache/{file.name[:20]}-{digest}.json")
    program, input, replies = CACHED["tools"]
    assert client.evaluate(program, input=input, cache_dir="cache").text() == replies[-1]
    assert model.requests == []


def test_a_cache_entry_gives_its_whole_request(folder):
    """From version 2 on, an entry holds only what its request adds to the one before."""
    entries = list(Cache(folder / "cache", Places.of({})).entries())
    assert len(entries) == sum(len(replies) for *_, replies in CACHED.values())
    (last,) = (entry for entry in entries if entry.reply.text == "All noon.")
    roles = [message["role"] for message in last.request["messages"]]
    assert roles == ["system", *["assistant", "tool"] * 3]
    assert [tool["function"]["name"] for tool in last.request["tools"]] == ["tide"]


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_goes_on_with_its_whole_history(cell, shell, scripted, folder, stored, name):
    model = scripted("Next.")
    # A signature goes back only to the model and endpoint that made it, whose port is new.
    origin = hashlib.sha256(ascii((model.base_url, "scripted")).encode()).hexdigest()[:12]
    state = (folder / f"chat-{name}.json").read_text("utf-8")
    Path("chat.json").write_text(re.sub(r'(?<="origin": ")\w+', origin, state), "utf-8")
    flags = "--chat-state chat.json --save-chat-state-file chat.json --input 'Go on.' --out said"
    cell(f"%%gptscript {flags}\n{CHAT}")
    assert shell.user_ns["said"] == "Next."
    sent_then = stored(f"chat-{name}-next-messages")
    assert without_nulls(model.requests[0]["messages"]) == without_nulls(sent_then)


def test_a_sub_chat_returns_to_its_caller(client, scripted, folder):
    model = scripted({"calls": [("chatFinish", {"return": "Booked."})]}, "Anything else?")
    state = (folder / "chat-sub-chat.json").read_text("utf-8")
    assert client.evaluate(CHAT, chat_state=state, input="Monday.").text() == "Anything else?"
    results = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    assert results == ["Høyvann at noon", "Booked."]


@pytest.mark.parametrize(("name", "calls"), [("finished", []), ("half-way", ["book"])])
@pytest.mark.usefixtures("allow_all")
def test_a_plan_resumes_without_repeating_a_call(client, stored, name, calls):
    called = []
    run = client.plan("", plan_tools(called), state=json.dumps(stored(f"plan-{name}")))
    run.text()
    assert (run.plan.result, called) == (stored("plan-result"), calls)
    assert run.plan.text == "Add the fares, then book."


def test_a_plan_resumes_twice_from_its_file(cell, shell, folder, stored):
    called = []
    shell.user_ns["fare"], shell.user_ns["book"] = plan_tools(called)
    shutil.copy(folder / "plan-half-way.json", "plan.json")
    for _ in range(2):
        cell("%%agentscript --yes --tools fare,book --resume plan.json --out result\n\n")
        assert (shell.user_ns.pop("result"), called) == (stored("plan-result"), ["book"])


def test_a_failed_plan_fails_again_without_repeating_what_succeeded(client, stored):
    called = []
    with pytest.raises(GPTScriptError, match="Atlantis"):
        client.plan("", plan_tools(called), state=json.dumps(stored("plan-failed"))).text()
    assert "Bergen" not in called


def test_a_remembered_credential_is_used(client, stored):
    earlier = keyring.get_keyring()
    keyring.set_keyring(Keyring(stored("keyring")))
    try:
        assert client.evaluate(LOCKED).text().strip() == "not-a-real-token"[::-1]
    finally:
        keyring.set_keyring(earlier)


@every_run
def test_a_saved_run_opens_with_its_calls(file):
    saved, run = RUNS[file.stem], load_run(file)
    finished = [step for step in run.steps if step.kind == "tool" and step.output is not None]
    assert sorted(step.name for step in finished if step.name not in AGENTS) == saved.tools_called
    assert calls_made() == []
    if not (saved.later_replies or saved.later_calls):
        assert run.text() == saved.answer


@every_run
@pytest.mark.usefixtures("allow_all")
def test_a_saved_run_resumes_without_repeating_a_step(client, scripted, file):
    saved = RUNS[file.stem]
    python = file.with_name("python.txt").read_text("utf-8").strip()
    if python != sysconfig.get_python_version() and FUNCTIONS.intersection(saved.tools_called):
        pytest.skip(f"The file knows a function by its bytecode, which is that of Python {python}.")
    model = scripted(*saved.later_replies)
    run = saved.start(client, resume=shutil.copy(file, "run.json"))
    assert (run.answers if isinstance(run, Batch) else run.text()) == saved.answer
    assert len(model.requests) == len(saved.later_replies)
    assert calls_made() == list(saved.later_calls)


@pytest.mark.parametrize("file", released("stored/runs/fork.json"))
def test_a_saved_fork_keeps_its_edit(file):
    assert [(s.name, s.output) for s in load_run(file).steps if s.edited] == [("fare", "99")]


@every_lesson
def test_a_notebook_s_metadata_names_its_recording(lesson):
    recorded = {file.name[:20] for file in (lesson.parent / "recordings" / lesson.stem).iterdir()}
    assert Lesson(lesson).recorded_requests == recorded


def without_intervals(text):
    return re.sub(r"\([+-]?\d\.\d\d to [+-]?\d\.\d\d\)", "", text)


@every_lesson
def test_a_lesson_replays(shell, monkeypatch, capsys, lesson):
    """A trace or an interval may differ today. The rest of what its Python shows is the same."""
    shutil.copytree(lesson.parent, ".", dirs_exist_ok=True)
    monkeypatch.setenv("GPTMAGIC_REPLAY", "1")
    monkeypatch.setenv("GPTMAGIC_YES", "1")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shell.enable_gui = lambda gui=None: None  # which matplotlib calls, and this shell lacks
    for cell in nbformat.read(lesson, 4).cells:
        if cell.cell_type != "code":
            continue
        capsys.readouterr()
        with pd.option_context("display.max_columns", 20):  # as in a kernel
            shell.run_cell(cell.source).raise_error()
        shown = capsys.readouterr().out
        for output in () if cell.source.startswith("%") else cell.outputs:
            is_trace = 'class="gm' in output.get("data", {}).get("text/html", "")
            if output.output_type in {"stream", "execute_result"} and not is_trace:
                saved = output.get("text") or output.data["text/plain"]
                assert without_intervals(saved) in without_intervals(shown)
