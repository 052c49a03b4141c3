"""A turn that outgrows the model goes on without its oldest tool results."""

import json

import pytest

from gptmagic import Agent, GPTScriptError
from tests.support import calling

TOO_LONG = {"status": 400, "error": {"message": "Too long.", "code": "context_length_exceeded"}}


def page(number: int) -> str:
    return f"page {number} " + "words " * 300


def fits(request):
    return len(json.dumps(request)) < 30_000


def reader(request):
    if not fits(request):
        return TOO_LONG
    read = sum(message["role"] == "tool" for message in request["messages"])
    return calling(("page", {"number": read + 1})) if read < 40 else "The end."


def start(text="Tools: page\n\nRead on.", **options):
    run = Agent(text, page, **options).start("The green book")
    run.wait()
    return run


@pytest.mark.parametrize("head", ["", "Chat: true\n"])
def test_a_long_turn_keeps_its_task_and_its_latest_results(client, scripted, head):
    model = scripted(reader)
    tools = client.parse(f"{head}Tools: page\n\nRead on.").tools
    run = client.evaluate([*tools, page], input="The green book")
    assert run.text() == "The end."
    _, task, *rest = model.requests[-1]["messages"]
    results = [message["content"] for message in rest if message["role"] == "tool"]
    kept = [result for result in results if "left out" not in result]
    assert task["content"] == "The green book"
    assert len(results) == 40
    assert 3 < len(kept) < 20
    assert kept == [page(number) for number in range(41 - len(kept), 41)]
    assert sum(not fits(request) for request in model.requests) == len(run.notices) <= 5
    assert "of page" in run.notices[0]


def test_a_result_that_is_too_long_by_itself_is_not_left_out_unread(scripted):
    scripted(lambda request: TOO_LONG if request["messages"][2:] else reader(request))
    with pytest.raises(GPTScriptError, match="longer than the model can read"):
        start().text()


def test_a_fork_and_a_saved_run_ask_for_nothing_that_was_answered(scripted):
    model = scripted(reader)
    run = start(cache=False, save_state="run.json")
    asked = len(model.requests)
    assert start(cache=False, resume="run.json").text() == "The end."
    assert run.fork(len(run.steps) - 1, output="Over.").text() == "Over."
    assert len(model.requests) == asked
    assert run.fork(len(run.steps) - 2, output="Blank.").text() == "The end."
    assert len(model.requests) == asked + 1


def test_a_recording_of_a_long_turn_replays(scripted):
    model = scripted(reader)
    run = start(cache_dir="recording")
    asked = len(model.requests)
    replayed = start(recording="recording", replay=True)
    assert (replayed.text(), replayed.notices) == ("The end.", run.notices)
    assert len(model.requests) == asked


def test_a_turn_whose_calls_are_long_goes_on_without_the_oldest(scripted):
    saved = []

    def save(text: str) -> str:
        saved.append(text)
        return "ok"

    def writer(request):
        if not fits(request):
            return TOO_LONG
        return calling(("save", {"text": page(len(saved))})) if len(saved) < 40 else "The end."

    model = scripted(writer)
    run = Agent("Tools: save\n\nWrite on.", save).start("The green book")
    assert (run.text(), saved) == ("The end.", list(map(page, range(40))))
    assert model.requests[-1]["messages"][1]["content"] == "The green book"
    assert "rounds of calls" in run.notices[0]


def test_a_model_is_told_that_its_sub_agent_s_reply_was_cut(client, scripted):
    model = scripted(calling(("part", {})), {"text": "Half", "finish": "length"}, "Done.")
    client.evaluate("Tools: part\n\nGo.\n---\nName: part\n\nWrite.").wait()
    assert model.requests[-1]["messages"][-1]["content"] == "Half\n[The reply was cut short.]"
