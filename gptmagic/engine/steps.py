"""The one point that every step passes: there it is reused, paused, edited and recorded.

In a test, it is also where a call gets its result from the case.
"""

import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from gptmagic.engine import reuse
from gptmagic.engine.call_base import CallBase
from gptmagic.engine.edits import make_edit, plain_input
from gptmagic.engine.events import CallChat
from gptmagic.engine.journal import Entry, Past, StepOutput
from gptmagic.engine.state import Outcome
from gptmagic.errors import AbortError, ModelError, OptionError, Retry, ToolError
from gptmagic.models.endings import describe_ending, is_proper_end, why_unusable
from gptmagic.models.messages import Channel, Json, Reply, Request, Usage
from gptmagic.models.protocols.chat import canonical
from gptmagic.tools.base import CallKind, ChatFinished, Pause


async def tool_step(
    call: CallBase, input: str, perform: Callable[[str], Awaitable[Outcome]]
) -> Outcome:
    """The outcome of `call` on `input`. The journal, the user or a case may spare `perform`."""
    entry = call.entry
    entry.input = input
    earlier, past = reuse.recall(call, entry), call.follows
    try:
        output = await _intercept(call, entry, earlier)
        if output is None and call.stand_in:
            output = call.stand_in.result(call, entry)
            entry.is_from_case = output is not None
        if isinstance(output, ToolError):
            raise type(output)(*output.args)
        if output is None:
            outcome = await perform(cast(str, entry.edited_input))
        else:
            outcome = Outcome(cast(str, output))
    except ChatFinished as finish:
        _end_call(call, earlier, past, output=finish.value)
        raise
    except ToolError as error:
        is_fatal = not (call.may_fail or isinstance(error, Retry))
        _end_call(call, earlier, past, output=type(error)(*error.args), must_retry=is_fatal)
        raise
    except Exception as error:
        _end_call(call, earlier, past, error=str(error))
        raise
    _end_call(call, earlier, past, output=outcome.text)
    return outcome


async def request_step(call: CallBase, entry: Entry, request: Request) -> Reply:
    """The reply to `request`, which the model gives unless the journal or the user does."""
    _describe(call, entry, request)
    listener = _Listener(call, entry)
    try:
        given = cast(Reply | None, await _intercept(call, entry, reuse.recall(call, entry)))
        request = cast(Request, entry.edited_input)
        reply = listener.play(request, given) if given else await _send(call, request, listener)
    except Exception as error:
        _end(call, entry, error=str(error))
        raise
    problem = why_unusable(reply, request)
    _end(call, entry, output=None if problem else reply, error=problem)
    call.flush()
    call.usage += reply.usage
    listener.emit(reply.model, reply)
    for notice in reply.notices:
        call.report(notice, Channel.NOTICE)
    if problem:  # only now, so that the trace shows the reply and what it cost
        raise ModelError(problem)
    if not is_proper_end(reply.finish_reason):
        call.was_cut_short = True
        call.report(describe_ending(reply, request), Channel.NOTICE)
    return reply


def is_repeated(call: CallBase, entry: Entry, request: Request) -> bool:
    """Whether an earlier run made this `request` at the place of `entry`."""
    _describe(call, entry, request)
    earlier = reuse.recall(call, entry)
    return earlier is not None and reuse.is_same_step(call, entry, earlier)


def is_recorded(call: CallBase, request: Request) -> bool:
    return call.run_context.models.has_reply(request, _own_model(call))


def forget_replies(call: CallBase, number: int = 2) -> None:
    """Have the next run ask afresh for the call's last replies, since they were useless."""
    for entry in [child for child in call.entry.children if child.is_request][-number:]:
        call.journal.record(entry, must_retry=True)
        request = cast(Request, entry.edited_input)
        call.run_context.models.forget(request, _own_model(call))


async def _intercept(call: CallBase, entry: Entry, earlier: Entry | None) -> StepOutput | None:
    """The step's output if it need not be taken, with any edit of it left in `entry`."""
    has_effects = call.has_effects and not entry.is_request
    if has_effects:
        call.run_context.definitions.uses(call)  # before the call can change any of that
    same = earlier if earlier and reuse.is_same_step(call, entry, earlier) else None
    if same:
        entry.edit, entry.notes = same.edit, list(same.notes)
    answer = entry.edit.output if entry.edit else None
    has_result = same is not None and same.output is not None
    if entry.is_request:
        is_valid = (
            has_result and same and (not same.must_retry or same.place in call.journal.trusted)
        )
    elif answer is not None:
        is_valid = has_result
    elif has_effects:
        is_valid = not call.stand_in and await reuse.may_reuse(call, earlier)
    else:  # it always runs, for the sake of the steps within it
        call.journal.record(entry)
        if has_result:
            return None
        is_valid = False
    if same and is_valid:
        entry.reused, entry.input, entry.sent = True, same.input, same.sent
        entry.children += (child.as_reused() for child in same.children if _is_within(child))
        if entry.is_request:
            entry.definition = same.definition
        elif has_effects:
            reuse.take_effects(call, same)
        return same.output
    if entry.edit is None:
        await _pause(call, entry)
    return entry.edit.output if entry.edit else None


def _is_within(entry: Entry) -> bool:
    """A call's filters stand outside its step, and are steps of their own."""
    return entry.kind is not CallKind.FILTER


def _describe(call: CallBase, entry: Entry, request: Request) -> None:
    entry.input = request
    entry.definition = _own_model(call) or call.options.default_model or ""


def _own_model(call: CallBase) -> str:
    """The prompt's `Model:` line, unless a fork has given it another model."""
    is_set_aside = call.entry.identity in call.journal.on_default_model
    return "" if is_set_aside else call.tool.definition.model_name


async def _pause(call: CallBase, entry: Entry) -> None:
    """Show the step that is about to be taken, if the user wants that, and let them change it."""
    context = call.run_context
    is_break = not entry.is_request and call.name.casefold() in context.breaks
    is_step = entry.is_request or call.has_effects or (call.parent and not call.part)
    if call.journal is not context.journal or not (
        is_break or (is_step and context.asking.is_stepping)
    ):
        return
    shown = plain_input(entry.input)
    action = "Send this request" if entry.is_request else "Run this call"
    detail = shown if isinstance(shown, str) else json.dumps(shown, indent=2, ensure_ascii=False)
    pause = Pause(action, detail, "json", is_request=entry.is_request)
    with call.waiting_for_user():
        # One at a time, since Continue settles those that wait.
        async with context.asking.pausing:
            while is_break or context.asking.is_stepping:
                verdict = await call.confirm(pause)
                context.asking.is_stepping = not verdict.always
                if not verdict.accept:
                    raise AbortError("The run was stopped at a pause.")
                try:
                    if (verdict.input, verdict.output) != (None, None):
                        entry.edit = make_edit(entry, verdict.input, verdict.output)
                    return
                except OptionError as error:
                    pause, is_break = replace(pause, problem=str(error)), True


def _end_call(call: CallBase, earlier: Entry | None, past: Past, **ending: Any) -> None:
    """A call without effects always runs, and counts as reused if nothing in it is new."""
    entry = call.entry
    entry.output = ending.get("output")
    if call.has_effects:
        reuse.settle(call, past)
    elif earlier and isinstance(entry.output, str) and earlier.output == entry.output:
        is_same = reuse.is_same_step(call, entry, earlier)
        entry.reused = is_same and all(child.reused for child in entry.children)
    _end(call, entry, **ending)


def _end(call: CallBase, entry: Entry, **ending: object) -> None:
    call.journal.record(entry, under_way=False, ended=time.time(), **ending)


async def _send(call: CallBase, request: Request, listener: "_Listener") -> Reply:
    context, definition = call.run_context, call.tool.definition
    model, cache = _own_model(call), definition.cache is not False
    return await context.budget.complete(
        context.models, request, model, listener, cache, definition.instructions
    )


@dataclass
class _Listener:
    """Turns one request into events."""

    call: CallBase
    entry: Entry

    def announce(self, request: Json, body: str, model: str) -> None:
        # One search of the body spares a walk through the whole history in every round.
        secrets = self.call.secrets
        self.entry.sent = secrets.hide(request) if secrets.found_in(body) else request
        self.emit(model)

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        self.call.report(text, channel)

    def play(self, request: Request, reply: Reply) -> Reply:
        """Show a reply that no model is asked for, and that therefore costs nothing."""
        if self.entry.sent is None:
            self.entry.sent = self.call.secrets.hide(canonical(request))
        self.emit(reply.model)
        self.report(reply.reasoning, Channel.REASONING)
        self.report(reply.text)
        return replace(reply, usage=Usage(), cached=False)

    def emit(self, model: str, reply: Reply | None = None) -> None:
        entry = self.entry
        sent, is_edited = entry.sent or {}, entry.edit is not None
        call, request = self.call, cast(Request, entry.edited_input)
        call.run_context.emit(
            CallChat(
                call.id,
                model,
                sent,
                reply,
                entry.place,
                entry.reused,
                is_edited,
                _own_model(call),
                request.shots,
                request.vote,
            )
        )
