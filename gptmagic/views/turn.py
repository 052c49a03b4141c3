"""A run, or one turn of a chat, as the static HTML and plain text that a notebook saves."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from gptmagic.engine.events import RunState
from gptmagic.engine.trace import CallRecord, Exchange, Trace
from gptmagic.runtime.attachments import without_data
from gptmagic.sdk.answering import plan_text
from gptmagic.sdk.run import Run
from gptmagic.tools.base import CallKind
from gptmagic.views import calls, exchanges, forks, plans, probabilities
from gptmagic.views.blocks import callout, fold, note, text_block
from gptmagic.views.calls import Span
from gptmagic.views.markup import element, escape, markdown
from gptmagic.views.repeatable import make_repeatable
from gptmagic.views.terminal import ending, footer
from gptmagic.views.thumbnails import without_repeats
from gptmagic.wording import count, one_line, visible

REASONING = "reasoning"  # the key of that fold, as a call's id is the key of its row
_MOST_UNFOLDED_ROWS = 15
_FINISHED = "The chat has finished."


@dataclass(frozen=True)
class TurnView:
    """`opened` has the keys of the rows to leave open. `error` shows an error that no cell raises.

    A fork is shown beside its `parent`.
    """

    trace: Trace
    is_chat: bool = False
    quiet: bool = False
    opened: Collection[str] = ()
    error: str = ""
    parent: Trace | None = None
    shows_message: bool = True
    hidden_speaker: str = ""

    @classmethod
    def of(cls, run: Run, *, repeatable: bool = False, **settings: Any) -> Self:
        """The view of `run` as far as it has come. A `repeatable` view has no times or ids."""
        trace, parent = Trace(run.events()), Trace(run.parent.events()) if run.parent else None
        if repeatable:
            for each in filter(None, [trace, parent]):
                make_repeatable(each)
        return cls(trace, run.is_chat, parent=parent, **settings)

    def html(self) -> str:
        parts = [
            self.message(),
            self.plan(),
            "" if self.quiet else self._tree(),
            self.notices(),
            self.console(),
            self.speaker(),
            *map(remark, self.remarks),
            self._outcome(),
            callout(self.error and f"✗ {self.error}", "gm-error"),
            self.footer(),
            note(_FINISHED if self._ends_chat else ""),
        ]
        return element("div", without_repeats("\n".join(filter(None, parts))), "gm-turn")

    def text(self) -> str:
        trace, plan = self.trace, self.trace.plan
        message = f"You: {without_data(trace.input)}" if self._has_message else ""
        rows = (row for call in trace.walk() for row in _text_rows(call))
        steps = [*(() if self.quiet else rows), *(f"! {text}" for text in self._notices)]
        answer = f"{self._speaker}: {self.answer}" if self._speaker else self.answer
        parts = [
            message,
            plan_text(plan.plan, plan.code) if plan and not self.quiet else "",
            "\n".join(steps),
            "".join(plan.stdout).rstrip("\n") if plan else "",
            *self.remarks,
            answer.rstrip("\n"),
            self.error,
            f"Before the fork: {forks.answer(self.parent)}"
            if self.parent and not self.quiet
            else "",
            "" if self.quiet else footer(trace),
            _FINISHED if self._ends_chat else "",
        ]
        return visible("\n\n".join(filter(None, parts)))

    @property
    def remarks(self) -> list[str]:
        """What the models that speak to the user said before they called a tool."""
        if self.quiet:
            return []
        speakers = (call for call in self.trace.calls.values() if call.speaks)
        said = ("".join(e.text) for c in speakers for e in c.exchanges if e.reply and e.reply.calls)
        return [text.strip() for text in said if text.strip()]

    @property
    def answer(self) -> str:
        """The answer so far, unless it has turned out to be a remark."""
        trace = self.trace
        if trace.speaker and not (self.quiet or (trace.finish and trace.finish.error is None)):
            replies = [exchange.reply for exchange in trace.speaker.exchanges[-1:]]
            if any(reply and reply.calls for reply in replies):
                return ""
        return trace.answer

    def message(self) -> str:
        """What the user said."""
        if not self._has_message:
            return ""
        said = escape(without_data(self.trace.input)).replace("\n", "<br>")
        return element("blockquote", f"<b>You: </b>{said}", "gm-message")

    def plan(self) -> str:
        return plans.panel(self.trace.plan) if self.trace.plan and not self.quiet else ""

    def console(self) -> str:
        return plans.console(self.trace.plan) if self.trace.plan else ""

    def speaker(self) -> str:
        return element("p", element("b", escape(self._speaker)), "gm-speaker")

    def notices(self) -> str:
        return "".join(callout(f"! {text}") for text in self._notices)

    def footer(self) -> str:
        text = "" if self.quiet else escape(footer(self.trace))
        return element("p", element("small", text), "gm-footer")

    @property
    def _has_message(self) -> bool:
        return self.is_chat and bool(self.trace.input) and self.shows_message

    @property
    def _notices(self) -> list[str]:
        return [*sorted(set(self.trace.notices)), *self._edits]

    @property
    def _edits(self) -> list[str]:
        """No reader may take what the user wrote for the work of a model or a tool."""
        records = self.trace.calls.values()
        edited = sum(call.edited + sum(e.edited for e in call.exchanges) for call in records)
        return [f"This run has {count(edited, 'step')} that the user edited."] if edited else []

    @property
    def _speaker(self) -> str:
        trace = self.trace
        if not (self.is_chat and trace.answer):
            return ""
        waiting = trace.finish.speaker if trace.finish and not trace.finish.error else ""
        name = waiting or (trace.speaker.name if trace.speaker else "")
        return "" if name == self.hidden_speaker else one_line(name)

    @property
    def _ends_chat(self) -> bool:
        finish = self.trace.finish
        return self.is_chat and finish is not None and finish.state is RunState.FINISHED

    def _outcome(self) -> str:
        if self.parent and self.trace.finish and not self.quiet:
            return forks.comparison(self.parent, self.trace)
        return element("div", self._answer(), "gm-prose gm-answer")

    def _answer(self) -> str:
        """A model writes Markdown. JSON, and what a command prints, keep their layout."""
        answer = self.answer
        if _is_json(answer):
            return text_block(answer.strip(), "json")
        return text_block(answer) if is_printout(self.trace) else markdown(answer)

    def _reasoning(self) -> str:
        body = element("blockquote", "".join(reasoning(self.trace)), "gm-body")
        return body and fold("<b>Reasoning</b>", body, is_open=REASONING in self.opened)

    def _tree(self) -> str:
        trace = self.trace
        rows = self._rows(None, trace.roots, calls.span_of(trace)) + self._reasoning()
        run = trace.run_id and f' data-run="{escape(trace.run_id)}"'
        return rows and f'<div class="gm-trace"{run}>{rows}</div>'

    def _rows(
        self, parent: CallRecord | None, steps: Sequence[CallRecord | Exchange], span: Span | None
    ) -> str:
        siblings = [step for step in steps if isinstance(step, CallRecord)]
        rows = "\n".join(
            self._row(step, span)
            if isinstance(step, CallRecord)
            else self._request(cast(CallRecord, parent), step, span)
            for step in steps
        )
        if len(siblings) <= _MOST_UNFOLDED_ROWS:
            return rows
        summary = f"<b>{count(len(siblings), 'call')}</b> {_troubles(siblings)}"
        opened = {key.partition(".")[0] for key in self.opened}
        is_open = any(c.id in opened for sibling in siblings for c in sibling.walk())
        return fold(summary, element("div", rows, "gm-many"), is_open=is_open)

    def _row(self, call: CallRecord, span: Span | None) -> str:
        body = element("blockquote", "\n".join(calls.sections(call)), "gm-body")
        children = element("blockquote", self._rows(call, call.timeline, span), "gm-children")
        is_step = call.place and (call.depth or call.kind not in {CallKind.PROMPT, CallKind.PLAN})
        step = call.id if is_step and self.trace.run_id else ""
        line = fold(calls.summary(call, span), body, is_open=call.id in self.opened, step=step)
        return line + calls.preview(call) + children

    def _request(self, call: CallRecord, exchange: Exchange, span: Span | None) -> str:
        key, line = exchanges.key(call, exchange), exchanges.summary(call, exchange, span)
        body = element("blockquote", "\n".join(exchanges.sections(call, exchange)), "gm-body")
        step = key if call.place and self.trace.run_id else ""
        row = fold(line, body, is_open=key in self.opened, step=step)
        return row + probabilities.bars(exchange.reply)


def is_printout(trace: Trace) -> bool:
    """Whether the answer is what a command printed, or what a plan computed."""
    return bool(trace.roots) and trace.roots[0].kind in {CallKind.COMMAND, CallKind.PLAN}


def remark(text: str) -> str:
    return element("div", markdown(text), "gm-prose gm-answer gm-remark")


def reasoning(trace: Trace) -> list[str]:
    """The paragraphs that the models which speak to the user thought first."""
    thoughts = ("".join(e.reasoning) for c in trace.walk() if c.speaks for e in c.exchanges)
    paragraphs = (part.strip() for thought in thoughts for part in thought.split("\n\n"))
    return [element("p", escape(part), "gm-thought") for part in paragraphs if part]


def _troubles(siblings: Sequence[CallRecord]) -> str:
    numbers = Counter(call.state for call in siblings if not call.has_succeeded)
    return " ".join(
        element("span", f"{calls.SIGNS[state]} {number} {state}", f"gm-state gm-{state}")
        for state, number in numbers.items()
    )


def _text_rows(call: CallRecord) -> Iterator[str]:
    indent = "  " * call.depth
    facts = ", ".join([*calls.facts(call), *calls.marks(call)])
    row = f"{indent}{calls.SIGNS[call.state]} {calls.title(call)}({call.short_arguments}) [{facts}]"
    if call.depth:
        yield f"{row} → {ending(call)}"
    else:
        yield row if call.has_succeeded else f"{row} {call.state}"
    for exchange in call.exchanges:
        if exchange.edited:
            yield f"{indent}  Request {exchange.number} [edited] → {exchanges.gist(exchange)}"
        yield from (f"{indent}  {line}" for line in probabilities.lines(exchange.reply))


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
