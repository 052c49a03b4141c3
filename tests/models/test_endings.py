"""A reply that did not end properly is never taken as whole."""

import pytest

from gptmagic import Agent, ToolDef
from gptmagic.errors import ModelError
from tests.models.test_protocols import MODELS, cached_files, under_each_protocol, vendors
from tests.models.vendors import Says

__all__ = ["vendors"]

CALL = {"type": "function_call", "call_id": "c", "name": "purge", "arguments": ""}


@pytest.fixture
def purged():
    return []


@pytest.fixture
def program(purged):
    def purge(older_than_days: int = 0) -> str:
        purged.append(older_than_days)
        return "Deleted."

    return [ToolDef(tools=["purge"], instructions="Delete what is 90 days old."), purge]


@under_each_protocol
@pytest.mark.parametrize("end", ["length", "filter", "other", "schema_enforcement_failed"])
@pytest.mark.filterwarnings("ignore:.*is not a valid FinishReason")
def test_no_call_runs(client, vendors, program, purged, model, end):
    vendors.replies = [Says("I will purge.", call=("purge", {}), end=end), Says("Done.")]
    run = client.evaluate(program, model=model)
    with pytest.raises(ModelError, match="none was run"):
        run.text()
    assert (purged, cached_files(), run.usage.total_tokens) == ([], [], 45)


@pytest.mark.parametrize(
    ("event", "item", "end"),
    [
        ("added", CALL, "completed"),
        ("done", CALL | {"status": "incomplete"}, "completed"),
        ("done", CALL, "incomplete"),
    ],
)
def test_responses_may_give_no_reason_for_a_cut(client, vendors, program, purged, event, item, end):
    begun = {"type": f"response.output_item.{event}", "item": item}
    vendors.replies = [[begun, {"type": f"response.{end}", "response": {}}]]
    with pytest.raises(ModelError, match="none was run"):
        client.evaluate(program, model=MODELS["responses"]).text()
    assert purged == []


@under_each_protocol
def test_text_with_an_unknown_ending_is_no_answer(client, vendors, model):
    vendors.replies = [Says("Half", end="other")]
    with pytest.raises(ModelError, match=r"(?i)ended early, with 'other'"):
        client.evaluate("Go.", model=model).text()
    assert not cached_files()


@pytest.mark.parametrize("reason", ["eos", "eos_token", "end_turn", "STOP", "function_call"])
def test_another_name_for_a_proper_end_is_one(client, scripted, program, purged, reason):
    scripted({"calls": [("purge", {"older_than_days": 90})], "finish": reason}, "Done.")
    assert (client.evaluate(program).text(), purged) == ("Done.", [90])


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_typed_answer_that_was_cut_is_asked_for_again(scripted, reason):
    scripted({"text": "12", "finish": reason}, "1234")
    assert Agent("Count.", schema=int)() == 1234


def test_cut_text_is_replayed_but_is_asked_for_again_of_a_model(client, scripted):
    scripted({"text": "Once", "finish": "length"}, "Once upon a time.")
    assert client.evaluate("Tell.", cache_dir="lesson").text() == "Once"
    assert client.evaluate("Tell.", cache_dir="lesson", replay=True).text() == "Once"
    assert client.evaluate("Tell.", cache_dir="lesson").text() == "Once upon a time."


def test_cut_calls_spend_the_budget(scripted):
    model = scripted(lambda _: {"calls": [("purge", {})], "finish": "length"})
    batch = Agent("Go.", token_budget=30, max_parallel_requests=1).each(list("abcdef"))
    batch.wait()
    assert len(model.requests) == 2


@pytest.mark.parametrize("text", ["", "Half"])
def test_anthropics_refusal_keeps_its_explanation(client, vendors, text):
    details = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
    vendors.replies = [Says(text, end="filter", details=details)]
    run = client.evaluate("Go.", model=MODELS["anthropic"])
    run.wait()
    assert "It asks for malware." in (run.notices[0] if text else str(run.error))
