import json
import subprocess
import sys

import pytest
from opentelemetry import trace

from gptmagic import Agent
from tests.support import calling

CHAT = ("chat scripted", [])
SECRET = "tok-4f9a8b7c6d5e"


def own_span(name):
    return trace.get_tracer("user").start_as_current_span(name)


def tree(spans, parent=None):
    below = [s for s in spans if (s.parent and s.parent.span_id) == parent]
    below.sort(key=lambda span: span.start_time)
    return [(span.name, tree(spans, span.context.span_id)) for span in below]


def named(spans, name):
    return next(span for span in spans if span.name == name)


def lookup(customer: str) -> str:
    with own_span("query"):
        if customer == "nobody":
            raise LookupError("no such customer")
        return f"{customer} has the key {SECRET}"


def test_a_run_with_sub_agents_nests_below_the_current_span(scripted, spans):
    scripted(
        *(calling(("helper", {})), calling(("lookup", {"customer": "c1"})), "Helped."),
        *(calling(("critic", {})), "Fine.", calling(("polish", {})), "Polished.", "Done."),
    )
    critic, editor = Agent("Name: critic\nJudge."), Agent("Name: editor\nEdit.")

    def polish():
        return editor()

    text = "Name: desk\nTools: helper, critic, polish\nGo.\n---\nName: helper\nTools: lookup\nHelp."
    with own_span("request"):
        Agent(text, lookup, critic, polish, otel=True)()
    desk = [
        CHAT,
        ("invoke_agent helper", [CHAT, ("execute_tool lookup", [("query", [])]), CHAT]),
        CHAT,
        ("execute_tool critic", [("invoke_agent critic", [CHAT])]),
        CHAT,
        ("execute_tool polish", [("invoke_agent editor", [CHAT])]),
        CHAT,
    ]
    assert tree(spans()) == [("request", [("invoke_agent desk", desk)])]


def test_a_request_tells_its_model_and_the_tokens_that_were_spent(client, scripted, spans):
    model = scripted("Hi.")
    for _ in range(2):
        text = "Temperature: 0.5\nMax Tokens: 9\nGo."
        client.evaluate(text, otel=True, prices={"scripted": (1e6, 0)}).text()
    asked, cached = (span for span in spans() if span.kind is trace.SpanKind.CLIENT)
    common = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.response.model": "scripted",
        "gen_ai.response.finish_reasons": ("stop",),
        "server.address": "127.0.0.1",
        "server.port": int(model.base_url.split(":")[2].removesuffix("/v1")),
    }
    tokens = {"gen_ai.usage.input_tokens": 11, "gen_ai.usage.output_tokens": 7}
    assert dict(asked.attributes) == {**common, **tokens, "gptmagic.cost": 11}
    assert dict(cached.attributes) == {**common, "gptmagic.cached": True}


@pytest.mark.parametrize("with_content", [False, True])
def test_text_is_left_out_unless_asked_for_and_is_masked(scripted, spans, with_content):
    calls = calling(("lookup", {"customer": "c-42"}), ("lookup", {"customer": "nobody"}))
    scripted(calls, f"It is {SECRET}, dear.")
    options = {"otel_content": with_content, "env": {"SHOP_TOKEN": SECRET}}
    Agent("Tools: lookup\nBe brief.", lookup, otel=True, **options)("my words")
    ours = [span for span in spans() if span.name != "query"]
    sent = "".join(span.to_json() for span in ours)
    texts = ["my words", "Be brief.", "c-42", "has the key", "no such customer", "dear"]
    assert [text for text in texts if text in sent] == (texts if with_content else [])
    assert SECRET not in sent
    if with_content:
        messages = json.loads(ours[-2].attributes["gen_ai.input.messages"])
        assert [(m["role"], m["parts"][0]["type"]) for m in messages] == [
            *(("system", "text"), ("user", "text"), ("assistant", "tool_call")),
            *[("tool", "tool_call_response")] * 2,
        ]


def test_failures_are_marked_where_they_happen(client, scripted, spans):
    scripted(calling(("lookup", {"customer": "nobody"})), {"status": 400, "error": "refused"})
    Agent("Tools: lookup\nGo.", lookup, otel=True).start().wait()
    client.evaluate("Tools: absent\nGo.", otel=True).wait()
    ours = [span for span in spans() if span.name != "query"]
    assert [(s.name, s.status.is_ok, s.attributes.get("error.type")) for s in ours] == [
        ("chat scripted", True, None),
        ("execute_tool lookup", False, "failed"),
        ("chat scripted", False, "failed"),
        ("invoke_agent main", False, "failed"),
        ("invoke_agent", False, "failed"),
    ]


def test_a_stopped_run_ends_all_its_spans(client, scripted, spans):
    scripted({"text": "Late.", "delay": 5})
    run = client.evaluate("Go.", otel=True)
    next(event for event in run if event.type == "callChat")
    run.abort()
    assert tree(spans()) == [("invoke_agent main", [CHAT])]
    assert named(spans(), "chat scripted").attributes["error.type"] == "stopped"


def test_the_rows_of_a_batch_are_runs_below_it(scripted, spans):
    scripted(lambda _: "Yes.")
    Agent("Sort.", name="sort", otel=True).each(["a", "b"]).wait()
    assert tree(spans()) == [("invoke_workflow each", [("invoke_agent sort", [CHAT])] * 2)]


def test_config_turns_it_on_for_cells_and_plans(cell, spans):
    cell("def double(n: int): return 2 * n")
    plan = "%%agentscript --code --tools double\nconst result = double(2);"
    cell(plan)
    assert spans() == ()
    cell("%config GPTMagic.otel = True")
    cell(plan)
    assert tree(spans()) == [("invoke_agent plan", [("execute_tool double", [])])]


def test_a_missing_tracer_provider_is_pointed_out():
    run = Agent("#!sys.echo\nhi", otel=True).start()
    assert run.answer == "hi"
    assert "no tracer provider is set" in run.notices[0]


def test_nothing_is_imported_while_it_is_off():
    code = (
        "import gptmagic, sys; gptmagic.GPTScript().evaluate('#!sys.echo').text(); "
        "sys.exit('opentelemetry' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
