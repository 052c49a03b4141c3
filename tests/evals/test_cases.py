"""A run is saved as a case, and an agent is tested on the case while no tool runs."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from gptmagic import Agent, GPTScriptError, Retry, compare, load_run, tool
from gptmagic.evals.cases import answer_mismatch, call_mismatch, read_cases
from tests.support import serving, tool_results
from tests.tools import harbour_mcp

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


def error_of(run):
    run.wait()
    return str(run.error)


def records(file=FILE):
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay_refund(paid):
    def pay_refund(order: int, amount: float, note: str = "none") -> dict:
        """Pay a refund."""
        paid.append(order)
        if amount < 0:
            raise ValueError("The bank refuses.")
        return {"receipt": len(paid), "to": "Åse"}

    return pay_refund


@pytest.fixture
def clerk(pay_refund):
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


def test_a_chat_is_saved_with_its_earlier_turns(scripted, pay_refund, paid):
    def refunds_at(word):
        def reply(request):
            return {"calls": [refund()]} if request["messages"][-1]["content"] == word else "Sure?"

        return reply

    scripted(refunds_at("Yes"))
    chat = Agent("Chat: true\nTools: pay_refund\n\nHelp.", pay_refund)
    first = chat.start("Refund 7")
    first.next_chat("No").text()
    first.next_chat("Yes").next_chat("Thanks").fork(0, output="Bye.").save_case(FILE)
    assert (records()[0]["turns"], records()[0]["answer"]) == (
        ["Refund 7", "Yes", "Thanks"],
        "Bye.",
    )
    run, mismatch = trial(chat)
    assert mismatch is None
    assert "the case has no call" in error_of(run.next_chat("Yes"))
    scripted(refunds_at("Refund 7"))
    assert "in turn 1, but the case has pay_refund(order=7, amount=20) in turn 2" in trial(chat)[1]
    assert paid == [7]


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([[refund(order=8), refund()]], None),
        ([[refund(order=8)], [("payRefund", '{ "amount":20.0,\n"order": "7" }')]], None),
        ([[refund(note="none"), refund(order=8)]], None),
        ([[refund(note="None")]], 'note="None"), but the case has pay_refund(order=7, amount=20)'),
        ([[refund()]], "did not call pay_refund(order=8, amount=20). It called only pay_refund("),
        ([], "It made no call."),
        ([[refund()], [refund()]], "amount=20) once more than the case does"),
    ],
)
def test_calls_agree_if_the_tool_would_get_the_same(scripted, clerk, paid, calls, words):
    scripted(rounds([refund(), refund(order=8)]))
    clerk.start("Refund both").save_case(FILE)
    scripted(rounds(*calls))
    mismatch = trial(clerk)[1]
    assert words in mismatch if words else mismatch is None
    assert paid == [7, 8]


def test_equal_calls_failures_and_denials_come_back_in_their_order(
    scripted, client, pay_refund, paid
):
    calls = [refund()], [refund()], [refund(amount=-1)], [("exec", {"command": "touch made"})]
    model = scripted(rounds(*calls))
    agent = Agent("Tools: pay_refund, sys.exec\n\nHelp.", pay_refund)
    run = agent.start("Go")
    run.on("callConfirm", lambda event: client.confirm(event.id, accept=False))
    run.save_case(FILE)
    told = tool_results(model)
    assert [list(call)[-1] for call in records()[0]["calls"]] == [
        "result",
        "result",
        "error",
        "denied",
    ]
    model = scripted(rounds(*calls))
    run, mismatch = trial(agent.using(confirm=True))
    assert (mismatch, tool_results(model), len(paid)) == (None, told, 3)
    assert [str(call.state) for call in run.calls[-2:]] == ["failed", "denied"]
    assert not any(step.has_outer_effect for step in run.steps)


def test_no_kind_of_tool_runs_asks_or_gets_its_credential(scripted):
    operation = {"post": {"operationId": "ring", "responses": {"200": {"description": "Rung"}}}}
    with serving({}) as origin:
        api = {
            "openapi": "3.0.0",
            "info": {"title": "Bell", "version": "1"},
            "servers": [{"url": origin}],
        }
        Path("bell.json").write_text(json.dumps({**api, "paths": {"/ring": operation}}))
        server = json.dumps({"command": sys.executable, "args": [harbour_mcp.__file__]})
        Path("key.py").write_text(
            "open('key', 'w')\nprint('{\"env\": {\"K\": \"a-long-secret\"}}')"
        )
        agent = Agent(
            "Tools: stamp, sys.write, sys.python, ./bell.json, port\n\nGo.\n"
            "---\nName: stamp\nCredential: key\n\n#!python\nopen('stamp', 'w')\n"
            "---\nName: key\n\n#!python key.py\n"
            f"---\nName: port\n\n#!mcp\n{server}"
        )
        calls = [
            ("stamp", {}),
            ("write", {"filename": "note", "content": "Hi"}),
            ("python", {"code": "open('code', 'w').close()"}),
            ("ring", {}),
            ("chart", {}),
        ]
        model = scripted(rounds(calls))
        agent.using(confirm=False).start("Go").save_case(FILE)
    for name in ("key", "stamp", "note", "code"):
        Path(name).unlink()
    recorded, model = model.requests[-1], scripted(rounds(calls))
    assert trial(agent)[1] is None
    assert model.requests[-1] == recorded  # with the chart's image, and the web server's refusal
    assert sorted(path.name for path in Path().iterdir()) == ["bell.json", FILE, "key.py"]
    assert list(records()[0])[-1] == "attachments"


@pytest.mark.parametrize("is_agent", [False, True])
def test_a_sub_agent_is_tested_whatever_it_is_told(scripted, pay_refund, paid, is_agent):
    def model(task, amount):
        def reply(request):
            is_inner = "Pay it." in request["messages"][0]["content"]
            call = refund(amount=amount) if is_inner else ("cashier", {"input": task})
            return rounds([call])(request)

        return scripted(reply)

    inner = "Tools: pay_refund\n\nPay it."
    if is_agent:
        cashier = Agent(inner, pay_refund, name="cashier")
        agent = Agent("Tools: cashier\n\nHelp.", cashier)
    else:
        agent = Agent(f"Tools: cashier\n\nHelp.\n---\nName: cashier\n{inner}", pay_refund)
    model("Refund order 7", 20)
    agent.start("Refund 7").fork(1, output="It is paid.").save_case(FILE)
    model("Please pay back 7", 20)
    assert trial(agent)[1] is None
    asked = model("Please pay back 7", 200)
    run, mismatch = trial(agent)
    assert "amount=200" in mismatch == str(run.error)
    assert (len(asked.requests), paid) == (2, [7])


ROUTER = """Chat: true
Tools: billing, tech, look, sys.chat.finish

Route.
---
Name: billing

Bill.
---
Name: tech
Chat: true

Fix.
---
Name: look
Param: order: its number

#!sys.echo
Order ${order}"""


@pytest.mark.parametrize(
    ("right", "made", "words"),
    [
        (("billing", "Pay"), [("billing", "Please pay")], None),
        (("billing", "Pay"), [("tech", "Pay")], 'tech(input="Pay"), but the case has billing('),
        (("billing", "Pay"), [], "did not call billing("),
        (("look", {"order": "7"}), [("look", {"order": "8"})], 'the case has look(order="7")'),
        (("chatFinish", {"return": "Bye"}), [("chatFinish", {"return": "So long"})], None),
        (("chatFinish", {"return": "Bye"}), [], "did not call sys.chat.finish("),
    ],
)
def test_a_call_without_effects_is_expected_too(scripted, right, made, words):
    def routes(calls):
        reply = rounds(calls) if calls else rounds()
        scripted(lambda r: reply(r) if "Route." in r["messages"][0]["content"] else "Done.")

    routes([right])
    Agent(ROUTER).start("Hi").save_case(FILE)
    routes(made)
    mismatch = trial(Agent(ROUTER))[1]
    assert words in mismatch if words else mismatch is None


def test_a_hand_over_is_one_call_and_lets_no_function_of_its_name_run(scripted, paid):
    def tech(input: str) -> None:
        paid.append(input)

    reply = rounds([("tech", {"input": "Fix"})])
    scripted(lambda r: reply(r) if "Route." in r["messages"][0]["content"] else "Which one?")
    Agent(ROUTER).start("Hi").next_chat("This one").save_case(FILE)
    assert [(call["name"], call["runs"]) for call in records()[0]["calls"]] == [("tech", True)]
    assert trial(Agent(ROUTER))[1] is None
    assert "no result for it" in trial(Agent("Chat: true\nTools: tech\n\nRoute.", tech))[1]
    assert not paid


def test_the_calls_of_an_agent_that_is_a_filter_are_answered(scripted, pay_refund, paid):
    scripted(lambda r: rounds([refund()])(r) if "Pay." in r["messages"][0]["content"] else "Hi.")
    cashier = Agent("Tools: pay_refund\n\nPay.", pay_refund, name="cashier")
    agent = Agent("Output Filter: cashier\n\nHelp.", cashier)
    agent.start("Go").save_case(FILE)
    assert (trial(agent)[1], paid) == (None, [7])


def test_order_counts_in_a_list_but_not_in_a_set(scripted):
    def ship(stops: list[str], tags: set[str]) -> None:
        pass

    def ships(stops, tags):
        scripted(rounds([("ship", {"stops": list(stops), "tags": list(tags)})]))
        return Agent("Tools: ship\n\nHelp.", ship)

    ships("ab", "xy").start("Go").save_case(FILE)
    assert trial(ships("ab", "yx"))[1] is None
    assert 'stops=["b", "a"]' in trial(ships("ba", "xy"))[1]


def test_cases_are_refused_as_plain_rows(scripted, clerk, paid, command):
    scripted(rounds([refund()]))
    clerk.start("Refund 7").save_case(FILE)
    with pytest.raises(GPTScriptError, match="These rows are test cases"):
        compare(clerk, records(), expect="answer")
    Path("clerk.gpt").write_text("Help.")
    status, _, said = command(["--each", FILE, "clerk.gpt"])
    assert (status, "These rows are test cases" in said, paid) == (1, True, [7])


def test_a_prompts_credential_context_and_filter_have_no_effect(scripted, pay_refund):
    seen = []

    def stock() -> str:
        seen.append("context")
        return "Five in stock."

    def log(output: str) -> None:
        seen.append("filter")

    def shout(output: str) -> str:
        return output.upper()

    def key() -> str:
        seen.append("credential")
        return '{"env": {"K": "a-long-secret"}}'

    text = "Credential: key\nContext: stock\nOutput Filter: log, shout\nTools: pay_refund\n\nHelp."
    scripted(rounds([refund()]))
    Agent(text, key, stock, log, shout, pay_refund).start("Go").save_case(FILE)
    assert [call.get("part") for call in records()[0]["calls"]] == [
        "context",
        None,
        "filter",
        "filter",
    ]
    seen.clear()
    model = scripted(rounds([refund()], answer="Other words."))
    run, mismatch = trial(Agent(text, key, stock, log, shout, pay_refund))
    assert (mismatch, run.answer) == (None, "Other words.")
    assert [notice.partition(",")[0] for notice in run.notices] == ["The filter shout was not run"]
    assert "Five in stock." in model.requests[-1]["messages"][0]["content"]
    declared = tool(read_only=True)(shout)
    assert trial(Agent(text, key, stock, log, declared, pay_refund))[0].answer == "OTHER WORDS."
    added = Agent("Context: key\n\nHelp.", key)
    assert "The context key() is not in the case" in trial(added)[1]
    assert seen == []


def test_a_change_to_a_read_only_filter_fails_the_case(scripted, pay_refund):
    def clerk(rule):
        @tool(read_only=True)
        def add_rule(input: str) -> str:
            return f"{input} {rule}"

        return Agent("Input Filter: add_rule\nTools: pay_refund\n\nHelp.", add_rule, pay_refund)

    def reply(request):
        is_due = request["messages"][-1]["content"] == "Go. Pay."
        return rounds([refund()])(request) if is_due else "Done."

    scripted(reply)
    clerk("Pay.").start("Go.").save_case(FILE)
    assert trial(clerk("Pay."))[1] is None
    assert "The agent did not call pay_refund" in trial(clerk("Never pay."))[1]


def test_a_filter_that_refused_an_answer_refuses_it_again(scripted):
    def polite(output: str) -> None:
        if output == "No.":
            raise Retry("Be polite.")

    agent = Agent("Output Filter: polite\n\nHelp.", polite)
    scripted("No.", "Sorry.")
    agent.start("Go").save_case(FILE)
    scripted("No.", "So sorry.")
    assert trial(agent)[0].answer == "So sorry."


def test_secrets_and_the_workspace_are_not_in_the_file_and_still_match(scripted, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", secret := "tok-8c1f0a77e3")

    def sign_in(token: str) -> dict:
        return {token: "welcome"}

    def reply(request):
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        if not results:
            where = ("getenv", {"name": "GPTSCRIPT_WORKSPACE_DIR"})
            return {"calls": [where, ("signIn", {"token": secret})]}
        write = ("write", {"filename": f"{results[0]}/note", "content": "Hi"})
        return {"calls": [write]} if len(results) == 2 else f"Used {secret}."

    scripted(reply)
    agent = Agent("Tools: sys.getenv, sys.write, sign_in\n\nHelp.", sign_in)
    saved = [agent.using(confirm=False).start(f"Use {secret}").save_case(FILE) for _ in range(2)]
    assert [one.is_new for one in saved] == [True, False]
    assert secret not in Path(FILE).read_text("utf-8")
    assert trial(agent)[1] is None


@dataclass
class Verdict:
    amount: float
    reasons: set[str]


def test_a_typed_answer_is_compared_and_the_parameters_stay(scripted):
    agent = Agent("Param: order: its number\n\nJudge ${order}.", schema=Verdict)
    scripted('{"amount": 20, "reasons": ["late", "wet"]}')
    agent.start(order=7).save_case(FILE)
    assert records()[0]["turns"] == [{"order": 7}]
    model = scripted('{"reasons": ["wet", "late"], "amount": 20.0}')
    rows = read_cases(FILE)
    assert answer_mismatch(rows.items[0], agent.each(rows, order=9).runs[0]) is None
    assert model.requests[0]["messages"][-1]["content"] == '{"order":7}'
    scripted('{"amount": 2, "reasons": ["late"]}')
    assert trial(agent)[1].startswith(
        'The agent answered {"amount": 2.0, "reasons": ["late"]}, but the case has {"amount": 20.0'
    )


def test_a_message_that_a_fork_changed_is_the_one_that_is_saved(scripted, clerk):
    scripted(rounds())
    clerk.start("Refund 7").fork(0, input="Refund 8").save_case(FILE)
    assert records()[0]["turns"] == ["Refund 8"]


def test_a_row_a_plan_and_the_run_of_a_test_can_be_saved(scripted, client, clerk, pay_refund, paid):
    scripted(rounds([refund()]))
    clerk.each(["Refund 7"]).runs[0].save_case(FILE, name="row")
    assert not trial(clerk)[0].save_case(FILE).is_new
    client.plan("Refund 7", [pay_refund], code="const result = await pay_refund(7, 20);").save_case(
        FILE
    )
    rows = read_cases(FILE)
    assert list(rows.labels) == ["row", "line 2"]
    assert [
        call_mismatch(*pair) for pair in zip(rows.items, clerk.each(rows).runs, strict=True)
    ] == [None] * 2
    assert paid == [7, 7]


def test_a_plan_is_saved_with_its_sub_agent_and_without_its_planner(scripted, client):
    scripted("Ask.\n```js\nconst result = await helper('Hi');\n```", "Hello.")
    client.plan("Greet", [Agent("Help.", name="helper")], confirm=False).save_case(FILE)
    assert [(call["name"], call["runs"]) for call in records()[0]["calls"]] == [("helper", True)]


def test_stored_replies_pass_with_no_model(scripted, clerk):
    scripted(rounds([refund()]))
    clerk.start("Refund 7").save_case(FILE)
    compare(clerk, FILE, cache_dir="replies").require(1)
    model = scripted()
    compare(clerk, FILE, cache_dir="replies", replay=True).require(1)
    assert not model.requests


def test_a_fork_of_a_test_still_runs_no_tool(scripted, clerk, paid):
    scripted(rounds([refund()]))
    clerk.start("Refund 7").save_case(FILE)
    run = trial(clerk)[0]
    assert run.fork(0, sample=1).text() == "Done."
    assert "amount=5" in error_of(run.fork(1, input={"order": 7, "amount": 5}))
    assert paid == [7]


def test_runs_that_cannot_be_a_case_are_refused(scripted, client):
    scripted("Hi.", "Hi.", "Hi.", {"status": 400, "error": "No."})
    chat = client.evaluate("Chat: true\n\nHelp.", input="Hello", save_state="run.json")
    chat.text()
    runs = {
        "opened from a saved state": lambda: client.evaluate(
            "Chat: true\n\nHelp.", input="Again", chat_state=chat.chat_state
        ),
        "resume=FILE": lambda: load_run("run.json"),
        "For a batch, save one of its runs": lambda: Agent("Help.").each(["a"]),
        "A run that failed": lambda: client.evaluate("Fail."),
    }
    for words, start in runs.items():
        with pytest.raises(GPTScriptError, match=words):
            start().save_case(FILE)
    assert not Path(FILE).exists()


def test_compare_repeats_cases_and_chats_and_lets_a_scorer_judge_the_text(
    scripted, pay_refund, paid
):
    def reply(request):
        amount = 20 if "a tenth" in request["messages"][0]["content"] else 200
        return rounds([refund(amount=amount)], answer=f"Paid {amount}.")(request)

    scripted(reply)
    text = "Chat: true\nTools: pay_refund\n\nHelp."
    agents = {"old": Agent(text, pay_refund), "new": Agent(f"{text} Pay a tenth.", pay_refund)}
    agents["new"].start("Refund 7").next_chat("Again").save_case(FILE)

    def score(answer, expected, row, run):
        calls = [step.arguments for step in run.steps if step.kind == "tool"]
        return answer == expected and calls == [call["arguments"] for call in row["calls"]]

    report = compare(agents, FILE, score=score, repeat=2)
    assert (list(report.summary()["score"]), paid) == ([0, 1], [7, 7])
    rows = [{"turns": ["Refund 7", "Again"], "said": "Paid 20."}]
    assert list(compare(agents, rows, "said", repeat=2).summary()["score"]) == [0, 1]
