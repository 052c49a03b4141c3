"""A report in a file, and as the baseline of a later comparison."""

import json
from decimal import Decimal
from enum import Enum
from pathlib import Path

import pandas as pd
import pytest

from gptmagic import Agent, GPTScriptError, Report, compare, load_run
from gptmagic.views.runs import render
from tests.evals.test_compare import ROWS, SORT, asked, sorter
from tests.support import calling

GOOD, POOR = (Agent(SORT, model=model) for model in ("good", "poor"))
Team = Enum("Team", {"A": "alpha", "B": "beta"})


def test_a_saved_report_opens_whole_with_no_model(scripted):
    model = scripted(sorter)
    rows = pd.DataFrame(ROWS, pd.MultiIndex.from_product([["é", "b"], range(6)]))
    report = compare(Agent(SORT), rows, "team", models=["good", "poor", "broken"], repeat=2)
    report.save("report.jsonl")
    asked_before = len(model.requests)
    loaded = load_run("report.jsonl")
    assert isinstance(loaded, Report)
    assert (str(loaded), loaded.answers) == (str(report), report.answers)
    for frame in ("summary", "differences", "by_label", "confusion", "to_frame"):
        pd.testing.assert_frame_equal(getattr(loaded, frame)(), getattr(report, frame)())
    assert [run.steps for run in loaded.runs] == [run.steps for run in report.runs]
    assert render(loaded, repeatable=True)[1] == render(report, repeatable=True)[1]
    with pytest.raises(GPTScriptError, match="Pass it to compare as baseline"):
        loaded.retry()
    loaded.save("again.jsonl")
    assert str(load_run("again.jsonl")) == str(report)
    assert len(model.requests) == asked_before


@pytest.mark.parametrize(
    ("labels", "answers", "precision"),
    [
        ([Team.A, Team.A, Team.B], ["A", "B", "B"], [1, 0.5]),
        ([Decimal("1.50"), Decimal("1.50"), Decimal(2)], ["1.5", "2.0", "2"], [1, 0.5]),
        ([{"a", "b"}, {"a"}, {"a"}], ['["b", "a"]', '["b", "a", "a"]', '["a"]'], [1, 0.5]),
        ([{"a", "b"}, {"a"}], ['["b", "a"]', '["b"]'], [1, 0.5]),
    ],
)
def test_an_answer_counts_as_the_label_it_equals_also_once_saved(
    scripted, labels, answers, precision
):
    scripted(lambda request: answers[asked(request)["text"]])
    rows = [{"text": n, "y": y} for n, y in enumerate(labels)]
    report = compare(Agent(SORT), rows, "y")
    report.save("report.jsonl")
    loaded = load_run("report.jsonl")
    assert list(report.by_label().precision) == list(loaded.by_label().precision) == precision
    assert report.confusion().values.tolist() == loaded.confusion().values.tolist()
    later = compare(Agent(SORT), rows, "y", baseline="report.jsonl")
    assert list(later.by_label().precision) == precision * 2


def test_a_report_keeps_its_rows_as_they_were_run(scripted):
    scripted(lambda _: '["a"]')
    rows = [{"text": ["hello"], "tags": ["a"]}]
    report = compare(GOOD, rows, "tags")
    rows[0]["tags"].append("b")
    rows[0]["text"].append("again")
    assert list(report.to_frame().expected) == [["a"]]
    compare(GOOD, [{"text": ["hello"], "tags": ["a"]}], "tags", baseline=report).require(1)


def test_a_cached_reply_takes_a_later_price_and_a_baseline_spends_nothing(scripted):
    scripted(sorter)
    compare(GOOD, ROWS[:1], "team")
    earlier = compare(GOOD, ROWS[:2], "team", prices={"good": (1e6, 1e6)})
    summary = compare(GOOD, ROWS[:2], "team", baseline=earlier, prices={"good": (2e6, 0)}).summary()
    assert earlier.summary().spent[0] == 18
    assert summary[["cost", "spent"]].values.tolist() == [[44, 0], [36, 0]]
    assert summary.errors.dtype == int


def test_a_gap_pairs_with_a_missing_key_and_a_renamed_column_does_not_pair_by_order(scripted):
    scripted(sorter)
    rows = [{**row, "language": "en"} for row in ROWS]
    rows[0]["note"] = "first"
    baseline = compare(GOOD, rows, "team")
    assert compare(GOOD, pd.DataFrame(rows), "team", baseline=baseline).differences().n[0] == 12
    renamed = pd.DataFrame(rows[::-1]).rename(columns={"text": "body"})
    with pytest.raises(GPTScriptError, match="none of these rows"):
        compare(Agent("Sort it."), renamed, "team", baseline=baseline)


def test_the_file_holds_no_secret(scripted, monkeypatch):
    def peek():
        """Read the key."""
        return secret

    def reply(request):
        return calling(("peek", {})) if request["messages"][-1]["role"] == "user" else secret

    monkeypatch.setenv("SHOP_API_KEY", secret := "sk-shop-0123456789abcdef")
    scripted(reply)
    rows = pd.DataFrame([{"text": secret, "team": {secret: secret}}], [secret])
    compare(Agent(f"Tools: peek\n{SORT}", peek), rows, "team").save("report.jsonl")
    assert "0123456789" not in Path("report.jsonl").read_text()
    assert len(load_run("report.jsonl").runs[0].steps) == 3


def test_a_file_of_another_kind_is_neither_replaced_nor_misread(scripted):
    scripted(sorter)
    report, file = compare(GOOD, ROWS, "team"), Path("report.jsonl")
    Path("data.csv").write_text("a,b\n")
    with pytest.raises(GPTScriptError, match="holds something else"):
        report.save("data.csv")
    report.save(file)
    first, *rest = file.read_text().splitlines()
    reordered = json.dumps(dict(reversed(json.loads(first).items())))
    file.write_bytes("\r\n".join([reordered, *rest]).encode("utf-8-sig"))
    assert str(load_run(file)) == str(report)
    newer = json.dumps(json.loads(first) | {"version": 2})
    for lines, message in [([first, *rest[:-1]], "damaged"), ([newer, *rest], "Upgrade gptmagic")]:
        file.write_text("\n".join(lines))
        with pytest.raises(GPTScriptError, match=message):
            load_run(file)


@pytest.mark.parametrize("is_file", [False, True])
def test_a_baseline_is_paired_by_content_and_is_not_run(scripted, is_file):
    model = scripted(sorter)
    (baseline := compare(GOOD, ROWS, "team")).save("last.jsonl")
    rows = pd.DataFrame([*ROWS[::-1], {"text": "ticket 20", "team": "Billing"}]).assign(note="new")
    report = compare(POOR, rows, "team", baseline="last.jsonl" if is_file else baseline)
    assert len(model.requests) == 12 + 13
    assert report.summary()[["agent", "n"]].values.tolist() == [
        ["agent", 13],
        ["agent (baseline)", 12],
    ]
    assert report.differences().ahead[0] == [0, 2, 4, 6, 8, 10]
    assert "The baseline lacks 1 of these rows" in str(report)
    assert [run.answer for run in report.runs[13:15]] == [" TECH\n", "billing"]
    report.require(0.5)
    with pytest.raises(GPTScriptError, match="agent got worse on rows 0, 2, 4, 6, 8, 10"):
        report.require(no_worse=True)


def test_no_worse_passes_unless_the_paired_test_says_worse(scripted):
    scripted(sorter)
    better = compare(GOOD, ROWS, "team", baseline=compare(POOR, ROWS, "team"))
    assert "agent got better on rows 1, 3" in str(better)
    better.require(1, no_worse=True)
    # Only what a report ran itself is a baseline.
    unclear = compare(POOR, ROWS[:4], "team", baseline=better)
    assert list(unclear.summary().score) == [0.5, 1]
    unclear.require(no_worse=True)
    with pytest.raises(GPTScriptError, match="do not prove that it is no worse"):
        compare(Agent(SORT, model="broken"), ROWS, "team", baseline=better).require(no_worse=True)
    with pytest.raises(GPTScriptError, match="needs an earlier report"):
        compare(GOOD, ROWS, "team").require(no_worse=True)


def test_a_variant_is_held_against_its_namesake_in_the_baseline(scripted):
    scripted(sorter)
    agents = {"good": GOOD, "poor": POOR}
    report = compare(agents, ROWS, "team", baseline=compare(agents, ROWS, "team"))
    report.require(no_worse=True)
    assert list(report.differences().second) == ["poor", "good (baseline)", "poor (baseline)"]


def test_a_row_whose_label_has_changed_is_not_paired(scripted):
    scripted(sorter)
    rows = [{**ROWS[0], "team": "Tech"}, *ROWS[1:]]
    report = compare(GOOD, rows, "team", baseline=compare(GOOD, ROWS, "team"))
    assert report.differences().loc[0, ["n", "difference"]].tolist() == [11, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": [{"text": "other", "team": "Tech"}]}, "none of these rows"),
        ({"rows": [{"words": "ticket 0", "team": "Billing"}]}, "none of these rows"),
        ({"score": lambda answer: 1}, "came from another scorer"),
        ({"expect": "text"}, "was scored on the column 'team'"),
        ({"baseline": "gone.jsonl"}, "There is no file gone.jsonl"),
        ({"baseline": 0.9}, "baseline takes a Report"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused_before_any_request(scripted, changes, message):
    model = scripted(sorter)
    settings = {"rows": ROWS, "expect": "team", "baseline": compare(GOOD, ROWS, "team")}
    with pytest.raises(GPTScriptError, match=message):
        compare(POOR, **settings | changes)
    assert len(model.requests) == 12


def test_the_same_scorer_written_again_fits_its_baseline(scripted):
    scripted(lambda request: "yes" if "answer" in asked(request) else "billing")
    compare(GOOD, ROWS, score=lambda answer: len(answer) > 3).save("function.jsonl")
    compare(GOOD, ROWS, score=lambda answer: len(answer) > 3, baseline="function.jsonl").require(1)
    first, second = (Agent("Param: answer: it\n\nIs it good?") for _ in range(2))
    baseline = compare(GOOD, ROWS, score=first)
    compare(GOOD, ROWS, score=second, baseline=baseline).require(no_worse=True)
    with pytest.raises(GPTScriptError, match="another scorer"):
        compare(GOOD, ROWS, score=Agent("Param: answer: it\n\nIs it bad?"), baseline=baseline)


def test_a_comparison_that_was_cut_off_before_any_step_is_not_taken_for_a_plan():
    compare(Agent("#!sys.echo\nyes"), [{"q": "?", "e": "yes"}], expect="e", save_state="run.json")
    header, start, *_ = Path("run.json").read_text().splitlines()
    Path("cut.json").write_text(f"{header}\n{start}\n")
    assert load_run("cut.json").steps == []
