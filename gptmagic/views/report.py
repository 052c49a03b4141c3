"""A comparison's report: scores with their intervals, and a grid of rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from gptmagic.engine.events import CallChat
from gptmagic.evals.findings import Findings, Measure, Trial, Variant
from gptmagic.evals.labelled import brief
from gptmagic.evals.report import Report
from gptmagic.evals.results import Difference, Result
from gptmagic.evals.scoring import compared_part
from gptmagic.sdk.run import Run
from gptmagic.views import confusion, doubt
from gptmagic.views.blocks import callout, note
from gptmagic.views.calls import duration
from gptmagic.views.controls import tag
from gptmagic.views.markup import element, escape
from gptmagic.views.repeatable import Scrubber
from gptmagic.views.thumbnails import without_repeats
from gptmagic.wording import count, dollars, one_line, visible

_STYLES = Path(__file__).with_name("report.css").read_text("utf-8")
# What a notebook saves of a report, however many runs it has.
_MOST_ROWS = 25
_MOST_CELLS = 60

TraceOf = Callable[[Run], str]


def render(report: Report, trace_of: TraceOf, *, repeatable: bool) -> tuple[str, str]:
    """The report as HTML and as text. With `repeatable`, times and costs are left out."""
    if not report.findings.trials:
        return callout(str(report.error), "gm-error"), str(report.error)
    pairs, problems = report.main_pairs, report.problems
    if repeatable:
        problems = list(map(Scrubber(), problems))
    closing = _closing(report, repeatable)
    agents = [variant for variant in report.findings.variants if not variant.is_reference]
    of_agents = [result for result in report.results if result.variant in agents]
    parts = [
        _scores(report.results, repeatable),
        note(closing),
        *map(_difference, pairs),
        note(report.other_pairs),
        callout("\n".join(problems)),
        _Grid(replace(report.findings, variants=agents), trace_of).html(),
        confusion.matrices(of_agents),
        doubt.tables(of_agents),
    ]
    lines = [f"{result}: {', '.join(_totals(result, repeatable))}." for result in report.results]
    lines += [*(f"{pair.verdict} {pair.evidence}" for pair in pairs), *problems, closing]
    html = element("div", "\n".join(filter(None, parts)), "gm-report")
    return element("style", _STYLES) + html, visible("\n".join(lines))


def scores(report: Report) -> str:
    """The table of scores alone, which holds no row and no error's words."""
    table = element("div", _scores(report.results, repeatable=True), "gm-report")
    return element("style", _STYLES) + table


def row_name(report: Report, run: Run) -> str:
    """Says which of the report's runs this is."""
    found = report.findings
    variant, trial = next((v, t) for v in found.variants for t in v.trials if t.open_run() is run)
    row = found.rows[trial.row]
    return f"Row {brief(row.label)} of {variant.name}: {one_line(row.input)}"


def _scores(results: Sequence[Result], repeatable: bool) -> str:
    marks = "".join(element("span", mark) for mark in ("0", "0.5", "1"))
    axis = tag("div", marks, {"class": "gm-axis", "hidden": "hidden"})  # until styles draw the bars
    spending = ["Tokens"] if repeatable else ["Cost to run", "Time a run"]
    lines = [_line("th", ["", _two_lines("Score", "95% interval"), axis, "Errors", *spending])]
    for result in results:
        variant, expense = result.variant, result.expense
        cells = [_two_lines(variant.agent + result.on_measure, variant.model), "none", ""]
        if result.rows:
            mean, low, high = result.score
            span = tag("i", "", {"style": f"left:{low:.1%};width:{high - low:.1%}"})
            drawn = span + tag("b", "", {"style": f"left:{mean:.1%}"})
            cells[1] = _two_lines(f"{mean:.2f}", f"{low:.2f} to {high:.2f}")
            cells[2] = tag("div", drawn, {"class": "gm-interval", "aria-hidden": "true"})
        errors = result.failed + result.unscored
        cells.append(element("span", f"{errors:,}", "gm-wrong" if errors else ""))
        if repeatable:
            cells.append(f"{expense.tokens:,}")
        else:
            tokens = element("small", count(expense.tokens, "token"))
            cells += [f"{_dollars(expense.cost)}<br>{tokens}", _time(result)]
        lines.append(_line("td", cells))
    return element("div", element("table", "".join(lines), "gm-scores"), "gm-wide")


def _two_lines(first: str, second: str) -> str:
    return element("b", escape(first)) + (second and f"<br>{element('small', escape(second))}")


def _line(kind: str, cells: Sequence[str]) -> str:
    return element("tr", "".join(tag(kind, cell, {}) for cell in cells))


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else dollars(amount)


def _time(result: Result) -> str:
    if (seconds := result.expense.seconds) is None:
        return "unknown"
    return duration(seconds / max(sum(bool(t.expense.seconds) for t in result.variant.trials), 1))


def _totals(result: Result, repeatable: bool) -> Iterator[str]:
    yield count(result.failed + result.unscored, "error")
    yield count(result.expense.tokens, "token")
    if not repeatable:
        yield f"cost {_dollars(result.expense.cost)}"
        yield f"{_time(result)} a run"


def _closing(report: Report, repeatable: bool) -> str:
    findings = report.findings
    facts = [count(len(findings.rows), "row")]
    if findings.repeat > 1:
        facts.append(f"{findings.repeat:,} repeats of each")
    if judging := findings.judging:
        cost = f", {dollars(judging.cost)}" if judging.cost and not repeatable else ""
        facts.append(f"the judge took {count(judging.tokens, 'token')}{cost}")
    replies = [e.reply for e in report.events() if isinstance(e, CallChat) and e.reply]
    if not repeatable and (cached := sum(reply.cached for reply in replies)):
        spent = "" if report.cost is None else f", so this run spent {dollars(report.cost)}"
        facts.append(f"{cached:,} of {len(replies):,} replies were cached{spent}")
    return " · ".join(facts)


def _difference(pair: Difference) -> str:
    words = _two_lines(pair.verdict, pair.evidence)
    return element("p", words, "gm-verdict gm-clear" if pair.is_clear else "gm-verdict")


class _Grid:
    """Rows by variants. Each cell is a fold, whose trace opens below its row at full width.

    That takes our styles. Without them it is a plain table, and a trace opens within its cell.
    """

    def __init__(self, findings: Findings, trace_of: TraceOf) -> None:
        self._findings, self._trace_of = findings, trace_of
        self._columns = list(dict.fromkeys(c for m in findings.measures for c in m.columns))
        self._positions = {trial: position for position, trial in enumerate(findings.trials)}
        self._cells: defaultdict[int, dict[Variant, list[Trial]]] = defaultdict(dict)
        for variant in findings.variants:
            for trial in variant.trials:
                self._cells[trial.row].setdefault(variant, []).append(trial)

    def html(self) -> str:
        variants, ranks = self._findings.variants, {row: self._rank(row) for row in self._cells}
        most = max(min(_MOST_ROWS, _MOST_CELLS // len(variants)), 1)
        rows = sorted(ranks, key=ranks.__getitem__)[:most]
        names = "".join(_box("th", _heading(v), "gm-variant") for v in variants)
        head = element("tr", self._lead("th", "Row", "", "Expected") + names, "gm-grid-head")
        attributes = {"class": "gm-grid", "style": f"--gm-columns:{len(variants)}"}
        grid = tag("table", head + without_repeats("\n".join(map(self._row, rows))), attributes)
        split = sum(rank[0] < 0 for rank in ranks.values())
        order = f"The scores disagree on {count(split, 'row')}, shown first. " * (len(variants) > 1)
        hidden = len(ranks) - len(rows)
        rest = f" {count(hidden, 'more row')}: see the report's to_frame() and runs." * bool(hidden)
        return element("div", grid, "gm-wide") + note(
            f"{order}Click an answer to open its run.{rest}"
        )

    def _rank(self, row: int) -> tuple[float, ...]:
        """Rows that the variants disagree on, then those with errors, then the lowest scores."""
        cells = self._cells[row].values()
        by_measure = ((_values(cell, m) for cell in cells) for m in self._findings.measures)
        means = list(filter(None, (list(map(fmean, filter(None, v))) for v in by_measure)))
        has_error = any(map(_has_error, (trial for cell in cells for trial in cell)))
        if not means:
            return 0, -has_error, math.inf
        return min(min(each) - max(each) for each in means), -has_error, fmean(map(fmean, means))

    def _lead(self, kind: str, label: str, input: str, expected: str) -> str:
        return (
            _box(kind, element("small", escape(label)), "gm-lead")
            + _box(kind, escape(input), "gm-input", input)
            + _box(kind, escape(expected), "gm-expected", expected) * bool(self._columns)
        )

    def _row(self, position: int) -> str:
        row, variants = self._findings.rows[position], self._findings.variants
        own = self._cells[position]
        cells = (self._cell(at, v, own[v]) if v in own else "" for at, v in enumerate(variants))
        expected = " · ".join(map(brief, row.expected.values()))
        lead = self._lead("td", brief(row.label), row.input, expected)
        return element("tr", lead + "".join(_box("td", cell) for cell in cells), "gm-grid-row")

    def _cell(self, column: int, variant: Variant, trials: Sequence[Trial]) -> str:
        expected = self._findings.rows[trials[0].row].expected
        measures = [m for m in self._findings.measures if m.applies_to(expected)]
        worst = sorted(trials, key=lambda t: sum(sum(_values([t], m) or [-1]) for m in measures))
        signs = [_sign(_values(trials, measure)) for measure in measures]
        css = {"✓": "gm-right", "✗": "gm-wrong"}.get("".join(set(signs)), "gm-partly")
        words = f"{element('b', ' '.join(signs))} {escape(self._said(worst[0]))}"
        line = tag("summary", words, {"class": css, "style": f"--gm-column:{column}"})
        others = (f"runs[{self._positions[trial]}]" for trial in worst[1:])
        body = self._trial(variant, worst[0], measures)
        if listed := one_line(", ".join(others), 200):
            body += note(f"This is the row's worst repeat. The other repeats are {listed}.")
        opened = tag("blockquote", body, {"class": "gm-body", "style": "min-width:26em"})
        return element("details", line + opened, "gm-cell")

    def _said(self, trial: Trial) -> str:
        if trial.error:
            return "failed" if trial.ending == "failed" else "stopped"
        said, expected = trial.said, self._findings.rows[trial.row].expected
        parts = [compared_part(said, column, expected.get(column)) for column in self._columns]
        if parts and not any(part is said for part in parts):
            return one_line(" · ".join(map(brief, parts)), 60)
        return brief(said, 60)

    def _trial(self, variant: Variant, trial: Trial, measures: Sequence[Measure]) -> str:
        facts, remarks = [f"runs[{self._positions[trial]}]"], []
        for measure in measures:
            score, name = trial.score(measure), measure.name if measures[1:] else "score"
            facts.append(f"no {name}" if score.value is None else f"{name} {score.value:.2g}")
            failure = score.error and f"The scorer failed: {one_line(score.error, 400)}"
            remarks.append(note(score.verdict and f"The judge: {score.verdict}"))
            remarks.append(callout(failure or score.mismatch))
        title = (
            f"{element('b', escape(variant.name))} {element('small', escape(' · '.join(facts)))}"
        )
        return "".join(
            [element("p", title), *dict.fromkeys(remarks), self._trace_of(trial.open_run())]
        )


def _box(kind: str, content: str, css: str = "", hint: str = "") -> str:
    """A cell of the grid, with the few styles that a plain table needs and a sanitizer keeps."""
    style = "text-align:left;vertical-align:top"
    if kind == "th":  # or an open trace would squeeze the other columns
        style += f";min-width:{2 if css == 'gm-lead' else 7}em"
    return tag(kind, content, {"class": css, "title": hint, "style": style})


def _heading(variant: Variant) -> str:
    is_both = variant.name not in (variant.agent, variant.model) and not variant.is_baseline
    return _two_lines(variant.agent, variant.model) if is_both else _two_lines(variant.name, "")


def _values(trials: Sequence[Trial], measure: Measure) -> list[float]:
    return [value for trial in trials if (value := trial.score(measure).value) is not None]


def _sign(scores: Sequence[float]) -> str:
    if not scores:
        return "?"
    if (mean := fmean(scores)) in (0, 1):
        return "✓" if mean else "✗"
    return f"{scores.count(1)}/{len(scores)}" if set(scores) <= {0, 1} else f"{mean:.2f}"


def _has_error(trial: Trial) -> bool:
    return trial.ending == "failed" or any(score.error for score in trial.scores.values())
