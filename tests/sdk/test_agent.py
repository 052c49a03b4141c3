import asyncio
import copy
import inspect
import json
import pickle
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from gptmagic import Agent, GPTScriptError, ToolDef
from tests.support import calling, tool_results

TRIP = "Description: Plans a trip.\nParam: city: where\nParam: from: home\n\nPlan ${city}."


@dataclass
class Tide:
    metres: float


def said(request):
    return request["messages"][-1]["content"]


def depth(harbour: str) -> int:
    return 12


def test_it_has_a_signature_and_a_docstring(scripted):
    scripted(said)
    trip = Agent(TRIP, name="trip")
    assert str(inspect.signature(trip)) == "(city, from_) -> str"
    assert inspect.getdoc(trip) == "Plans a trip.\n\nArgs:\n    city: where\n    from_: home"
    assert json.loads(trip(from_=["Oslo"], city="Rome")) == {"city": "Rome", "from": ["Oslo"]}
    with pytest.raises(TypeError, match=r"trip\(\): missing .* 'from_'"):
        trip("Rome")


def test_without_parameters_it_takes_its_input(scripted):
    scripted(said)
    Path("repeat.gpt").write_text("Repeat.")
    assert Agent(Path("repeat.gpt"))("Ahoy") == "Ahoy"
    assert Agent(ToolDef(instructions="Repeat.", json_response=True))({"a": 1}) == {"a": 1}


@pytest.mark.parametrize(
    ("schema", "reply", "answer"),
    [
        (list[str], 'Here:\n```json\n["a"]\n```', ["a"]),
        (Tide, '{"metres": 2}', Tide(2.0)),
        (Literal["ebb", "flood"], '"ebb"', "ebb"),
        (Literal["ebb", "flood"], "ebb\n", "ebb"),
        (Literal["ebb", "flood"], "<think>Is it [1] or 2?</think>\nebb", "ebb"),
        (Literal["ebb", "flood"] | None, "ebb", "ebb"),
        (str, '"Ahoy," he said.', '"Ahoy," he said.'),
        (str, 'Send {"a": 1} to it.', 'Send {"a": 1} to it.'),
        (str, "42", "42"),
        (str, "Set it to\n```\n8080\n```\nand go.", "Set it to\n```\n8080\n```\nand go."),
        (str, 'Write\n```\n"on"\n```', 'Write\n```\n"on"\n```'),
        (str, '```json\n"Ahoy"\n```', "Ahoy"),
        (str | None, "See clause [4].", "See clause [4]."),
        (str | None, "42", "42"),
        (str | None, "null", None),
        (str | int, "42", 42),
        (str | list[int], "[4]", [4]),
        (Literal["ebb", "flood"], 'It is:\n```json\n"ebb"\n```', "ebb"),
        (Tide, 'Perhaps {"metres": 1.2345}. No: {"metres": 2}', Tide(2.0)),
        (int | None, "null", None),
    ],
)
def test_the_answer_has_any_type_that_pydantic_takes(scripted, schema, reply, answer):
    scripted(reply)
    assert Agent("Say.", schema=schema)() == answer


def test_text_whose_json_could_be_the_answer_is_asked_for_again(scripted):
    scripted("See clause [4].", '"See clause [4]."')
    assert Agent("Say.", schema=str | list[int])() == "See clause [4]."


def test_a_schema_reaches_the_target_of_sys_call(scripted):
    model = scripted("{}", '{"metres": 2}')
    source = "Tools: inner\n#!sys.call inner\n---\nName: inner\nSay."
    assert Agent(source, schema=Tide)() == Tide(2.0)
    assert "metres" in model.requests[0]["messages"][0]["content"]


def test_calls_are_awaited_together_and_copies_have_their_own_options(scripted):
    both = threading.Barrier(2, timeout=20)
    model = scripted(lambda request: str(both.wait() * 0 + int(said(request))))
    number = Agent("Repeat.", schema=int)

    async def main():
        return await asyncio.gather(number.start("1"), number.using(model="other").start("2"))

    assert asyncio.run(main()) == [1, 2]
    assert {said(r): r["model"] for r in model.requests} == {"1": "scripted", "2": "other"}


def test_as_a_tool_its_calls_overlap_and_its_functions_stay_on_this_thread(scripted):
    both, threads = threading.Barrier(2, timeout=20), set()

    def gauge() -> int:
        threads.add(threading.current_thread())
        return 2

    def reply(request):
        has_result = request["messages"][-1]["role"] == "tool"
        if "Measure" not in str(request["messages"][0]):
            return "Done." if has_result else calling(*(("tide", {"port": p}) for p in "ab"))
        if has_result:
            return '```json\n{"metres": 2}\n```'
        both.wait()
        return calling(("gauge", {}))

    model = scripted(reply)
    tide = Agent("Name: tide\nParam: port: a port\nTools: gauge\nMeasure.", gauge, schema=Tide)
    run = Agent("Tools: tide\nGo.", tide).start()
    assert run.answer == "Done."
    assert tool_results(model) == ['{"metres": 2}'] * 2
    assert threads == {threading.current_thread()}
    assert [call.depth for call in run.calls if call.name == "gauge"] == [3, 3]
    assert run.usage.total_tokens == 18 * len(model.requests)


def test_a_script_is_asked_before_a_risky_call(scripted, monkeypatch):
    model = scripted(calling(("write", {"filename": "a", "content": "b"})), "Done.")
    monkeypatch.setattr("builtins.input", lambda _: "no, not there")
    Agent("Tools: sys.write\nGo.")()
    assert "not there" in tool_results(model)[0]


def test_a_pickle_runs_and_holds_no_key(scripted):
    model = scripted(calling(("depth", {"harbour": "Bergen"})), '{"metres": 12}', "{}", "{}")
    env = {"STRIPE_KEY": "sk-in-a-variable", "PORT": "Bergen"}
    agent = Agent("Tools: depth\nGo.", depth, schema=Tide, api_key="sk-own-key", env=env)
    data = pickle.dumps(agent)
    assert b"sk-" not in data
    assert b"Bergen" in data
    assert pickle.loads(data)() == Tide(12.0)
    assert model.headers[0]["Authorization"] == "Bearer scripted-key"
    assert copy.deepcopy(agent).spec.options["api_key"] == "sk-own-key"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"modle": "x"}, "no option 'modle'"),
        ({"schema": "int"}, "not a type"),
        ({"input": "x"}, "call it"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, words):
    with pytest.raises(GPTScriptError, match=words):
        Agent("Go.", **options)


def refund():
    return "done"


def test_a_function_that_was_not_passed_is_to_be_passed(monkeypatch):
    monkeypatch.setitem(globals(), "imported", pytest.approx)
    with pytest.raises(GPTScriptError, match=r"test_agent.py.* To use refund, pass it, as in"):
        Agent("Tools: refund\n\nGo.")()
    with pytest.raises(GPTScriptError, match="you can also pass it"):
        Agent("Tools: a_local_one\n\nGo.")()
    with pytest.raises(GPTScriptError, match="If it is a Python function"):  # it is only imported
        Agent("Tools: imported\n\nGo.")()
