"""Makes a test case of a run that has ended, from the entries of its journal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from gptmagic.engine.case import Case, CaseCall, portable
from gptmagic.engine.journal import Entry
from gptmagic.engine.request import arguments_of, user_message
from gptmagic.errors import DeniedError, OptionError, ToolError
from gptmagic.language.reference import compact_json, json_fields
from gptmagic.models.messages import Request, split_attachments
from gptmagic.sdk.lifecycle import Lifecycle
from gptmagic.tools.base import CallKind


def whole_case(lineage: Sequence[Lifecycle], name: str) -> Case:
    """The case of the run `lineage[0]`, which is a fork of the others."""
    run = lineage[0]
    if run.error:
        raise OptionError(
            f"A run that failed cannot be a test case. Fork it, and save the fork. {run.error}"
        )
    answer = run.task.answer_as_data(run.outcome.text)
    if (case := conversation_so_far(lineage)) is None:
        raise OptionError(
            "This chat was opened from a saved state, which lacks the calls of its earlier turns. "
            "Hold the chat from its start, and save its last turn."
        )
    hide = partial(portable, secrets=run.context.secrets)
    calls = (replace(c, arguments=hide(c.arguments), result=hide(c.result)) for c in case.calls)
    return Case(hide(case.input), hide(case.turns), tuple(calls), hide(answer), name=hide(name))


def conversation_so_far(lineage: Sequence[Lifecycle]) -> Case | None:
    """The turns up to the end of the run `lineage[0]`, if they are all known. Nothing is masked."""
    run = lineage[0]
    root = run.context.entry
    earlier = run.context.earlier_turns if root.frame else None
    if not root.children or (root.frame and not earlier):
        return None
    messages = [earlier.input, *earlier.turns] if earlier else []
    calls = list(earlier.calls) if earlier else []
    parents = [parent.context.entry for parent in lineage[1:]]
    said = [str(root.input), *run.task.later_messages]
    for message, turn in zip(said, root.children, strict=True):
        messages.append(_as_edited(message, turn))
        calls += _without_repeats(list(_calls(turn, len(messages), parents)))
    return Case(messages[0], tuple(messages[1:]), tuple(calls))


def _calls(entry: Entry, turn: int, parents: Sequence[Entry]) -> Iterator[CaseCall]:
    """Only a call with effects keeps its result. A sub-agent is under test itself."""
    children, result = entry.children, entry.output

    def call(result: str | ToolError | None) -> CaseCall:
        return CaseCall(entry.name, arguments_of(str(entry.edited_input)), result, turn, entry.part)

    if entry.has_effects or (isinstance(result, DeniedError) and not children):
        if isinstance(result, str | ToolError):  # a plan need not wait for a call
            yield call(result)
        children = [child for child in children if child.kind is CallKind.FILTER]
    else:
        if entry.is_chosen:
            yield call(None)
        if entry.kind and entry.edit and entry.edit.output is not None:
            children = _replaced_steps(entry, parents) or children
    for child in children:
        yield from _calls(child, turn, parents)


def _replaced_steps(agent: Entry, parents: Sequence[Entry]) -> list[Entry]:
    """The user gave a sub-agent's answer. In a test, the sub-agent needs its earlier calls."""
    earlier = (found for root in parents for found in root.path_to(agent.place)[-1:])
    has_run = (entry for entry in earlier if not (entry.edit and entry.edit.output is not None))
    return next((entry.children for entry in has_run), [])


def _without_repeats(calls: list[CaseCall]) -> list[CaseCall]:
    """A context runs before each request. In a test, its last result serves all later requests."""
    positions = defaultdict[tuple[object, ...], list[int]](list)
    for position, call in enumerate(calls):
        if call.part:
            positions[call.part, call.name, compact_json(call.arguments)].append(position)
    repeats = set()
    for same in positions.values():
        while len(same) > 1 and calls[same[-1]].result == calls[same[-2]].result:
            repeats.add(same.pop())
    return [call for position, call in enumerate(calls) if position not in repeats]


def _as_edited(message: str, turn: Entry) -> str:
    """The user's `message`, with any change that a fork made to it within a request."""
    sent = user_message(str(turn.input))
    for step in turn.children:
        given, edited = step.input, step.edited_input
        if not (step.edit and isinstance(given, Request) and isinstance(edited, Request)):
            continue
        old, new = ([m for m in r.messages if m.role == "user"][-1:] for r in (given, edited))
        if old and new and old[0].text == sent.text != new[0].text:
            sent, attached = new[0], [] if json_fields(message) else split_attachments(message)[1]
            message = "\n".join([sent.text, *attached])
    return message
