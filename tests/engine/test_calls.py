import json
import sys
from pathlib import Path

import pytest

from gptmagic import GPTScriptError, ToolDef
from tests.support import calling, tool_results


def test_calls_of_one_reply_run_in_parallel_and_are_answered_in_order(client, scripted):
    model = scripted(calling(("wait", {}), ("release", {})), "ok")
    client.evaluate(
        "Tools: wait, release\nGo.\n"
        "---\nName: wait\n#!/bin/sh\nuntil [ -e go ]; do sleep 0.01; done; printf waited\n"
        "---\nName: release\n#!/bin/sh\ntouch go; printf released"
    ).text()
    assert tool_results(model) == ["waited", "released"]


def test_output_streams_before_the_command_ends(client):
    run = client.evaluate(
        "#!python3\nimport os, time\nprint('early')\n"
        "while not os.path.exists('go'): time.sleep(.01)"
    )
    assert next(event for event in run if event.type == "callProgress").text.startswith("early")
    Path("go").touch()
    assert run.text() == "early\n"


def test_python_means_this_interpreter(client):
    assert client.evaluate("#!/usr/bin/env python\nimport sys; print(sys.prefix)").text() == (
        f"{sys.prefix}\n"
    )


def test_usage_is_counted_per_call_and_in_total(client, scripted):
    scripted(calling(("inner", {})), "in", "out")
    run = client.evaluate("Tools: inner\nGo.\n---\nName: inner\nHelp.")
    run.text()
    assert [call.usage.total_tokens for call in run.calls] == [36, 18]
    assert (run.usage.prompt_tokens, run.usage.completion_tokens) == (33, 21)


@pytest.mark.parametrize("name", ["ld_preload", "PYTHONPATH", "node-options", "gptscript_context"])
def test_not_even_a_declared_argument_sets_a_hook(client, name):
    variable = name.upper().replace("-", "_")
    run = client.evaluate(f"Param: {name}: x\n#!/bin/sh\necho ${variable}", input={name: "evil"})
    assert "evil" not in run.text()


def test_only_a_declared_argument_replaces_a_variable(client):
    script = "Param: declared: x\n#!/bin/sh\necho $DECLARED $OTHER $NEW"
    env = {"DECLARED": "old", "OTHER": "old"}
    run = client.evaluate(script, input={"declared": "a", "other": "b", "new": "c"}, env=env)
    assert run.text() == "a old c\n"


@pytest.mark.parametrize("value", ['a" "b', "a' 'b", "a\\", "$HOME ${HOME}", "%OS% & b", "a b\nc"])
def test_a_value_on_the_first_line_is_one_word(client, value):
    line = '#!python -S -c "import sys; print(sys.argv[1:])" ${V} "${V}"'
    assert client.evaluate(line, input={"v": value}).text() == f"{[value, value]}\n"


def test_each_branch_of_a_chat_has_the_files_of_its_own_turns(client, scripted):
    finish = calling(("chatFinish", {"return": "bye"}))
    model = scripted(calling(("mark", {})), "one", *[calling(("mark", {})), finish] * 2)
    run = client.evaluate(
        "Chat: true\nTools: mark, sys.chat.finish\nGo.\n---\nName: mark\n#!/bin/sh\n"
        "cd $GPTSCRIPT_WORKSPACE_DIR; printf x >> marks; printf '%s %s' $PWD $(cat marks)"
    )
    assert [run.next_chat(fork).text() for fork in ("left", "right")] == ["bye", "bye"]
    folder, marks = tool_results(model)[-1].split()
    assert marks == "xx"
    client.close()
    assert not Path(folder).exists()


def test_a_chat_forks_and_a_failed_turn_is_retried(client, scripted):
    model = scripted("hi", "left", {"status": 400, "error": "down"}, "right")
    start = client.evaluate("Chat: true\nTalk.")
    assert start.next_chat("a").text() == "left"
    failed = start.next_chat("b")
    failed.wait()
    assert (failed.state, failed.chat_state) == ("error", start.chat_state)
    assert failed.next_chat("c").text() == "right"
    assert [m["content"] for m in model.requests[-1]["messages"]] == ["Talk.", "hi", "c"]


BOOKING = """Chat: true
Tools: book, sys.python
Help.
---
Name: book
#!/bin/sh
echo booked >> bookings.txt
cd "$GPTSCRIPT_WORKSPACE_DIR"; echo x >> notes; grep -c x notes"""


def test_a_retried_turn_repeats_no_effect_and_keeps_its_files_and_names(client, scripted):
    down = {"status": 400, "error": "down"}
    endings = iter(["one", down, down, "two", "three"])

    def reply(request):
        last = request["messages"][-1]
        acting = calling(("book", {}), ("python", {"code": last["content"]}))
        return next(endings) if last["role"] == "tool" else acting

    model = scripted(reply)
    start = client.evaluate(BOOKING, input="n = 1", confirm=False, cache=False)
    failed = start.next_chat("n += 1").next_chat("n += 1")
    retried = failed.next_chat("n += 1")
    assert (failed.state, retried.text()) == ("error", "two")
    assert Path("bookings.txt").read_text().count("booked") == 2
    assert retried.next_chat("n").text() == "three"
    assert [result.strip() for result in tool_results(model)[-2:]] == ["3", "2"]


def test_a_version_1_chat_state_opens(client, scripted):
    model = scripted(calling(("chatFinish", {"return": "teal"})), "It is teal.")
    state = Path(__file__).with_name("chat_state_v1.json").read_text()
    script = "Tools: asker\nFind out.\n---\nName: asker\nChat: true\nTools: sys.chat.finish\nAsk."
    assert client.evaluate(script, chat_state=state, input="teal").text() == "It is teal."
    assert [m["content"] for m in model.requests[0]["messages"]] == ["Ask.", "Colour?", "teal"]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("{", "damaged"),
        ({"version": 1, "frame": {"tool": 3}}, "damaged"),
        ({"version": 99}, "Upgrade"),
        (json.loads(Path(__file__).with_name("chat_state_v1.json").read_text()), "does not fit"),
    ],
)
def test_a_wrong_chat_state_is_explained(client, state, words):
    with pytest.raises(GPTScriptError, match=words):
        client.evaluate("Chat: true\nTalk.", chat_state=state).text()


@pytest.mark.parametrize("field", ["tone", "Tone"])
def test_a_filter_s_own_argument_outranks_the_input(client, field):
    program = "Input Filter: f with dry as tone\n#!/bin/sh\necho $GPTSCRIPT_INPUT\n"
    program += "---\nName: f\nParam: TONE: a tone\n#!/bin/sh\necho $TONE"
    assert client.evaluate(program, input={field: "warm"}).text() == "dry\n"


def test_each_way_to_say_no_arguments_is_accepted(client, scripted):
    forms = ["", " ", "null", "None", "[]", '""', '"{}"', "{}{}"]
    model = scripted(calling(*(("t", form) for form in [*forms, "words", '{"a": '])), "ok")
    client.evaluate("Tools: t\nGo.\n---\nName: t\n#!sys.echo\nran").text()
    *accepted, words, broken = tool_results(model)
    assert accepted == ["ran"] * len(forms)
    assert words == broken == "ERROR: The arguments for t are not a valid JSON object. Try again."


def test_a_blank_filler_is_no_argument_unless_it_is_declared(client, scripted):
    def bare():
        return "ran"

    def takes(args="left out"):
        return repr(args)

    fillers = [("bare", {"": {}}), ("bare", {"arguments": None}), ("takes", {"args": ""})]
    model = scripted(calling(*fillers), "ok")
    client.evaluate([ToolDef(tools=["bare", "takes"], instructions="Go."), bare, takes]).text()
    assert tool_results(model) == ["ran", "ran", "''"]


@pytest.mark.parametrize("arguments", ["Why 天?", '"Why 天?"'])
def test_a_prompt_tool_takes_plain_text(client, scripted, arguments):
    model = scripted(calling(("ask", arguments)), "Because.", "ok")
    client.evaluate("Tools: ask\nGo.\n---\nName: ask\nAnswer.").text()
    assert model.requests[1]["messages"][-1] == {"role": "user", "content": "Why 天?"}
