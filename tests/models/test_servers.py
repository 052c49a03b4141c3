"""Faults of real servers, as their users reported them."""

import json

import pytest

from gptmagic import GPTScriptError
from tests.support import calling, tool_results

PING = "Tools: ping\nGo.\n---\nName: ping\n#!sys.echo\npong"
PICTURE = "Tools: draw\nGo.\n---\nName: draw\n#!sys.echo\nA dot\ndata:image/png;base64,AAAA"


def refusal(message):
    return {"status": 400, "error": {"message": message}}


def test_refused_parameters_are_mended_and_remembered(client, scripted):
    model = scripted(
        refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        refusal("Unsupported value: 'temperature' does not support 0 with this model."),
        "first",
        "second",
    )
    run = client.evaluate("Max Tokens: 9\nOne.")
    assert run.text() == "first"
    assert client.evaluate("Max Tokens: 9\nTwo.").text() == "second"
    for request in model.requests[2:]:
        assert request["max_completion_tokens"] == 9
        assert not {"temperature", "max_tokens"} & request.keys()
    assert [exchange.request for exchange in run.calls[0].exchanges] == [model.requests[2]]


def test_a_value_out_of_range_is_not_dropped_silently(client, scripted):
    scripted(refusal("temperature: 9 is greater than the maximum of 2"))
    with pytest.raises(GPTScriptError, match="maximum of 2"):
        client.evaluate("Temperature: 9\nGo.").text()


def test_a_calls_unknown_fields_are_sent_back(client, scripted):
    call = {"index": 0, "id": "a", "function": {"name": "ping"}, "extra_content": {"sign": "x"}}
    model = scripted({"deltas": [{"tool_calls": [call]}]}, "ok")
    client.evaluate(PING).text()
    assert model.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == {"sign": "x"}
    assert model.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {}


def test_only_legal_names_go_back_in_the_history(client, scripted):
    model = scripted(calling(("sys.ls", {})), "ok")
    client.evaluate(PING).text()
    assert model.requests[1]["messages"][1]["tool_calls"][0]["function"]["name"] == "sys_ls"
    assert "no tool 'sys.ls'" in tool_results(model)[0]


def test_the_history_has_no_broken_arguments_and_no_empty_text(client, scripted):
    model = scripted(calling(("ping", '{"a')), "ok")
    assert client.evaluate(PING).text() == "ok"
    asked = model.requests[1]["messages"][1]
    assert (asked["content"], asked["tool_calls"][0]["function"]["arguments"]) == (None, "{}")


def test_json_mode_gets_the_word_json(client, scripted):
    model = scripted('```json\n{"a": 1}\n```')
    assert client.evaluate("JSON Response: true\nCount.").json() == {"a": 1}
    assert "JSON" in model.requests[0]["messages"][0]["content"]


def test_an_image_moves_to_a_user_message_and_then_becomes_a_note(client, scripted):
    model = scripted(
        calling(("draw", {})),
        refusal("Image URLs are only allowed for messages with role 'user'"),
        refusal("This model does not support image input"),
        "ok",
    )
    client.evaluate(PICTURE).text()
    as_tool, as_user, as_note = (request["messages"][-1] for request in model.requests[1:])
    assert (as_tool["role"], as_tool["content"][1]["type"]) == ("tool", "image_url")
    assert (as_user["role"], as_user["content"][0]["type"]) == ("user", "image_url")
    assert "cannot see" in as_note["content"]


def test_a_whole_reply_from_a_server_that_does_not_stream(client, scripted):
    body = '{"choices": [{"message": {"content": "whole"},\n "finish_reason": "stop"}]}'
    scripted({"raw": body, "type": "application/json"})
    assert client.evaluate("Go.").text() == "whole"


def test_a_key_that_the_server_echoes_is_masked(client, scripted):
    scripted({"status": 401, "error": "Incorrect API key provided: scripted-key"})
    with pytest.raises(GPTScriptError, match="OPENAI_API_KEY") as caught:
        client.evaluate("Go.").text()
    assert "scripted-key" not in str(caught.value)


def notices(run):
    run.wait()
    return " ".join(event.text for event in run if getattr(event, "channel", "") == "notice")


def whole(text, **usage):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    return {"raw": json.dumps({"choices": [choice], "usage": usage})}


def roles(request):
    return [message["role"] for message in request["messages"]]


@pytest.mark.parametrize(
    "objection",
    [
        refusal("No user query found in messages."),
        refusal("contents is not specified"),
        {"raw": 'data: {"error": "Error rendering the template."}\n\n'},
        {"raw": 'data: {"error": "The conversation has no query."}\n\n'},
        {"raw": "data: [DONE]\n\n"},
        whole(""),
    ],
)
def test_a_user_message_is_added_once_and_remembered(client, scripted, objection):
    model = scripted(lambda request: "ok" if "user" in roles(request) else objection)
    assert [client.evaluate(text).text() for text in ("One.", "Two.")] == ["ok", "ok"]
    assert list(map(roles, model.requests)) == [["system"], ["system", "user"], ["system", "user"]]


def test_a_fault_within_a_reply_is_not_taken_for_a_refusal(client, scripted):
    scripted({"raw": 'data: {"error": "Out of memory."}\n\n'}, "ok")
    with pytest.raises(GPTScriptError, match="Out of memory"):
        client.evaluate("Go.").text()


def test_an_empty_reply_that_was_asked_again_is_counted(client, scripted):
    scripted(whole("", prompt_tokens=11, completion_tokens=1), "ok")
    run = client.evaluate("Go.")
    assert (run.text(), run.usage.total_tokens) == ("ok", 30)


def test_a_model_that_worked_may_say_nothing(client, scripted):
    scripted(whole("", completion_tokens=50), "ok")
    assert client.evaluate("Go.").text() == ""


def test_a_user_message_that_does_not_help_is_forgotten(client, scripted):
    model = scripted(refusal("The real cause."), refusal("Another."), "ok")
    with pytest.raises(GPTScriptError, match="The real cause"):
        client.evaluate("Go.").text()
    client.evaluate("Go.").text()
    assert roles(model.requests[2]) == ["system"]


@pytest.mark.parametrize(
    "message",
    [
        "Invalid 'temperature': decimal above maximum value. Expected <= 2, but got 9 instead.",
        "max_tokens is too large: this model supports only 5.",
        "Unsupported value: 'reasoning_effort' does not support 'max' with this model.",
    ],
)
def test_a_wrong_value_is_an_error_whatever_its_wording(client, scripted, message):
    scripted(refusal(message), "ok")
    with pytest.raises(GPTScriptError, match="answered 400"):
        client.evaluate("Temperature: 9\nMax Tokens: 9\nGo.", input="Now", reasoning="max").text()


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_until_it_is_refused(client, scripted, field):
    thought = "The temperature is unknown."
    asks = {"deltas": [{field: thought}, {"tool_calls": [{"function": {"name": "ping"}}]}]}
    problem = {"msg": "Extra inputs are not permitted", "loc": ["body", field], "input": thought}
    model = scripted(asks, {"status": 422, "error": {"detail": [problem]}}, asks, "ok")
    assert client.evaluate(PING).text() == "ok"
    assert [field in str(request) for request in model.requests] == [False, True, False, False]
    assert model.requests[1]["messages"][1][field] == thought
    assert "temperature" in model.requests[-1]


def test_pieces_of_reasoning_details_go_back_whole(client, scripted):
    parts = [{"text": "I need "}, {"text": "ping."}, {"signature": "s"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **p}]} for p in parts]
    model = scripted({"deltas": [*deltas, {"tool_calls": [{"function": {"name": "ping"}}]}]}, "ok")
    client.evaluate(PING).text()
    [detail] = model.requests[1]["messages"][1]["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("I need ping.", "s")


def test_a_call_made_without_reasoning_gets_the_field_that_is_demanded(client, scripted):
    demand = refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
    model = scripted(calling(("ping", {})), demand, "ok")
    assert client.evaluate(PING).text() == "ok"
    assert "reasoning_content" in model.requests[2]["messages"][1]


def test_refusals_that_contradict_each_other_end(client, scripted):
    def reply(request):
        if roles(request) == ["system", "user"]:
            return calling(("ping", {}))
        has_field = "reasoning_content" in str(request)
        return refusal("Unknown field" if has_field else "reasoning_content is missing")

    model = scripted(reply)
    with pytest.raises(GPTScriptError, match="answered 400"):
        client.evaluate(PING, input="Now").text()
    assert len(model.requests) == 4


def test_one_damaged_image_does_not_blind_the_model(client, scripted):
    image = "data:image/png;base64,AAAA"
    model = scripted(refusal("Could not decode the image."), "Nothing.", "A dot.")
    assert "Could not decode" in notices(client.evaluate("Look.", input=image))
    client.evaluate("Look again.", input=image).text()
    assert image in str(model.requests[2])


@pytest.mark.parametrize(
    "message",
    [
        "response_format.type: Input should be 'json_schema'",
        "No JSON mode with tools.",
        "This model does not support structured outputs.",
        "Failed to initialize the grammar.",
    ],
)
def test_json_mode_is_dropped_when_it_is_refused(client, scripted, message):
    scripted(lambda request: refusal(message) if "response_format" in request else '{"a": 1}')
    assert client.evaluate("JSON Response: true\nCount.").json() == {"a": 1}


def test_a_model_that_may_not_stream_is_asked_for_a_whole_reply(client, scripted):
    unverified = refusal("Your organization must be verified to stream this model.")
    scripted(lambda request: unverified if request.get("stream") else "ok")
    assert client.evaluate("Go.").text() == "ok"


def test_no_schema_is_sent_that_servers_reject(cell, shell, scripted):
    model = scripted(calling(("total", {"numbers": [1]})), "ok", "[1, 2]")
    cell("def total(numbers: list): return 1\nNumbers = list[int]")
    cell("%%gptscript\nTools: total\nAdd.")
    assert (
        "items" in model.requests[0]["tools"][0]["function"]["parameters"]["properties"]["numbers"]
    )
    cell("%%gptscript --schema Numbers --out found\nCount.")
    assert shell.user_ns["found"] == [1, 2]
    assert "response_format" not in model.requests[2]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"text": "Half", "finish": "SAFETY"}, "content filter"),
        ({"deltas": [{"refusal": "I cannot help."}]}, "refused"),
        ({"text": "Half", "finish": "insufficient_system_resource"}, "insufficient"),
        ({"status": 400, "error": {"message": "Failed", "metadata": {"raw": "No GPU"}}}, "No GPU"),
    ],
)
def test_a_bad_reply_is_said_so_and_asked_for_again(client, scripted, reply, words):
    scripted(reply, "ok")
    run = client.evaluate("Go.", input="Now")
    assert words in f"{notices(run)} {run.error}"
    assert client.evaluate("Go.", input="Now").text() == "ok"


@pytest.mark.parametrize(("tokens", "is_cut"), [(2000, True), (4096, True), (4500, False)])
def test_a_prompt_that_the_server_cut(client, scripted, tokens, is_cut):
    scripted(whole("ok", prompt_tokens=tokens))
    run = client.evaluate("Sum up.", input="tides rise " * 2000)
    assert ("cut the prompt" in notices(run)) == is_cut


def test_too_many_tools_get_a_warning(client, scripted):
    scripted("ok")
    names = [f"t{number}" for number in range(129)]
    tools = "".join(f"\n---\nName: {name}\nHelp." for name in names)
    assert "129 tools" in notices(client.evaluate(f"Tools: {', '.join(names)}\nGo.{tools}"))


def test_answers_that_failed_the_schema_are_asked_afresh_but_a_repair_replays(
    cell, shell, scripted
):
    model = scripted("no", "still no", "no again", "<think>[0]</think> Here: [1, 2]")
    cell("Numbers = list[int]")
    source = "%%gptscript --schema Numbers --out found\nCount."
    with pytest.raises(Exception, match="did not fit"):
        cell(source)
    cell(source)
    cell(source)
    assert (shell.user_ns["found"], len(model.requests)) == ([1, 2], 4)


@pytest.mark.usefixtures("allow_all")
def test_replies_that_held_no_plan_are_asked_afresh_but_a_repair_replays(client, scripted):
    plan = "<think>```js\nconst result = 0\n```</think>Add.\n```js\nconst result = 1 + 1\n```"
    model = scripted("No.", "No!", "Never.", "Hm.", plan)
    with pytest.raises(GPTScriptError, match="no plan"):
        client.plan("Add.").text()
    assert [client.plan("Add.").text() for _ in range(2)] == ["2", "2"]
    assert len(model.requests) == 5
