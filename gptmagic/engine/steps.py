"""The one point that every step passes: there it is reused, paused, edited and recorded."""

import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import cast

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.edits import make_edit, plain_input
from gptmagic.engine.events import CallChat
from gptmagic.engine.journal import Entry, StepOutput
from gptmagic.engine.state import Outcome
from gptmagic.errors import AbortError, DeniedError, OptionError, Retry, ToolError
from gptmagic.models.messages import Channel, Json, Reply, Request, Usage
from gptmagic.models.protocols.chat import canonical
from gptmagic.tools.base import CallKind, ChatFinished, Pause
from gptmagic.tools.builtins.python import Python
from gptmagic.wording import one_line


async def tool_step(
    call: CallBase, input: str, perform: Callable[[str], Awaitable[Outcome]]
) -> Outcome:
    """The outcome of `call` on `input`, which `perform` gives unless the journal or user does."""
    entry = call.entry
    entry.input = input
    earlier = call.journal.match(entry)
    if isinstance(call.body, Python):
        earlier = _follow_code(call, earlier)
    try:
        output = await _intercept(call, entry, earlier, can_reuse=call.has_effects)
        if isinstance(output, ToolError):
            raise type(output)(*output.args)
        if output is None:
            outcome = await perform(cast(str, entry.edited_input))
        else:
            outcome = Outcome(cast(str, output))
    except ChatFinished as finish:
        _end_call(call, earlier, finish.value)
        raise
    except ToolError as error:
        is_fatal = not (call.may_fail or isinstance(error, Retry))
        _end(call, entry, output=type(error)(*error.args), must_retry=is_fatal)
        raise
    except Exception as error:
        _end(call, entry, error=str(error))
        raise
    finally:
        entry.names = call.namespace.after.get(call.id)
    _end_call(call, earlier, outcome.text)
    return outcome


async def request_step(call: CallBase, entry: Entry, request: Request) -> Reply:
    """The reply to `request`, which the model gives unless the journal or the user does."""
    entry.input = request
    entry.definition = _own_model(call) or call.options.default_model or ""
    earlier = call.journal.match(entry)
    listener = _Listener(call, entry)
    try:
        given = cast(Reply | None, await _intercept(call, entry, earlier, can_reuse=True))
        request = cast(Request, entry.edited_input)
        reply = listener.play(request, given) if given else await _send(call, request, listener)
    except Exception as error:
        _end(call, entry, error=str(error))
        raise
    _end(call, entry, output=reply, error=None)
    call.flush()
    call.usage += reply.usage
    listener.emit(reply.model, reply)
    for notice in reply.notices:
        call.report(notice, Channel.NOTICE)
    if reply.is_cut_short:
        call.was_cut_short = True
        cause = "Max Tokens" if request.max_tokens else "the model's own limit"
        call.report(f"The reply was cut short by {cause}.", Channel.NOTICE)
    return reply


def forget_replies(call: CallBase, number: int = 2) -> None:
    """Have the next run ask afresh for the call's last replies, since they were useless."""
    for entry in [child for child in call.entry.children if child.is_request][-number:]:
        call.journal.record(entry, must_retry=True)
        request = cast(Request, entry.edited_input)
        call.run_context.models.forget(request, _own_model(call))


async def _intercept(
    call: CallBase, entry: Entry, earlier: Entry | None, *, can_reuse: bool
) -> StepOutput | None:
    """The step's output if it need not be taken, with any edit of it left in `entry`."""
    if earlier:
        entry.edit, entry.notes = earlier.edit, list(earlier.notes)
    if not can_reuse:
        call.journal.record(entry)
    if earlier and earlier.output is not None:
        is_valid = not earlier.must_retry or entry.place in call.journal.trusted
        if is_valid and (can_reuse or (entry.edit and entry.edit.output is not None)):
            entry.reused, entry.input, entry.sent = True, earlier.input, earlier.sent
            entry.definition = earlier.definition
            entry.children += (c.as_reused() for c in earlier.children if _is_within(c))
            return earlier.output
        if not can_reuse:
            return None
    if entry.edit is None:
        if call.has_effects and not entry.is_request:
            _warn_of_repeat(call, entry)
        await _pause(call, entry)
    return entry.edit.output if entry.edit else None


def _follow_code(call: CallBase, earlier: Entry | None) -> Entry | None:
    """Reused code brings back its names. Once any code runs anew, so does all that follows it."""
    namespace = call.namespace
    if earlier and namespace.has_new_code:
        return replace(earlier, output=None)
    is_answered = earlier and earlier.edit and earlier.edit.output is not None
    if not (earlier and (is_answered or (earlier.output is not None and not earlier.must_retry))):
        namespace.has_new_code = True
    elif earlier.names or not (is_answered or isinstance(earlier.output, DeniedError)):
        namespace.reuse(call.id, earlier.names)
    return earlier


def _is_within(entry: Entry) -> bool:
    """A call's filters stand outside its step, and are steps of their own."""
    return entry.kind is not CallKind.FILTER


def _own_model(call: CallBase) -> str:
    """The prompt's `Model:` line, unless a fork has given it another model."""
    is_set_aside = call.entry.identity in call.journal.on_default_model
    return "" if is_set_aside else call.tool.definition.model_name


def _warn_of_repeat(call: CallBase, entry: Entry) -> None:
    earlier = call.journal.earlier.get(entry.place)
    if earlier is None or earlier.must_retry or earlier.error:
        return
    if earlier.under_way:
        reason = "was under way when the run stopped, and may have had its effect"
    elif earlier.held_secret:
        reason = "held a secret, so its result was not saved"
    elif earlier.definition != entry.definition and earlier.output is not None:
        reason = "has changed since it ran"
    elif earlier.output is None and earlier.children:
        reason = "started the step that was edited"
    else:
        return
    input = one_line(call.secrets.hide(str(entry.input)), 60)
    call.report(f"{call.name}({input}) {reason}. It runs again.", Channel.NOTICE)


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
    async with context.asking.pausing:  # one at a time, since Continue settles those that wait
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


def _end_call(call: CallBase, earlier: Entry | None, text: str) -> None:
    """A call without effects always runs, and counts as reused if nothing in it is new."""
    entry = call.entry
    if earlier and not call.has_effects and earlier.output == text:
        entry.reused = all(child.reused for child in entry.children)
    _end(call, entry, output=text)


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
        call, script_model = self.call, _own_model(self.call)
        call.run_context.emit(
            CallChat(
                call.id, model, sent, reply, entry.place, entry.reused, is_edited, script_model
            )
        )
