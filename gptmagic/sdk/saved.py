"""Plays a saved run, to be read without its program or a model."""

from dataclasses import replace

from gptmagic.engine.events import CallChat, CallFinish, CallProgress, CallStart, CallState
from gptmagic.engine.journal import Entry, Journal
from gptmagic.engine.journal_format import is_journal, read_journal
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import DeniedError, GPTScriptError, OptionError, ToolError
from gptmagic.models.messages import Channel, Reply, Usage
from gptmagic.models.protocols.chat import canonical
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Task
from gptmagic.tools.base import CallKind


def play(text: str, label: object = "") -> Run:
    """The run that was saved as `text`, once it has ended."""
    saved = read_journal(text)
    root = saved.earlier[saved.root.place]
    if not is_journal(text):
        raise OptionError(
            "The file is a plan's state, and has no steps to show. Continue the plan with --resume."
        )
    given = {"input": str(root.input), "resume": Journal(root, is_from_file=True)}
    run = Session().start(_Playback(), given, label)
    run.wait()
    return run


class _Playback(Task):
    """Tells the events of the entries that its journal already has."""

    async def run(self, run_context: RunContext) -> Outcome:
        root = run_context.entry
        for entry in root.children:
            _play(run_context, entry, None)
        if root.output is None:
            raise GPTScriptError(root.error or "The run was cut off before it ended.")
        return Outcome(str(root.output))

    def again(self) -> Task:
        raise OptionError(
            "A loaded run has no program, so it cannot be forked. Run its program with "
            "resume=FILE (--resume FILE), which repeats no step, and fork that run."
        )


def _play(context: RunContext, entry: Entry, parent_id: str | None) -> None:
    if entry.is_request and parent_id:
        _play_request(context, entry, parent_id)
    elif entry.kind:
        _play_call(context, entry, entry.kind, parent_id)
    else:
        for child in entry.children:
            _play(context, child, parent_id)


def _play_call(context: RunContext, entry: Entry, kind: CallKind, parent_id: str | None) -> None:
    call_id, input, output = context.new_call_id(), str(entry.edited_input), entry.output
    context.emit(
        CallStart(
            call_id, parent_id, entry.name, kind, input, place=entry.place, time=entry.started
        )
    )
    for start in (note["start"] for note in entry.notes[:1]):
        context.emit(CallProgress(call_id, str(start.get("plan")), Channel.PLAN))
        context.emit(CallProgress(call_id, str(start.get("code")), Channel.CODE))
    for child in entry.children:
        _play(context, child, call_id)
    error = str(output) if isinstance(output, ToolError) else entry.error
    if error is not None:
        state = CallState.DENIED if isinstance(output, DeniedError) else CallState.FAILED
    else:
        state = CallState.STOPPED if output is None else CallState.FINISHED
    text, edited = output if isinstance(output, str) else "", input if entry.edit else None
    ended = entry.ended or entry.started
    facts = entry.reused, edited, entry.share, entry.waited
    context.emit(CallFinish(call_id, state, text, error, Usage(), *facts, time=ended))


def _play_request(context: RunContext, entry: Entry, call_id: str) -> None:
    reply, request = entry.output, entry.edited_input
    assert not isinstance(request, str)
    model = reply.model if isinstance(reply, Reply) else entry.definition
    is_edited = entry.edit is not None
    asked = CallChat(call_id, model, canonical(request), None, entry.place, entry.reused, is_edited)
    asked = replace(asked, shots=request.shots, vote=request.vote)
    context.emit(replace(asked, time=entry.started))
    if isinstance(reply, Reply):
        context.emit(replace(asked, reply=reply, time=entry.ended or entry.started))
        context.budget.usage += reply.usage
