"""A comparison's report: scores with their intervals, a grid of rows, and confusion matrices."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from gptmagic.engine.events import CallChat
from gptmagic.evals.comparison import Experiment, Trial
from gptmagic.evals.equality import as_label
from gptmagic.evals.report import Difference, Report, Result
from gptmagic.evals.scoring import compared_part
from gptmagic.models.messages import Usage
from gptmagic.runtime.masking import masked
from gptmagic.runtime.values import fields_of, unwrap, without_addresses
from gptmagic.sdk.run import Run
from gptmagic.views.blocks import note
from gptmagic.views.calls import duration, spent
from gptmagic.views.controls import tag
from gptmagic.views.markup import element, escape
from gptmagic.views.repeatable import Scrubber
from gptmagic.views.thumbnails import without_repeats
from gptmagic.wording import count, dollars, one_line, visible

_STYLES = Path(__file__).with_name("report.css").read_text("utf-8")
# What a notebook saves of a report, however many runs it has.
_MOST_ROWS = 25
_MOST_CELLS = 60
_MOST_PAIRS = 3
_MOST_LABELS = 8
_OTHER, _FAILED = "(other)", "(failed)"

TraceOf = Callable[[Run], str]


def render(report: Report, trace_of: TraceOf, *, repeatable: bool) -> tuple[str, str]:
    """As HTML and as text. One that is `repeatable` has no times or costs."""
    if not report.runs:
        return element("p", escape(str(report.error)), "gm-callout gm-error"), str(report.error)
    pairs, problems = _pairs(report), report.problems
    if repeatable:
        problems = list(map(Scrubber(), problems))
    closing = _closing(report, repeatable)
    parts = [
        _scores(report.results, repeatable),
        note(closing),
        *map(_difference, pairs),
        note("The other pairs are in differences()." * (len(pairs) < len(report.pairs))),
        element("p", escape("\n".join(problems)), "gm-callout"),
        _Grid(report, trace_of).html(),
        _matrices(report),
    ]
    lines = [f"{result}: {', '.join(_totals(result, repeatable))}." for result in report.results]
    lines += [*(f"{pair.verdict} {pair.evidence}" for pair in pairs), *problems, closing]
    html = element("div", "\n".join(filter(None, parts)), "gm-report")
    return element("style", _STYLES) + html, visible("\n".join(lines))


def _scores(results: Sequence[Result], repeatable: bool) -> str:
    axis = element("div", "".join(element("span", mark) for mark in ("0", "0.5", "1")), "gm-axis")
    spending = ["Tokens"] if repeatable else ["Cost", "Time a run"]
    lines = [_line("th", ["", _two_lines("Score", "95% interval"), axis, "Errors", *spending])]
    for result in results:
        cells = [_two_lines(result.agent, result.model), "none", ""]
        if result.rows:
            mean, low, high = result.score
            span = tag("i", "", {"style": f"left:{low:.1%};width:{high - low:.1%}"})
            drawn = span + tag("b", "", {"style": f"left:{mean:.1%}"})
            cells[1] = _two_lines(f"{mean:.2f}", f"{low:.2f} to {high:.2f}")
            cells[2] = tag("div", drawn, {"class": "gm-interval", "aria-hidden": "true"})
        errors, tokens = result.failed + result.unscored, result.usage.total_tokens
        cells.append(element("span", f"{errors:,}", "gm-wrong" if errors else ""))
        if repeatable:
            cells.append(f"{tokens:,}")
        else:
            cells += [f"{_cost(result)} {element('small', count(tokens, 'token'))}", _time(result)]
        lines.append(_line("td", cells))
    return element("div", element("table", "".join(lines), "gm-scores"), "gm-wide")


def _two_lines(first: str, second: str) -> str:
    return f"{element('b', escape(first))} {element('small', escape(second))}"


def _line(kind: str, cells: Sequence[str]) -> str:
    return element("tr", "".join(tag(kind, cell, {}) for cell in cells))


def _cost(result: Result) -> str:
    return "unknown" if result.usage.cost is None else dollars(result.usage.cost)


def _time(result: Result) -> str:
    return duration(result.seconds / max(sum(trial.seconds > 0 for trial in result.trials), 1))


def _totals(result: Result, repeatable: bool) -> Iterator[str]:
    yield count(result.failed + result.unscored, "error")
    yield count(result.usage.total_tokens, "token")
    if not repeatable:
        yield f"cost {_cost(result)}"
        yield f"{_time(result)} a run"


def _closing(report: Report, repeatable: bool) -> str:
    experiment = report.experiment
    facts = [count(len(experiment.rows.items), "row")]
    if experiment.repeat > 1:
        facts.append(f"{experiment.repeat:,} repeats of each")
    if report.judgements:
        usage = spent(sum((run.usage for run in report.judgements), Usage()))
        facts.append(f"the judge took {', '.join(usage[:1] if repeatable else usage)}")
    replies = [e.reply for e in report.events() if isinstance(e, CallChat) and e.reply]
    if not repeatable and (cached := sum(reply.cached for reply in replies)):
        facts.append(f"{cached:,} of {len(replies):,} replies were cached, at no cost or time")
    return " · ".join(facts)


def _pairs(report: Report) -> Sequence[Difference]:
    """All pairs or, of many, those with the best variant."""
    if len(report.pairs) <= _MOST_PAIRS:
        return report.pairs
    best = max((result for result in report.results if result.rows), key=lambda r: r.score.mean)
    return [pair for pair in report.pairs if best in (pair.first, pair.second)]


def _difference(pair: Difference) -> str:
    words = f"{element('b', escape(pair.verdict))} {element('small', escape(pair.evidence))}"
    return element("p", words, "gm-verdict gm-clear" if pair.is_clear else "gm-verdict")


class _Grid:
    """Rows by variants. Each cell is a fold, whose trace opens below its row at full width."""

    def __init__(self, report: Report, trace_of: TraceOf) -> None:
        self._results, self._experiment = report.results, report.experiment
        self._trace_of = trace_of
        self._positions = {run: position for position, run in enumerate(report.runs)}
        self._cells: defaultdict[int, dict[Result, list[Trial]]] = defaultdict(dict)
        for result in self._results:
            for trial in result.trials:
                self._cells[trial.row].setdefault(result, []).append(trial)

    def html(self) -> str:
        results, ranks = self._results, {row: self._rank(row) for row in self._cells}
        most = max(min(_MOST_ROWS, _MOST_CELLS // len(results)), 1)
        rows = sorted(ranks, key=ranks.__getitem__)[:most]
        names = "".join(tag("p", self._heading(r), {"title": r.name}) for r in results)
        head = element("div", self._lead("Row", "", "Expected") + names, "gm-grid-head")
        attributes = {"class": "gm-grid", "style": f"--gm-columns:{len(results)}"}
        grid = tag("div", head + without_repeats("\n".join(map(self._row, rows))), attributes)
        split = sum(rank[0] < 0 for rank in ranks.values())
        order = f"The scores disagree on {count(split, 'row')}, shown first. " * (len(results) > 1)
        hidden = len(ranks) - len(rows)
        rest = f" {count(hidden, 'more row')}: see the report's to_frame() and runs." * bool(hidden)
        return element("div", grid, "gm-wide") + note(f"{order}A cell opens its run.{rest}")

    def _heading(self, result: Result) -> str:
        is_both = result.name not in (result.agent, result.model)
        return _two_lines(result.agent, result.model) if is_both else _two_lines(result.name, "")

    def _rank(self, row: int) -> tuple[float, ...]:
        """Rows that the variants disagree on, then those with errors, then the lowest scores."""
        cells = self._cells[row].values()
        means = [mean for mean in map(_mean, cells) if mean is not None]
        has_error = any(t.has_failed or t.score_error for cell in cells for t in cell)
        if not means:
            return 0, -has_error, math.inf
        return min(means) - max(means), -has_error, fmean(means)

    def _lead(self, label: str, input: str, expected: str) -> str:
        parts = element("small", escape(label)) + tag("span", escape(input), {"title": input})
        if self._experiment.expect is not None:
            parts += tag("em", escape(expected), {"title": expected})
        return element("div", parts, "gm-lead")

    def _row(self, row: int) -> str:
        experiment = self._experiment
        item = experiment.rows.items[row]
        fields = fields_of(item) or {"": item}
        input = " · ".join(_brief(v) for name, v in fields.items() if name != experiment.expect)
        label, expected = _brief(experiment.rows.labels[row]), _brief(experiment.expected[row])
        cells = (self._cell(n, self._cells[row][r]) for n, r in enumerate(self._results))
        lead = self._lead(label, one_line(input, 160), expected)
        return element("div", lead + "".join(cells), "gm-grid-row")

    def _cell(self, column: int, trials: Sequence[Trial]) -> str:
        worst = sorted(trials, key=lambda trial: -1 if trial.score is None else trial.score)
        mean, scores = _mean(trials), [trial.score for trial in trials]
        if mean is None:
            sign, css = "?", "gm-partly"
        elif mean in (0, 1):
            sign, css = ("✓", "gm-right") if mean else ("✗", "gm-wrong")
        else:
            is_count = set(scores) <= {0, 1}
            sign, css = (
                f"{scores.count(1)}/{len(scores)}" if is_count else f"{mean:.2f}",
                "gm-partly",
            )
        words = f"{element('b', sign)} {escape(_said(worst[0], self._experiment))}"
        line = tag("summary", words, {"class": css, "style": f"--gm-column:{column}"})
        others = (f"runs[{self._positions[trial.run]}]" for trial in worst[1:])
        body = self._trial(worst[0])
        if listed := one_line(", ".join(others), 200):
            body += note(f"This is its worst repeat. The others: {listed}.")
        return element("details", line + element("blockquote", body, "gm-body"), "gm-cell")

    def _trial(self, trial: Trial) -> str:
        score = "no score" if trial.score is None else f"score {trial.score:.2g}"
        facts = f"runs[{self._positions[trial.run]}] · {score}"
        html = element("p", f"{element('b', escape(trial.variant.name))} {element('small', facts)}")
        if trial.judge and not trial.judge.error:
            html += note(f"The judge: {one_line(_output(trial.judge), 400)}")
        if problem := trial.score_problem:
            html += element(
                "p", escape(f"The scorer failed: {one_line(problem, 400)}"), "gm-callout"
            )
        return html + self._trace_of(trial.run)


def _mean(trials: Sequence[Trial]) -> float | None:
    scores = [trial.score for trial in trials if trial.score is not None]
    return fmean(scores) if scores else None


def _part(trial: Trial, experiment: Experiment) -> object:
    return compared_part(trial.run.answer, str(experiment.expect), experiment.expected[trial.row])


def _said(trial: Trial, experiment: Experiment) -> str:
    if trial.run.error:
        return "failed" if trial.has_failed else "stopped"
    part = _part(trial, experiment)
    return one_line(_output(trial.run), 60) if part is trial.run.answer else _brief(part, 60)


def _output(run: Run) -> str:
    """Its answer as the trace has it, with secrets masked."""
    return run.finish.output if run.finish else ""


def _brief(value: object, width: int = 160) -> str:
    """An object's own text may hold its address, which would differ on each run."""
    return one_line(masked(without_addresses(str(unwrap(value)))), width)


def _matrices(report: Report) -> str:
    """A confusion matrix for each variant, if the rows have few labels and answers are such."""
    experiment = report.experiment
    labels = {as_label(value): _brief(value, 20) for value in experiment.expected}
    if not 1 < len(labels) <= min(_MOST_LABELS, len(experiment.expected) - 1):
        return ""

    def answered(trial: Trial) -> str:
        if trial.run.error:
            return _FAILED
        return label if (label := as_label(_part(trial, experiment))) in labels else _OTHER

    counts = {
        result: Counter(
            (as_label(experiment.expected[trial.row]), answered(trial))
            for trial in result.trials
            if trial.score is not None
        )
        for result in report.results
    }
    given = {answer for pairs in counts.values() for _, answer in pairs}
    if not given & labels.keys():
        return ""
    rows = dict(sorted(labels.items()))
    columns = rows | {name: name for name in (_OTHER, _FAILED) if name in given}
    tables = "".join(_matrix(r.name, pairs, rows, columns) for r, pairs in counts.items())
    return element("div", tables, "gm-matrices gm-wide")


def _matrix(
    name: str, pairs: Counter[tuple[str, str]], rows: Mapping[str, str], columns: Mapping[str, str]
) -> str:
    lines = [_line("th", ["", *map(escape, columns.values())])]
    for expected, label in rows.items():
        total = sum(pairs[expected, answer] for answer in columns) or 1
        cells = [tag("th", escape(label), {})]
        for answer in columns:
            number, css = pairs[expected, answer], "gm-right" if answer == expected else "gm-wrong"
            shade = {"class": css, "style": f"--gm-share:{8 + 32 * number // total}%"}
            cells.append(tag("td", f"{number:,}", shade) if number else "<td>·</td>")
        lines.append(element("tr", "".join(cells)))
    title = f"{element('b', escape(name))} <small>expected ↓ answered →</small>"
    return element("table", element("caption", title) + "".join(lines), "gm-matrix")
