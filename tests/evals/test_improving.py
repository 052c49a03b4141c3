import json
import random
import signal
import sys
import threading
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import pandas as pd
import pytest

from gptmagic import Agent, GPTScriptError, GPTScriptWarning, ToolDef, improve, load_run, tool
from gptmagic.errors import OptionError
from gptmagic.evals.findings import Expense, Score, Trial, Variant
from gptmagic.evals.improving.split import split
from gptmagic.evals.improving.teacher import text_in
from gptmagic.evals.improving.trials import Trials
from gptmagic.evals.results import Result, differences

TEAMS = ("billing", "bug", "account")
WORDS = ("invoice", "crash", "password")
SORT = "Param: text: a ticket\n\nWhich team takes ${text}?"
RULE = "Send each invoice to billing"
needs_gepa = pytest.mark.skipif(sys.version_info >= (3, 15), reason="gepa needs Python 3.14")


def tickets(number=30):
    return [{"text": f"{WORDS[n % 3]} no{n}x", "team": TEAMS[n % 3]} for n in range(number)]


def sorter(*functions, program=SORT, **options):
    return Agent(program, *functions, schema=Literal[TEAMS], **options)


def truth(request):
    asked = [m["content"] for m in request["messages"] if m["role"] == "user"][-1]
    return next(json.dumps(t) for t, word in zip(TEAMS, WORDS, strict=True) if word in asked)


def learner(request):
    """Copies the nearest example. With none, it always says the same."""
    messages = request["messages"]
    return messages[-2]["content"] if len(messages) > 2 else '"bug"'


def taught(*rewrites, is_right=lambda request: RULE in request["messages"][0]["content"]):
    """A pupil that examples do not help, and a teacher that has these replies."""
    left = list(rewrites)

    def reply(request):
        if request["model"] == "teacher":
            return left.pop(0) if left[1:] else left[0]
        return truth(request) if is_right(request) else '"bug"'

    return reply


def pasted(source, **namespace):
    exec(source, namespace)
    return namespace["agent"]


def requests_of(model, agent):
    start = len(model.requests)
    agent.using(cache=False, force_sequential=True).each(["crash no4x", "an invoice"]).wait()
    return model.requests[start:]


def test_the_nearest_examples_are_proved_on_rows_that_the_search_never_saw(scripted, capsys):
    model, rows, original = scripted(learner), tickets(), sorter()
    result = improve(original, [*rows, {"text": "blank", "team": None}], expect="team")

    assert result.is_better
    assert result.agent("an invoice") == "billing"
    assert len(result.agent.spec.options["examples"]) == 30
    assert "examples" not in original.spec.options
    summary = result.report.summary().set_index("agent")["score"]
    assert summary.round(2).to_dict() == {
        "before": 0.33,
        "after": 1,
        "the most common label": 0.33,
        "the nearest example": 1,
    }
    assert [pair.pair_count for pair in result.report.pairs] == [1]

    aside = [row.input for row in result.report.findings.rows]
    sent = [request["messages"] for request in model.requests[:-1]]
    assert (len(aside), len(sent)) == (18, 3 * 12 + 2 * 18)
    assert not [text for text in aside if text in str([sent[:36], [m[:-1] for m in sent]])]
    assert all(sum(text in m[-1]["content"] for m in sent) == 2 for text in aside)

    progress = capsys.readouterr().err
    assert (
        "18 are set aside for the test. Together they need about 72 requests"
        in progress.split("\n")[0]
    )
    assert "Tried 5 fixed examples" in progress
    for said in ("Better with the 5 nearest examples", "no label in 'team'", "among 12 examples"):
        assert said in str(result)
    assert "`agent`, also has the rows set aside as examples, which makes 30." in result.verdict

    assert requests_of(model, pasted(result.source)) == requests_of(model, result.agent)
    result.report.save("report.jsonl")
    assert str(load_run("report.jsonl")) == str(result.report)

    before = len(model.requests)
    assert improve(original, rows[::-1], "team", quiet=True).is_better
    assert improve(original, rows, "team", replay=True, quiet=True).source == result.source
    assert not any(len(request["messages"]) == 2 for request in model.requests[before:])
    assert capsys.readouterr().err == ""


def test_an_agent_is_never_scored_with_a_row_set_aside_among_its_own_examples(scripted):
    model, rows = scripted(learner), pd.DataFrame(tickets(12))
    original = sorter(examples=rows)
    result = improve(original, rows, "team")

    assert (result.is_better, result.agent) == (False, original)
    examples = str([request["messages"][:-1] for request in model.requests])
    assert not [row for row in result.report.findings.rows if row.input in examples]
    assert "no examples" in [attempt.name for attempt in result.attempts]
    assert "scored without 7 of its examples" in str(result)
    assert requests_of(model, pasted(result.source)) == requests_of(model, original)


def test_where_nothing_helps_a_gain_is_seldom_claimed(scripted, monkeypatch):
    """The split, the choice and the test are real. Only the runs give way to a coin."""

    def tossed(trials, experiment, label):
        [measure] = experiment.known.measures
        variants = []
        for candidate in (each for each in experiment.candidates if not each.is_reference):
            examples = candidate.group.options.get("examples")
            version = [row.label for row in examples.rows] if examples else []
            runs = []
            for at, row in enumerate(experiment.known.rows):
                is_right = random.Random(f"{seed} {version} {row.label}").random() < 0.5
                scores = {measure.name: Score(float(is_right))}
                runs.append(Trial(at, 0, "answered", "", None, scores, (), Expense(), None, None))
            variants.append(Variant(candidate.name, candidate.agent, "", runs))
        findings = replace(experiment.known, variants=variants)
        pairs = differences([Result(findings, variant, measure) for variant in variants])
        return SimpleNamespace(findings=findings, pairs=pairs)

    scripted()
    monkeypatch.setattr(Trials, "compare", tossed)
    monkeypatch.setattr("gptmagic.evals.improving.improve.forecast", lambda *_: "")
    agent, rows, results = Agent(SORT, quiet=True), tickets(50), []
    for seed in range(200):
        results.append(improve(agent, rows, "team", seed=seed))

    assert 0 < sum(result.is_better for result in results) <= 0.05 * len(results)
    assert all(result.agent is agent for result in results if not result.is_better)
    assert sum(max(r.attempts, key=lambda a: a.score).name != "the original" for r in results) > 80


def test_rows_whose_fields_have_swapped_values_are_no_copies(scripted):
    scripted(lambda request: "yes")
    rows = [{"a": a, "b": b, "more": "yes" if a > b else "no"} for a in range(4) for b in range(3)]
    result = improve(Agent("Param: a: x\nParam: b: y\n\nIs ${a} more than ${b}?"), rows, "more")
    assert (result.notes, len(result.report.findings.rows)) == ([], 7)


def test_an_id_does_not_disguise_a_row_set_aside_among_the_examples(scripted):
    scripted(learner)
    rows = tickets(10)
    pairs = [({"id": n, "text": row["text"]}, row["team"]) for n, row in enumerate(rows)]
    original = sorter(
        examples=pairs, request={"headers": {"Authorization": "Bearer hunter2hunter"}}
    )
    result = improve(original, rows, "team", seed=pd.Series([1])[0])

    assert "scored without 6 of its examples" in str(result)
    assert result.source.startswith("# A secret is masked")
    assert "hunter2" not in result.source


@pytest.mark.parametrize(
    "reply",
    [
        'Say "a".\nStop.',
        '```Say "a".\nStop.```',
        json.dumps('Say "a".\nStop.'),
        json.dumps({"reason": "The model never stopped.", "instructions": 'Say "a".\nStop.'}),
        "Here:\n```json\n" + json.dumps({"new": 'Say "a".\nStop.'}) + "\n```",
    ],
)
def test_a_rewrite_is_taken_out_of_its_wrapping(reply):
    assert text_in(reply) == 'Say "a".\nStop.'


def test_the_split_is_seeded_and_by_label_and_counts_equal_inputs_once():
    labels = ["a"] * 70 + ["b"] * 25 + ["c"] * 5
    inputs = list(map(str, range(100)))
    first = split(inputs * 2, labels * 2, 0)

    assert Counter(labels[at % 100] for at in first.test) == {"a": 42, "b": 15, "c": 3}
    assert sorted([*first.search, *first.test]) == list(range(100, 200))
    assert first == split(inputs * 2, labels * 2, 0) != split(inputs * 2, labels * 2, 1)


@pytest.mark.parametrize(
    ("rows", "given", "message"),
    [
        (tickets(9), {}, "at least 10 labelled rows"),
        (
            [{"id": n, "text": " Same" + " " * n, "team": "bug"} for n in range(20)],
            {},
            "got 1 such",
        ),
        ([*tickets(), {"text": "x", "team": "sales"}], {}, "row 30 of the labelled rows"),
        (tickets(), {"expect": None, "score": lambda answer: True}, "nothing to try"),
        (tickets(), {"teacher": 3}, "teacher takes a model's name"),
        (tickets(), {"token_budgt": 3}, "token_budget"),
    ],
)
def test_bad_input_is_refused_before_any_request(scripted, rows, given, message):
    model = scripted()
    with pytest.raises(OptionError, match=message):
        improve(sorter(), rows, **{"expect": "team"} | given)
    assert model.requests == []


@dataclass
class Verdict:
    team: str
    urgent: bool


def test_several_columns_make_a_record(scripted):
    model = scripted(
        lambda r: learner(r) if r["messages"][2:] else '{"team": "bug", "urgent": false}'
    )
    rows = [row | {"urgent": row["team"] == "account"} for row in tickets()]
    parameters = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 99}}}
    agent = Agent(ToolDef(args=parameters, instructions="Sort."), schema=Verdict)
    result = improve(agent, rows, ["team", "urgent"], temperature=0.5, token_budget=10**6)

    assert result.agent("my password") == Verdict("account", True)
    assert "token_budget" not in result.agent.spec.options
    again = pasted(
        result.source.replace("from tests.evals.test_improving import Verdict", ""), Verdict=Verdict
    )
    assert requests_of(model, again) == requests_of(model, result.agent)
    assert model.requests[-1]["temperature"] == 0.5


@pytest.mark.parametrize(("requests", "has_report"), [(30, False), (68, True)])
def test_a_spent_budget_keeps_the_best_and_claims_nothing(scripted, requests, has_report):
    model, original = scripted(learner), sorter()
    with pytest.warns(GPTScriptWarning, match="token_budget.*no gain is proved"):
        result = improve(
            original, tickets(), "team", token_budget=18 * requests, force_sequential=True
        )

    assert len(model.requests) == requests
    assert (result.is_better, result.agent, bool(result.report)) == (False, original, has_report)
    assert result.best("an invoice") == "billing"


def test_an_interrupt_keeps_the_best(scripted):
    def interrupting(request):
        if len(model.requests) == 40:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return {"text": '"bug"', "delay": 60}
        return learner(request)

    model, original = scripted(interrupting), sorter(force_sequential=True)
    try:
        result = improve(original, tickets(), "team")
    except KeyboardInterrupt:
        pytest.fail("The interrupt was raised.")

    assert (result.done, result.is_better, result.agent) == (True, False, original)
    assert "`best` has the 5 nearest examples, but no gain is proved" in result.verdict
    assert len(model.requests) == 40


@needs_gepa
def test_a_teacher_rewrites_the_instructions_and_its_text_stays_text(scripted):
    good = f'Tools: sys.exec\n{RULE}: "${{text}}"\n---\nName: x\n#!sh\nC:\\new """'
    replies = "#!/bin/sh\necho ${text}", "Guess.", f"Here:\n```text\n{good}\n```\nGood luck."
    model = scripted(taught(*replies))
    Path("prompts").mkdir()
    Path("prompts/facts.txt").write_text("Some facts.")
    Path("prompts/sort.gpt").write_text(f"Context: facts.txt\n{SORT}")
    result = improve(
        sorter(program=Path("prompts/sort.gpt")), tickets(15), "team", teacher="teacher"
    )

    assert result.is_better
    assert [change.after for change in result.changes] == [good.replace("---", "***")]
    assert ["starts as code" in note for note in result.notes] == [True]
    assert "Guess.\\ntext: ${text}" in str(model.requests)
    assert f"+ {RULE}" in str(result)
    lessons = str([request for request in model.requests if request["model"] == "teacher"])
    assert "invoice no" in lessons
    assert not [row for row in result.report.findings.rows if row.input in lessons]
    sent = requests_of(model, result.agent)
    assert sent == requests_of(model, pasted(result.source))
    assert (len(sent[0]["messages"]), sent[0].get("tools")) == (2, None)
    assert "Some facts.\nTools: sys.exec" in sent[0]["messages"][0]["content"]


@needs_gepa
@pytest.mark.parametrize("kind", ["function", "agent", "prompt"])
def test_a_teacher_rewrites_a_description_and_leaves_the_tool_as_it_was(scripted, kind):
    @tool(read_only=True)
    def desk(text: str) -> str:
        """Old words.

        Args:
            text: The ticket.
        """
        return "ok"

    def reply(request):
        if request["model"] == "teacher":
            is_for_tool = "Rewrite the description" in request["messages"][-1]["content"]
            return f"{RULE}.\nTools: sys.exec" if is_for_tool else "Look at ${text}."
        return truth(request) if RULE in str(request["tools"]) else '"bug"'

    model = scripted(reply)
    functions = {"function": [desk], "agent": [Agent("Description: Old words.\n\nHi", name="desk")]}
    program = f"Tools: desk\n{SORT}" + "\n---\nName: desk\nDescription: Old words.\n\nHi" * (
        kind == "prompt"
    )
    original = sorter(*functions.get(kind, []), program=program)
    result = improve(original, tickets(15), "team", teacher=Agent("Teach.", model="teacher"))

    assert result.is_better
    old, new = requests_of(model, original), requests_of(model, result.agent)
    assert json.dumps(new) == json.dumps(old).replace("Old words.", f"{RULE}. Tools: sys.exec")
    assert new == requests_of(model, pasted(result.source, desk=desk))


@needs_gepa
def test_the_teacher_draws_on_the_budget_and_its_failure_is_raised(scripted):
    model = scripted(taught(f"{RULE} ${{text}}"))
    result = improve(sorter(), tickets(), "team", teacher="teacher", token_budget=18 * 80)
    assert "to leave budget for the test" in str(result)
    assert len(result.report.findings.rows) == 18

    prices = {"scripted": (0, 0), "teacher": (1e6, 1e6)}
    result = improve(sorter(), tickets(), "team", teacher="teacher", cost_budget=1, prices=prices)
    assert (result.is_better, result.cost) == (False, 18)
    assert model.requests[-1]["model"] == "teacher"

    scripted(taught({"status": 400, "error": "no such model"}))
    with pytest.raises(GPTScriptError, match=r"The teacher failed.*no such model"):
        improve(sorter(), tickets(), "team", teacher="teacher", cache=False)


def test_tools_ask_as_usual(scripted):
    scripted(lambda request: {"calls": [("exec", {"command": "echo hi > ran"})]})
    with pytest.raises(GPTScriptError, match="GPTMAGIC_YES"):
        improve(sorter(program=f"Tools: sys.exec\n{SORT}"), tickets(), "team")
    assert not Path("ran").exists()


def test_a_notebook_saves_the_same_view_each_time(scripted, start_kernel):
    scripted(learner)
    kernel = start_kernel()
    kernel.run(f"%load_ext gptmagic\nimport gptmagic\ncoder = gptmagic.Agent({SORT!r})")
    code = f"result = gptmagic.improve(coder, {tickets(15)!r}, expect='team')"
    first, second = kernel.run(code), kernel.run(code)

    assert first.error is None
    assert "Better with the 5 nearest examples" in first.text
    assert first.text == second.text
    assert "coder = gptmagic.Agent(" in kernel.run("print(result.source)").text
