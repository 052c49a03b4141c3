"""Lets `execute` go on from the file of a plan that ran in a cell or through a client."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from gptmagic.agentscript.host import Arguments
from gptmagic.agentscript.planning.body import is_finished, program_calls, saved_state, take_course
from gptmagic.agentscript.planning.toolbox import as_json, dates_for_program, without_refs
from gptmagic.engine.journal import Entry
from gptmagic.engine.journal_format import read_journal
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.reference import json_fields
from gptmagic.models.messages import Request
from gptmagic.tools.base import Body, CallKind, JsonText
from gptmagic.tools.functions.lookup import find_function


@dataclass(frozen=True)
class SavedCall:
    entry: Entry

    def result(self, function: Callable[..., object]) -> object:
        """What the program got. The file has dates as text, which the `function`'s hints tell."""
        if isinstance(output := self.entry.output, ToolError):
            raise ToolError(str(output))
        data: object = str(output)
        if self._may_be_json():
            with suppress(ValueError, RecursionError):
                data = json.loads(str(output))
        tool = find_function("saved", {"saved": function})
        body = tool and tool.native
        schema = without_refs(body.result_schema) if isinstance(body, Body) else {}
        return dates_for_program(data, schema)

    def _may_be_json(self) -> bool:
        entry = self.entry
        if entry.kind in {CallKind.FUNCTION, CallKind.SERVICE} and type(entry.output) is JsonText:
            return True
        requests = (step.input for step in entry.children if isinstance(step.input, Request))
        is_untyped = entry.kind is CallKind.SERVICE or any(r.json_mode for r in requests)
        return is_untyped and str(entry.output).lstrip().startswith(("{", "["))


class SavedCalls:
    """The `state` that the plan started from, and its calls by their tool and arguments."""

    def __init__(self, text: str) -> None:
        plan = next((e for e in read_journal(text).earlier.values() if e.notes), None)
        if plan is None:
            raise OptionError("The saved run is not a plan. Continue it with --resume.")
        self.state, entries = saved_state(plan), program_calls(plan)
        self.state.is_masked |= any(entry.held_secret for entry in entries)
        take_course(self.state, plan)
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        # A place ends with how often the same call had been made before.
        for entry in sorted(entries, key=lambda e: (int(e.place.rpartition(".")[2]), e.started)):
            self._entries[_plain(entry.name)].append(entry)

    @property
    def has_results(self) -> bool:
        """Whether there are finished calls that the program has yet to make."""
        return any(is_finished(entry) for entries in self._entries.values() for entry in entries)

    def take(self, name: str, args: Arguments) -> SavedCall | None:
        """The call if it has finished, and `None` if it has to be made."""
        entries = self._entries[_plain(name)]
        for position, entry in enumerate(entries):
            if _has_arguments(entry, args):
                del entries[position]
                return SavedCall(entry) if is_finished(entry) else None
        return None


def _plain(name: str) -> str:
    """A plan calls the tool `find-city` by the name `findCity`."""
    return re.sub(r"[\W_]", "", name).casefold()


def _has_arguments(entry: Entry, args: Arguments) -> bool:
    """The entry has the positional arguments first, by the names that its tool then had."""
    input = str(entry.input)
    if entry.kind is CallKind.PROMPT and len(args) <= 1:  # which may take plain text
        text = args[0] if args else ""
        text = text["input"] if isinstance(text, dict) and [*text] == ["input"] else text
        if input == (text if isinstance(text, str) else as_json(text)):
            return True
    fields = json_fields(input)
    readings: list[tuple[list[object], dict[str, object]]] = [(list(args), {})]
    if args and isinstance(args[-1], dict):
        readings.append((args[:-1], args[-1]))
    for positional, named in readings:
        given = [value for n, value in enumerate(positional) if n not in args.undefined]
        rest = [value for name, value in fields.items() if name not in named]
        # A required parameter that was given `undefined` comes last, as null.
        missing = [None] * min(len(args.undefined), len(rest) - len(given))
        if _is_same(given + missing, rest) and _is_same(named, {n: fields.get(n) for n in named}):
            return True
    return False


def _is_same(given: object, saved: object) -> bool:
    match given, saved:
        case datetime() as moment, str(text):
            return text in (moment.isoformat(), moment.date().isoformat())
        case list(items), list(others):
            return len(items) == len(others) and all(map(_is_same, items, others))
        case dict(fields), dict(others):
            return fields.keys() == others.keys() and all(
                _is_same(fields[name], others[name]) for name in fields
            )
    return as_json(given) == as_json(saved)
