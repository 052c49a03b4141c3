from typing import Annotated

import pytest
from pydantic import AfterValidator

from gptmagic import Agent, Retry, ToolDef
from gptmagic.errors import ModelError, ToolError
from tests.support import calling, tool_results

PROMPT = ToolDef(output_filters=["short"], instructions="Name a river.")


def short(output: str) -> str:
    if len(output) > 4:
        raise Retry("Use four letters at most.")
    return output.upper()


def even(number: int) -> int:
    if number % 2:
        raise Retry(f"{number} is odd.")
    return number


def test_the_model_hears_why_a_filter_refused_and_a_fork_repeats_none_of_it(client, scripted):
    model = scripted("Danube", "Amazon", "Nile")
    run = client.evaluate([PROMPT, short], save_state="run.json", cache=False)
    assert run.text() == "NILE"
    assert "four letters" in model.requests[2]["messages"][-1]["content"]
    for again in (run.fork(0), client.evaluate([PROMPT, short], resume="run.json")):
        assert again.text() == "NILE"
        assert all(step.reused for step in again.steps)


def test_retries_are_bounded_and_the_next_run_asks_afresh(client, scripted):
    model = scripted(lambda _: "Danube")
    for _ in range(2):
        with pytest.raises(ModelError, match=r"(?s)four letters.*limit is 2.*max_retries"):
            client.evaluate([PROMPT, short], max_retries=2).text()
    assert len(model.requests) == 6


def test_a_validator_sends_an_answer_back(scripted):
    model = scripted("1", "3", "4")
    assert Agent("Pick a number.", schema=Annotated[int, AfterValidator(even)])() == 4
    assert "3 is odd." in model.requests[-1]["messages"][-1]["content"]


def test_a_chat_keeps_the_answer_that_passed(client, scripted):
    scripted("Danube", "Nile", "Po")
    chat = ToolDef(chat=True, output_filters=["short"], instructions="Name rivers.")
    first = client.evaluate([chat, short])
    assert (first.text(), first.next_chat("Another").text()) == ("NILE", "PO")


def test_the_refused_output_of_a_tool_goes_to_its_caller(client, scripted):
    model = scripted(calling(("river", {})), "Sorry.")
    river = ToolDef(name="river", output_filters=["short"], instructions="#!sys.echo Danube")
    client.evaluate([ToolDef(tools=["river"], instructions="Go."), river, short]).text()
    assert tool_results(model) == [
        "ERROR: The output of river was refused: Use four letters at most."
    ]
    with pytest.raises(ToolError, match="was refused"):
        client.evaluate([river, short]).text()
