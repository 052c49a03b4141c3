"""The embedded model's names and requests, which need neither the extra nor a model."""

import asyncio
import subprocess
import sys

import pytest

from gptmagic.errors import ModelError
from gptmagic.models.local import adapt, is_installed, is_local, label, serve
from gptmagic.models.messages import INTERNAL_PROMPT, Image, Message, Request, Text, ToolResult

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
