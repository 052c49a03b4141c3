"""A run as lines of text, written while it goes."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from gptmagic.engine.events import (
    CallChat,
    CallConfirm,
    CallFinish,
    CallProgress,
    CallStart,
    Event,
    Question,
    RunFinish,
)
from gptmagic.engine.trace import CallRecord, Trace
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Channel, Reply, Usage
from gptmagic.runtime.attachments import without_data
from gptmagic.runtime.progress import StatusLine
from gptmagic.sdk.answering import plan_text
from gptmagic.sdk.follower import Ask, Follower
from gptmagic.sdk.run import Run
from gptmagic.tools.base import CallKind, Review
from gptmagic.views import probabilities
from gptmagic.wording import count, dollars, one_line, visible

_MOST_PRINTED, _WIDEST_PRINTED = 20, 200


class TerminalView(Follower):
    """Writes the answer to `out`, and the notices and trace to `log`. `quiet` leaves out the trace.

    The answer is streamed only if it shares the trace's screen: what a model says before a tool
    call is not part of the result, and must stay out of a pipe.
    """

    def __init__(
        self, run: Run, ask: Ask, out: TextIO | None, log: TextIO, *, quiet: bool, stream: bool
    ) -> None:
        super().__init__(run, ask)
        self._out = out
        self._log = log
        self._quiet = quiet
        self._stream = stream
        self._said = ""
        self._has_shown_plan = False
        self._open_line: TextIO | None = None
        self._status = None if quiet else StatusLine(log)

    def follow(self) -> None:
        try:
            super().follow()
        finally:
            self._end_line()
        if self.run.error is None and self._said != self.trace.answer:
            self._write(self._out, self.trace.answer)
        self._line(footer(self.trace))

    def ask(self, question: Question) -> None:
        self._end_line()
        super().ask(question)

    def show(self, event: Event, call: CallRecord | None) -> None:
        if isinstance(event, RunFinish) and event.notice:
            self._notice(event.notice)
        if call is None:
            return
        indent = "  " * (call.depth - 1)
        match event:
            case CallStart() if call.depth or json_fields(call.input):
                kind = f"[{call.kind}]" + "  [sandbox]" * call.confined
                self._line(f"{indent}> {call.name}({call.short_arguments})  {kind}")
            case CallFinish() if call.depth and not (call.speaks and call.output == self._said):
                for line in _printed(call):
                    self._line(f"{indent}  | {line}")
                marks = "  [edited]" * call.edited + "  [reused]" * call.reused
                self._line(f"{indent}< {call.name}: {ending(call)}{marks}")
            case CallFinish() if not call.depth and call.has_succeeded:
                self._line("".join(call.stderr).rstrip())
            case CallChat(reply=None) if call.speaks:
                self._said = ""
            case CallProgress(channel=Channel.NOTICE):
                self._notice(event.text)
            case CallProgress(channel=Channel.STATUS) if self._status:
                self._write(self._open_line, "\n")
                self._status.show(event.text)
            case CallChat(reply=Reply() as reply):
                for line in probabilities.lines(reply):
                    self._line(f"{indent}  {line}")
            case CallConfirm(approval=Review()):
                self._has_shown_plan = True
            case CallProgress(channel=Channel.LINE) if not self._has_shown_plan:
                self._has_shown_plan = True
                self._line(f"{plan_text(call.plan, call.code)}\n")
            case CallProgress(channel=Channel.OUTPUT) if call is self.trace.plan:
                self._line(event.text.removesuffix("\n"))
            case CallProgress(channel=Channel.OUTPUT) if call.speaks and self._stream:
                self._said += event.text
                self._write(self._out, event.text)

    def _line(self, text: str) -> None:
        self._end_line()
        if text and not self._quiet:
            self._write(self._log, f"{text}\n")

    def _notice(self, text: str) -> None:
        self._end_line()
        self._write(self._log, f"! {text}\n")

    def _write(self, stream: TextIO | None, text: str) -> None:
        if stream and text:
            self._end_status()
            stream.write(visible(text) if self._stream or stream is self._log else text)
            stream.flush()
            self._open_line = None if text.endswith("\n") else stream

    def _end_line(self) -> None:
        self._end_status()
        self._write(self._open_line, "\n")

    def _end_status(self) -> None:
        if self._status:
            self._status.end()


def ending(call: CallRecord) -> str:
    """How a call ended, in a few words."""
    if call.has_succeeded:
        return one_line(without_data(call.output)) or "(no output)"
    return f"{call.state}. {one_line(call.error or '', 160)}".strip()


def _printed(call: CallRecord) -> list[str]:
    """The end of what a tool printed besides its result, such as a function's traceback."""
    pieces = [*call.stdout, *call.stderr] if call.kind is CallKind.FUNCTION else call.stderr
    return [line[:_WIDEST_PRINTED] for line in "".join(pieces).splitlines()[-_MOST_PRINTED:]]


def footer(trace: Trace) -> str:
    """The models that answered, the tokens and the cost. It is empty if no model was used."""
    replies = [e.reply for call in trace.calls.values() for e in call.exchanges if e.reply]
    return replies_footer(replies, trace.models)


def replies_footer(replies: Sequence[Reply], models: Iterable[str]) -> str:
    if not replies:
        return ""
    usage = sum((reply.usage for reply in replies), Usage())
    cached = sum(reply.cached for reply in replies)
    parts = [
        ", ".join(models),
        f"{usage.prompt_tokens:,} prompt + {usage.completion_tokens:,} completion "
        f"= {count(usage.total_tokens, 'token')}",
    ]
    if usage.cost:
        parts.append(dollars(usage.cost))
    if cached:
        parts.append("cached" if cached == len(replies) else f"{cached} of {len(replies)} cached")
    return " · ".join(parts)
