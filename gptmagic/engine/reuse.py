"""The one rule by which forks, resumed runs and retries take a step from an earlier run.

A step is reused if it is unchanged, and what it follows is as it was. A step follows those that
ended before it began, in its own prompt or plan and in its callers.
"""

import zlib
from dataclasses import replace
from typing import cast

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.definitions import CONFINED
from gptmagic.engine.journal import THIS_RUN, UNKNOWN_PAST, Entry, Past, same_input
from gptmagic.engine.workspace import Changes
from gptmagic.errors import DeniedError, ToolError
from gptmagic.models.messages import Channel, Request
from gptmagic.tools.base import CallKind, Repeat
from gptmagic.tools.builtins.python import row_parameters
from gptmagic.wording import one_line

_MODEL = "the model"  # among what a function uses, if an agent that it calls has none of its own


def recall(call: CallBase, entry: Entry) -> Entry | None:
    """The entry of an earlier run at the same place, in the terms of this run's workspace."""
    earlier, workspace = call.journal.earlier.get(entry.place), call.run_context.workspace
    if earlier is None:
        return None
    output = earlier.output
    if isinstance(output, ToolError):
        output = type(output)(*workspace.relocate(output.args))
    elif workspace.has_moved or not earlier.is_request:
        output = workspace.relocate(output)
    if not workspace.has_moved:
        return earlier
    input, edit = workspace.relocate((earlier.input, earlier.edit))
    return replace(earlier, input=input, output=output, edit=edit)


def is_same_step(call: CallBase, entry: Entry, earlier: Entry) -> bool:
    """Whether `earlier` had the same definition and input, so that any edit of it still holds."""
    if earlier.held_secret:
        return False
    is_trusted = entry.place in call.journal.trusted
    if is_trusted and (earlier.edit or (entry.is_request and call.follows.generation < THIS_RUN)):
        return True
    if not same_input(earlier.input, entry.input):
        return False
    if isinstance(entry.input, Request):
        return is_trusted or earlier.definition == entry.definition
    return not _what_changed(call, earlier)


async def may_reuse(call: CallBase, earlier: Entry | None) -> bool:
    """Whether a tool with effects keeps its earlier result. If it runs again, the run says why."""
    if earlier is None or earlier.must_retry or earlier.error:
        return False
    if reason := _reason_to_repeat(call, earlier):
        _warn(call, reason)
        return False
    if earlier.output is None:
        return False
    if not _follows_a_change(call, earlier):
        return True
    if call.is_code or call.is_confined or call.is_read_only or not _has_run(earlier):
        return False
    if await _wants_reuse(call, earlier):
        return True
    _warn(call, "follows a step that has changed")
    return False


def take_effects(call: CallBase, earlier: Entry) -> None:
    """Bring back what a reused call did to the run's own workspace and variables."""
    changes = earlier.changes
    if earlier.is_version_2 and "WORKSPACE_DIR" in call.tool.definition.instructions + call.input:
        changes = Changes(None)
    if changes:
        call.run_context.workspace.replay(changes)
    call.entry.changes, call.entry.generation = changes, earlier.generation
    if call.is_code and _has_run(earlier):
        call.namespace.reuse(call.id, earlier.names, _lost_variables(call, earlier))


def settle(call: CallBase, past: Past) -> None:
    """A call with effects has ended. Note the `past` that it had, and what it adds to that."""
    entry, is_code = call.entry, call.is_code
    if call.visit:
        entry.changes, call.visit = call.run_context.workspace.changes(call.visit), None
    if names := call.namespace.after.get(call.id):
        entry.names, run = names, call.run_context.entry
        call.journal.record(run, names=call.namespace.first, variables_left=names.digests)
    entry.past = _relevant(call, past, entry.changes)
    entry.uses = call.run_context.definitions.uses(call, has_run=not entry.reused)
    model = call.options.default_model or ""
    if any(step.is_request and step.definition == model for step in entry.walk()):
        entry.uses = {**entry.uses, _MODEL: model}
    if call.is_confined:
        has_failed = isinstance(entry.output, ToolError)
        entry.uses = {**entry.uses, **call.sandbox.settings(with_limits=has_failed)}
    generation = entry.generation if entry.reused else THIS_RUN
    entry.generation = min(max(generation, past.generation), call.journal.generation)
    # The steps within it are reused with it, and so have no marks of their own.
    added = Past(call.follows.generation)
    if _has_run(entry) and not call.is_read_only:
        mark = zlib.crc32(entry.place.encode()) + 1
        has_written = entry.changes is not None and not entry.changes.are_empty
        added = Past(generation, mark, mark * has_written, mark * is_code)
        call.namespace.has_new_code |= is_code and not entry.reused
        entry.has_outer_effect = not _stays_within(call)
    call.follows = past.plus(added)


def _reason_to_repeat(call: CallBase, earlier: Entry) -> str:
    if earlier.under_way:
        return "was under way when the run stopped, and may have had its effect"
    if earlier.held_secret:
        return "held a secret, so its result was not saved"
    if earlier.output is None:
        return "started a run that has changed" if earlier.children and not earlier.edit else ""
    if changed := _what_changed(call, earlier):
        return f"ran before a change to {changed}"
    run = call.journal.earlier.get(call.run_context.entry.place)
    if run and run.output is None and (lost := _lost_variables(call, earlier)):
        return f"is from a saved run, which lacks the code's changes to {', '.join(lost)}"
    return ""


def _lost_variables(call: CallBase, earlier: Entry) -> list[str]:
    """The variables that a saved run's code changed, and that are not as it left them."""
    if not call.is_code or earlier.names:
        return []
    left = call.run_context.entry.variables_left
    return [name for name, now in call.namespace.digests.items() if left.get(name, now) != now]


def _what_changed(call: CallBase, earlier: Entry) -> str:
    """The part of the tool's definition that is not as it was, if there is one."""
    definitions = call.run_context.definitions
    if earlier.definition.endswith(CONFINED) != call.is_confined:
        return "the option sandbox"
    text = earlier.definition.removesuffix(CONFINED)
    if text != definitions.fingerprint(call.tool, of_version_2=earlier.is_version_2):
        return "the tool's source"
    if call.is_code and call.namespace.parameters not in (None, row_parameters(call)):
        return "the row's parameters"
    # A retry follows the mending of a setting, which must not repeat an effect that has succeeded.
    is_final = call.journal.is_retry and isinstance(earlier.output, str) and not call.is_read_only
    if is_final or not earlier.uses:
        return ""
    uses = dict(definitions.uses(call))
    if call.is_confined:
        uses |= call.sandbox.settings(with_limits=True)
    if earlier.place not in call.journal.trusted:
        uses[_MODEL] = call.options.default_model or ""
    names = sorted(earlier.uses.keys() & uses.keys() - call.journal.state)
    # A variable that only the saved run's own code has changed counts as unchanged.
    left = call.run_context.entry.variables_left.values() if call.is_code else ()
    return ", ".join(n for n in names if uses[n] != earlier.uses[n] and uses[n] not in left)


def _follows_a_change(call: CallBase, earlier: Entry) -> bool:
    if call.follows.generation > earlier.generation or earlier.past == UNKNOWN_PAST:
        return True
    # The code of one reply runs in turn, in one namespace, though its calls are parallel.
    if call.is_code and not call.namespace.leads_to(earlier.names):
        return True
    now = _relevant(call, call.follows, earlier.changes)
    return not earlier.is_version_2 and earlier.past != now


def _relevant(call: CallBase, past: Past, changes: Changes | None) -> int:
    """The earlier steps that this call could tell apart, if they were moved or left out.

    A call with effects is not repeated for the sake of those that acted outside the run.
    """
    if call.is_read_only:
        return past.effects
    return past.files * (changes is not None) + past.code * call.is_code


def _has_run(entry: Entry) -> bool:
    is_answered = entry.edit is not None and entry.edit.output is not None
    return not (is_answered or entry.is_from_case or isinstance(entry.output, DeniedError))


def _stays_within(call: CallBase) -> bool:
    """Whether `call` is a form, or a built-in that changes only the temporary workspace."""
    workspace, name = call.run_context.workspace, call.tool.name
    if call.is_confined:
        return workspace.is_temporary
    is_about_a_file = name in {"sys.write", "sys.append", "sys.remove"}
    path = call.arguments.get("filename") or call.arguments.get("location") or ""
    is_inside = workspace.is_temporary and workspace.is_known and workspace.path.name in str(path)
    return call.kind is CallKind.BUILTIN and (
        name == "sys.prompt" or (is_about_a_file and is_inside)
    )


async def _wants_reuse(call: CallBase, earlier: Entry) -> bool:
    """Ask before an effect is repeated. Where nothing asks, or nobody is there, it runs again."""
    asking = call.run_context.asking
    if asking.repeats_all or not call.options.confirm:
        return False
    repeat = Repeat(
        "Run this call again", cast(str, earlier.edited_input), result=str(earlier.output)
    )
    verdict = await call.confirm(repeat, is_editable=False)
    asking.repeats_all |= verdict.accept and verdict.always
    return not verdict.accept


def _warn(call: CallBase, reason: str) -> None:
    input = one_line(call.secrets.hide(str(call.entry.input)), 60)
    call.report(f"{call.name}({input}) {reason}. It runs again.", Channel.NOTICE)
