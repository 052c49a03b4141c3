"""The embedded model's names and requests, which need neither the extra nor a model."""

import asyncio
import subprocess
import sys

import pytest

from gptmagic import GPTScript
from gptmagic.errors import ModelError
from gptmagic.models.local import adapt, adapt_reply, is_installed, is_local, label, serve
from gptmagic.models.messages import (
    INTERNAL_PROMPT,
    Image,
    Message,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from gptmagic.testing import ScriptedModel

EXTRA = {"filelock", "gguf", "huggingface_hub", "xllamacpp"}


def message(role, content):
    return Message(role, (Text(content),))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local", "granite-4.0-350m"),
        ("local:/models/big-1.5b.gguf", "big-1.5b"),
        ("local:C:\\models\\big.gguf", "big"),
        ("local:owner/repo/big.gguf", "big"),
    ],
)
def test_a_label_has_no_folder(name, expected):
    assert is_local(name)
    assert label(name) == expected


@pytest.mark.parametrize("name", ["", "localai", "local-model", "llama3:local"])
def test_other_names_are_not_local(name):
    assert not is_local(name)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("local:", "does not name a GGUF file"),
        ("local:owner/repo", "does not name a GGUF file"),
        ("local:missing.gguf", "no model file at .*missing.gguf"),
        ("local:owner/repo/../../../out.gguf", "no model file"),
        ("local:~no-such-user/big.gguf", "no model file"),
        (f"local:{'long' * 99}.gguf", "no model file"),
    ],
)
def test_a_bad_name_is_refused_before_any_work(name, reason):
    with pytest.raises(ModelError, match=reason):
        asyncio.run(serve(name, pytest.fail))


def test_without_the_extra_the_error_gives_three_ways_on(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    monkeypatch.setenv("GPTMAGIC_MODEL_DIR", str(tmp_path))

    assert not is_installed()
    with pytest.raises(ModelError, match=r"(?s)OPENAI_API_KEY.*OPENAI_BASE_URL.*\.\[local\]"):
        asyncio.run(serve("local", pytest.fail))


def test_asking_for_the_extra_does_not_import_it():
    code = "import sys, gptmagic.models.local as local; local.is_installed(); print(*sys.modules)"
    assert EXTRA.isdisjoint(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


@pytest.mark.parametrize(
    ("body", "given", "task"),
    [
        ("Say hello.", None, "Say hello."),
        ("Shorten this.", "A long text", "Shorten this.\n\nA long text"),
        ("Greet ${Name}.", '{"name": "Åse"}', "Greet Åse."),
        ("Add ${a}.", '{"a": [1, 2], "b": 3}', 'Add [1, 2].\n\n{"b": 3}'),
        ("${a} ${b} ${c}", r'{"a": "${b}", "b": "\\1"}', r"${b} \1 ${c}"),
        ("Check this.", '{"a":1.50}', 'Check this.\n\n{"a":1.50}'),
        ("Sort ${list}.", "[2, 1]", "Sort ${list}.\n\n[2, 1]"),
    ],
)
@pytest.mark.parametrize("internal_prompt", ["", INTERNAL_PROMPT + "\n"], ids=["off", "on"])
def test_instructions_and_input_become_the_first_user_message(internal_prompt, body, given, task):
    messages = [message("system", internal_prompt + body)]
    if given:
        messages.append(message("user", given))
    assert adapt(Request(messages)).messages[1:] == (message("user", task),)


def test_each_turn_of_a_chat_extends_the_one_before():
    chat = [message("system", "Be a pirate."), message("assistant", "Arr!"), message("user", "Hi")]
    opening = adapt(Request(chat[:1])).messages
    assert adapt(Request(chat)).messages == (*opening, *chat[1:])


def test_results_are_wrapped_and_images_become_notes():
    asked = Message("user", (Text("What is this?"), Image("data:image/png;base64,AAAA")))
    told = Message("tool", (ToolResult("1", (Text("14:32"),)),))

    _, user, tool = adapt(Request((asked, told))).messages

    assert user.text.startswith("What is this?\n[An image was attached")
    assert tool.result == ToolResult("1", (Text('{"result": "14:32"}'),))


def test_a_reply_is_limited_unless_the_request_sets_its_own_limit():
    assert adapt(Request(())).max_tokens == 1024
    assert adapt(Request((), max_tokens=5000)).max_tokens == 5000


def test_a_result_that_is_an_object_is_not_quoted():
    told = Message("tool", (ToolResult("1", (Text('{"shelf": "K9"}'),)),))
    assert adapt(Request((told,))).messages[-1].text == '{"result": {"shelf": "K9"}}'


def test_contexts_stand_apart_from_the_question_and_a_file_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("One\n")
    program = "Context: a.txt, empty, b\n\nWhy?\n---\nName: empty\n---\nName: b\n\n#!sys.echo\nTwo"
    with ScriptedModel(lambda _: "So."), GPTScript(cache=False) as client:
        run = client.evaluate(program)
        run.text()
    (request,) = (entry.input for entry in run.lifecycle.context.entry.walk() if entry.is_request)

    task = "Contents of a.txt:\nOne\n\nTwo\n\nWhy?"
    assert adapt(request).messages[1].text == task


def test_a_context_that_was_edited_away_does_not_come_back():
    request = Request((message("system", "Why?"),), context=(("a.txt", "One"),))
    assert adapt(request).messages[1].text == "Why?"


@pytest.mark.parametrize(
    ("schema", "offered", "passed"),
    [
        ({"description": "how long, in seconds"}, "number", '"120"'),
        ({"description": "Number of minutes"}, "number", '"120"'),
        ({"description": "centimetres to cut"}, "number", '"120"'),
        ({"description": "minutes of the meeting"}, "string", "120.0"),
        ({"description": "in days", "enum": ["one", "two"]}, "string", "120.0"),
        ({"description": "in days", "type": "integer"}, "integer", "120.0"),
        ({}, "string", "120.0"),
    ],
)
def test_a_quantity_is_asked_for_as_a_number_and_passed_on_as_text(schema, offered, passed):
    tool = ToolSpec("wait", "", {"properties": {"x": {"type": "string", **schema}}})
    request = Request((), (tool,))
    reply = Reply("model", calls=(ToolCall("random", "wait", '{"x": 120.0}'),))

    assert adapt(request).tools[0].parameters["properties"]["x"]["type"] == offered
    assert adapt_reply(reply, request).calls == (ToolCall("", "wait", f'{{"x": {passed}}}'),)


def test_only_the_calls_of_a_reply_s_first_tool_are_kept():
    calls = ToolCall("", "read", "1"), ToolCall("", "write", "2"), ToolCall("", "read", "3")
    assert adapt_reply(Reply("model", calls=calls), Request(())).calls == calls[::2]


@pytest.mark.parametrize(("given", "end"), [([], "Begin the conversation."), (["Hi"], "Hi")])
def test_a_chat_with_no_input_is_told_to_begin(given, end):
    messages = message("system", "Be a tutor."), *(message("user", text) for text in given)
    assert adapt(Request(messages, is_chat=True)).messages[1].text == f"Be a tutor.\n\n{end}"
