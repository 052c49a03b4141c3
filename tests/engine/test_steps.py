import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gptmagic import Agent, ToolDef, tool
from gptmagic.engine.trace import Trace
from gptmagic.errors import AbortError, OptionError
from tests.engine.random_programs import TOOLS, World, answer, outline, programs
from tests.support import calling, tool_results

quick = settings(max_examples=15, suppress_health_check=[HealthCheck.too_slow])
ACT_TWICE = [calling(("act", {"what": "a"})), calling(("act", {"what": "b"})), "Done."]


@pytest.fixture
def world():
    return World()


@pytest.fixture
def start(client, world):
    def start(**options):
        return client.evaluate([*TOOLS, world.act], cache=False, **{"input": "Go", **options})

    return start


def finished(run):
    run.text()
    return run


def test_a_fork_that_changes_nothing_makes_no_request_and_has_no_effect(start, world, scripted):
    model = scripted(answer)

    @quick
    @given(programs)
    def check(program):
        run = finished(start(input=outline(program)))
        before = len(model.requests), len(world.effects)
        for step in run.steps:
            fork = run.fork(step, output=step.output)
            assert fork.text() == run.text()
            assert [(s.place, s.reused) for s in fork.steps] == [(s.place, True) for s in run.steps]
            assert fork.usage.total_tokens == 0
        assert (len(model.requests), len(world.effects)) == before

    check()


def test_a_fork_with_another_result_equals_a_fresh_run_that_gets_it(client, start, world, scripted):
    scripted(answer)

    @quick
    @given(programs, st.data())
    def check(program, data):
        world.effects.clear()
        run = finished(start(input=outline(program)))
        first = set(world.effects)
        step = data.draw(st.sampled_from([s for s in run.steps if s.name == "act"]))
        other = World({json.loads(step.input)["what"]: "changed"})
        fresh = finished(client.evaluate([*TOOLS, other.act], input=outline(program)))
        world.effects.clear()
        fork = run.fork(step, output="changed")
        assert fork.text() == fresh.text()
        assert sorted(world.effects) == sorted(set(other.effects) - first)
        assert [s.place for s in fork.steps if s.edited] == [step.place]

    check()


def test_steps_are_in_the_order_of_the_tree(start, scripted):
    scripted(*ACT_TWICE)
    steps = finished(start()).steps
    assert [(step.kind, step.name) for step in steps] == [
        *[("request", "main"), ("tool", "act")] * 2,
        ("request", "main"),
    ]
    assert steps[0].input["messages"][-1] == {"role": "user", "content": "Go"}
    assert steps[0].output == {"text": "", "calls": [{"name": "act", "arguments": {"what": "a"}}]}
    assert (steps[1].input, steps[1].output, steps[4].output) == ('{"what": "a"}', "did a", "Done.")


def test_edited_arguments_are_what_the_tool_gets_and_the_model_reads(start, world, scripted):
    model = scripted(*ACT_TWICE, "Other.")
    fork = finished(start()).fork(3, input={"what": "c"})
    assert (fork.text(), world.effects) == ("Other.", ["a", "b", "c"])
    asked = model.requests[-1]["messages"][-2]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(asked) == {"what": "c"}
    assert [(call.reused, call.edited) for call in fork.calls[1:]] == [(True, False), (False, True)]
    again = fork.fork(-1, output="Mine.")
    assert (again.text(), world.effects) == ("Mine.", ["a", "b", "c"])
    assert [step.edited for step in again.steps] == [False, False, False, True, True]


def test_an_edited_reply_runs_only_the_calls_that_are_new(start, world, scripted):
    model = scripted(calling(("act", {"what": "a"}), ("act", {"what": "b"})), "Done.", "Other.")
    calls = [("act", {"what": "b"}), {"name": "act", "arguments": {"what": "c"}}]
    assert finished(start()).fork(0, output={"calls": calls}).text() == "Other."
    assert world.effects == ["a", "b", "c"]
    assert tool_results(model) == ["did b", "did c"]


def test_arguments_that_are_only_spelled_otherwise_are_the_same(start, world, scripted):
    scripted(calling(("act", '{"what":"a"}'), ("act", '{"what":"b"}')), "Done.", "Other.")
    run = finished(start())
    assert finished(run.fork(1, input={"what": "a"})).steps[1].reused
    reply = run.steps[0].output
    reply["calls"][1]["arguments"]["what"] = "c"
    assert (run.fork(0, output=reply).text(), world.effects) == ("Other.", ["a", "b", "c"])


def test_a_tool_whose_result_is_given_does_not_run_on_new_arguments(start, world, scripted):
    scripted(ACT_TWICE[0], "Done.", "Other.")
    fork = finished(start()).fork(1, input={"what": "c"}, output="did a")
    assert (fork.text(), world.effects) == ("Other.", ["a"])


@pytest.mark.parametrize("change", [{"instructions": "Be brief."}, {"model": "larger"}])
def test_an_unchanged_fork_of_a_fork_makes_no_request(start, scripted, change):
    scripted(ACT_TWICE[0], "Done.", "Other.")
    again = finished(finished(start()).fork(2, **change)).fork(0)
    assert again.text() == "Other."
    assert all(step.reused for step in again.steps)


def test_a_forks_model_replaces_the_model_line_of_its_prompt_alone(client, scripted):
    model = scripted(ACT_TWICE[0], "In.", "Done.", ACT_TWICE[0], "In.", "Other.", "Bye.")
    chat = "Chat: true\nModel: a\nTools: act\n\nGo.\n---\nName: act\nModel: b\n\nAct."
    fork = finished(client.evaluate(chat, cache=False)).fork(0, model="c")
    assert fork.next_chat("Oh").text() == "Bye."
    assert [request["model"] for request in model.requests] == [*"abacbcc"]


def test_an_edit_keeps_the_secrets_that_it_leaves_alone_and_sends_no_mask(start, scripted):
    model = scripted(ACT_TWICE[0], "Done.", "Other.")
    run = finished(start(input="Use sk-12345678", env={"SHOP_KEY": "sk-12345678"}))
    messages = run.steps[2].input["messages"]
    messages[2]["tool_calls"][0]["function"]["arguments"] = "{}"
    assert run.fork(2, input=messages).text() == "Other."
    assert model.requests[-1]["messages"][1]["content"] == "Use sk-12345678"
    messages[1]["content"] += "!"
    with pytest.raises(OptionError, match="stands for a secret"):
        run.fork(2, input=messages)


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        ({"instructions": "Be brief."}, "Be brief."),
        ({"model": "larger"}, "larger"),
        ({"input": "Go back"}, "Go back"),
        ({"reasoning": "high"}, "high"),
    ],
)
def test_a_request_is_sent_again_with_its_change(start, world, scripted, change, sign):
    model = scripted(*ACT_TWICE, ACT_TWICE[1], "Other.")
    fork = finished(start()).fork(2, **change)
    assert (fork.text(), world.effects) == ("Other.", ["a", "b"])
    assert [sign in str(request) for request in model.requests] == [False] * 3 + [True] * 2


def test_a_sub_agent_is_edited_whole_or_through_its_instructions(start, scripted):
    model = scripted(calling(("agent", {})), "Inner.", "Done.", "One.", "Brief.", "Two.")
    run = finished(start())
    assert run.fork(1, output="Mine.").text() == "One."
    assert tool_results(model) == ["Mine."]
    assert run.fork(1, instructions="Be brief.").text() == "Two."
    assert model.requests[-2]["messages"][0]["content"].endswith("Be brief.")


def test_an_edited_filter_does_not_repeat_its_tool(client, world, scripted):
    model = scripted(calling(("shout", {"what": "a"})), "Done.", "Other.")
    program = [
        ToolDef(tools=["shout"], instructions="Go."),
        ToolDef(
            name="shout", tools=["act"], output_filters=["upper"], instructions="#!sys.call act"
        ),
    ]

    def upper(output: str) -> str:
        return output.upper()

    run = finished(client.evaluate([*program, world.act, upper]))
    finished(run.fork(next(step for step in run.steps if step.name == "upper"), output="quiet"))
    assert (tool_results(model), world.effects) == (["quiet"], ["a"])


def test_a_turn_of_a_chat_is_forked_and_goes_on(client, world, scripted):
    model = scripted("Hello.", ACT_TWICE[0], "Done.", "Other.", "Bye.")
    chat = [ToolDef(chat=True, tools=["act"], instructions="Chat."), world.act]
    fork = finished(client.evaluate(chat).next_chat("Do it")).fork(1, output="refused")
    assert fork.next_chat("Oh").text() == "Bye."
    said = [message["content"] for message in model.requests[-1]["messages"]]
    assert [text for text in said[1:] if text] == ["Hello.", "Do it", "refused", "Other.", "Oh"]


@pytest.mark.usefixtures("allow_all")
def test_a_plan_is_forked_with_its_program_and_its_draws(client, scripted):
    made = []

    def price(item: str) -> int:
        made.append(item)
        return 2

    model = scripted("Add.\n```js\nconst result = price(`${Math.random()}`) + price('b')\n```")
    run = finished(client.plan("Add them.", [price], cache=False))
    fork = finished(run.fork(-1, output=40))
    assert (run.plan.result, fork.plan.result) == (4, 42)
    assert (len(made), len(model.requests)) == (2, 1)


def test_a_reused_step_asks_nothing_and_a_new_one_asks(client, scripted):
    scripted(*ACT_TWICE, ACT_TWICE[1], "Other.")
    asked = []

    @tool(confirm=True)
    def act(what: str) -> str:
        return what

    def allowed(run):
        run.on("callConfirm", lambda e: (asked.append(e.input), client.confirm(e.id, always=True)))
        return finished(run)

    run = allowed(client.evaluate([*TOOLS, act], confirm=True))
    allowed(run.fork(3, input={"what": "c"}))
    assert [json.loads(input)["what"] for input in asked] == ["a", "c"]


def test_a_resumed_run_repeats_only_a_function_whose_source_changed(client, world, scripted):
    model = scripted(calling(("act", {"what": "a"}), ("check", {})), "Done.", "Other.")
    prompt = ToolDef(tools=["act", "check"], instructions="Go.")

    def run_with(source, **options):
        exec(source, names := {})
        return finished(client.evaluate([prompt, world.act, names["check"]], **options))

    first = run_with("def check(): return 1")
    moved = run_with("\n# the same\ndef check():\n    return 1", resume=first)
    assert all(step.reused for step in moved.steps)
    changed = run_with("def check(): return 2", resume=moved)
    assert (tool_results(model), world.effects) == (["did a", "2"], ["a"])
    assert "ran before a change to" in Trace(changed.events()).notices[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": 9}, "not a step of this run"),
        ({"step": 0, "output": {"calls": [3]}}, "A call is"),
        ({"step": 0, "input": [{"content": "x"}]}, "list of messages"),
        ({"step": 1, "output": "x", "modle": "m"}, "no option"),
    ],
)
def test_a_wrong_fork_is_explained(start, scripted, change, message):
    scripted(*ACT_TWICE)
    with pytest.raises(OptionError, match=message):
        finished(start()).fork(**change)


def answering(client, run, *verdicts):
    """Give each pause its verdict, and return what each showed."""
    shown, rest = [], iter(verdicts)
    run.on("callConfirm", lambda e: (shown.append(e.approval), client.confirm(e.id, **next(rest))))
    run.wait()
    return shown


def test_a_run_is_played_by_hand_with_no_model(client, start, world):
    run = start(step=True, base_url="http://127.0.0.1:1")
    ask = {"output": {"calls": [("act", {"what": "a"})]}}
    wrong = {"output": {"calls": [3]}}
    shown = answering(client, run, wrong, ask, {"output": "made up"}, {"output": "The end."})
    assert (run.text(), world.effects) == ("The end.", [])
    assert [bool(pause.problem) for pause in shown] == [False, True, False, False]
    assert json.loads(shown[-1].detail)["messages"][-1]["content"] == "made up"


def test_a_breakpoint_is_edited_and_continued(client, start, world, scripted):
    scripted(*ACT_TWICE)
    run = start(break_at=["act"])
    shown = answering(client, run, {"input": {"what": "z"}, "always": True}, {}, {"accept": False})
    assert [pause.is_request for pause in shown] == [False, False, True]
    assert world.effects == ["z", "b"]
    assert isinstance(run.error, AbortError)


def test_a_breakpoint_at_no_tool_is_pointed_out_in_a_plan_too(client, world):
    with pytest.raises(OptionError, match="Did you mean 'act'"):
        client.plan(tools=[world.act], code="act('a')", break_at=["acts"]).text()
    run = finished(client.plan(tools=[world.act], code="act('b')", break_at=["zebra"]))
    assert "names no tool 'zebra'" in Trace(run.events()).notices[0]
    assert world.effects == ["b"]


def test_each_fork_finds_the_workspace_as_its_parent_left_it(client, scripted):
    model = scripted(calling(("tally", {})), "Done.", "One.", "Two.")
    program = (
        "Tools: tally\n\nGo.\n---\nName: tally\n\n#!python\nimport os\n"
        "with open(os.environ['GPTSCRIPT_WORKSPACE_DIR'] + '/a', 'a') as file:\n"
        "    print(file.write('|') and file.tell(), end='')"
    )
    run = finished(client.evaluate(program, cache=False))
    for _ in range(2):
        finished(run.fork(-1, output={"calls": [("tally", {})]}))
        assert tool_results(model) == ["1", "2"]


@pytest.mark.parametrize("as_function", [False, True])
def test_the_instructions_of_a_nested_agent_change_for_it_alone(client, scripted, as_function):
    model = scripted(calling(("helper", {})), "Inner.", "Done.", "Brief.", "Other.")
    agent = Agent("Help out.", name="helper")

    def helper() -> str:
        return agent()

    program = [ToolDef(tools=["helper"], instructions="Lead."), helper if as_function else agent]
    run = finished(client.evaluate(program))
    assert [step.kind for step in run.steps] == ["request", "tool", "request", "request"]
    assert run.fork(2, instructions="Be brief.").text() == "Other."
    inner, outer = (request["messages"][0]["content"] for request in model.requests[3:])
    assert (inner[-9:], outer[-5:], tool_results(model)) == ("Be brief.", "Lead.", ["Brief."])


def test_a_batch_is_resumed_row_by_row(world, scripted):
    failing = {"b"}

    def answer(request):
        row, last = request["messages"][1]["content"], request["messages"][-1]
        if last["role"] != "tool":
            return calling(("act", {"what": row}))
        return {"status": 400} if row in failing else last["content"]

    scripted(answer)
    agent = Agent(TOOLS, world.act, cache=False)
    first = agent.using(save_state="rows.json").each(["a", "b"])
    assert first.answers == ["did a", None]
    failing.clear()
    assert agent.using(resume="rows.json").each(["b", "a"]).answers == ["did b", "did a"]
    assert first.runs[1].fork(-1).answer == "did b"
    assert sorted(world.effects) == ["a", "b"]
