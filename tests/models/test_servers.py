"""Faults of real servers, as their users reported them."""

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
