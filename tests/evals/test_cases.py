"""A run is saved as a case, and an agent is tested on the case while no tool runs."""

import json
from pathlib import Path

import pytest

from gptmagic import Agent
from gptmagic.evals.cases import answer_mismatch, call_mismatch, read_cases

FILE = "cases.jsonl"


def rounds(*calls, answer="Done."):
    """A model that makes these rounds of calls in each turn, and then answers."""

    def reply(request):
        roles = [message["role"] for message in request["messages"]][::-1]
        done = roles[: roles.index("user")].count("assistant")
        return {"calls": calls[done]} if done < len(calls) else answer

    return reply


def trial(agent, file=FILE):
    """The run of `agent` on the first case, and how its calls and answer differ."""
    rows = read_cases(file)
    run = agent.each(rows).runs[0]
    return run, call_mismatch(rows.items[0], run) or answer_mismatch(rows.items[0], run)


def records(file=FILE):
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(paid):
    def pay_refund(order: int, amount: float, note: str = "none") -> dict:
        """Pay a refund."""
        paid.append(order)
        return {"receipt": len(paid), "to": "Åse"}

    return Agent("Tools: pay_refund\n\nHelp.", pay_refund)


def refund(**arguments):
    return ("payRefund", {"order": 7, "amount": 20, **arguments})


def test_a_fork_is_saved_as_edited_and_fails_the_agent_that_is_still_wrong(scripted, clerk, paid):
    scripted(rounds([refund(amount=200)]))
    fork = clerk.start("Refund 7").fork(1, input={"order": 7, "amount": 20})
    fork.save_case(FILE)
    call = {"name": "pay_refund", "arguments": {"order": 7, "amount": 20}}
    result = {"receipt": 2, "to": "Åse"}
    assert records() == [
        {
            "version": 1,
            "turns": ["Refund 7"],
            "calls": [{**call, "result": result}],
            "answer": "Done.",
        }
    ]
    run, mismatch = trial(clerk)
    assert (
        mismatch
        == str(run.error)
        == (
            "The agent called pay_refund(order=7, amount=200), "
            "but the case has pay_refund(order=7, amount=20)."
        )
    )
    model = scripted(rounds([refund()], answer="Paid."))
    assert trial(clerk)[1] is None
    assert json.loads(model.requests[-1]["messages"][-1]["content"]) == result
    assert paid == [7, 7]


def test_a_chat_is_saved_with_its_earlier_turns(scripted, clerk, paid):
    def refunds_at(word):
        def reply(request):
            return {"calls": [refund()]} if request["messages"][-1]["content"] == word else "Sure?"

        return reply

    scripted(refunds_at("Yes"))
    chat = Agent(
        "Chat: true\nTools: pay_refund\n\nHelp.", *clerk.spec.known_tools.namespace.values()
    )
    chat.start("Refund 7").next_chat("Yes").next_chat("Thanks").save_case(FILE)
    assert records()[0]["turns"] == ["Refund 7", "Yes", "Thanks"]
    assert trial(chat)[1] is None
    scripted(refunds_at("Refund 7"))
    assert (
        "amount=20) in turn 1, but the case has pay_refund(order=7, amount=20) in turn 2"
        in trial(chat)[1]
    )
    assert paid == [7]
