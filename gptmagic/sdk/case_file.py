"""A file of test cases: JSON Lines, which a person may edit and reformat.

A record is `Case.as_row()`, with a `version` and any `name`. The data of its images and PDFs comes
last, under `attachments`, so that the rest stays readable.
"""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gptmagic.engine.case import FAILURES, Case, CaseCall, message_text, result_text
from gptmagic.errors import OptionError
from gptmagic.models.messages import Json
from gptmagic.options import Location
from gptmagic.runtime.attachments import pack, unpack
from gptmagic.runtime.decoding import decode
from gptmagic.runtime.files import replacing
from gptmagic.tools.base import CallKind
from gptmagic.wording import suggestion

VERSION = 1
_CASE_FIELDS = ("version", "name", "turns", "calls", "answer", "attachments")
_ENDINGS = ("result", "runs", *FAILURES)
_CALL_FIELDS = ("turn", "name", "arguments", "part", *_ENDINGS)
_PARTS = (CallKind.CONTEXT, CallKind.FILTER)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")  # files that were joined have a BOM between two records


class SavedCase(NamedTuple):
    """The `file` and `line` of a saved `case`. `is_new` is false if the file already had it."""

    file: str
    line: int
    is_new: bool
    case: Case

    def __repr__(self) -> str:
        return f"<Test case {'now' if self.is_new else 'already'} at {self.file}, line {self.line}>"


def load_cases(file: Location) -> list[tuple[int, Case]]:
    """Each case in `file`, after the number of the line on which the case starts."""
    try:
        return list(_parse(decode(Path(file).expanduser().read_bytes())[0], str(file)))
    except OSError as error:
        raise OptionError(f"Cannot read the test cases in {file}: {error.strerror}.") from None


def append_case(file: Location, case: Case) -> SavedCase:
    """Add `case` to the end of `file`, unless the file has that case."""
    path, record = Path(file).expanduser(), _record(case)
    try:
        held = path.read_bytes() if path.is_file() else b""
        text = decode(held)[0]
        for line, other in _earlier_cases(text, str(file)):
            if _content(other) == _content(case):
                return SavedCase(str(file), line, False, other)
        newline = "\r\n" if "\r\n" in text else "\n"
        lead = newline if text.lstrip("\ufeff") and not text.endswith("\n") else ""
        added = f"{lead}{record}{newline}".encode(errors="backslashreplace")
        if text.encode() == held:
            path.parent.mkdir(parents=True, exist_ok=True)
            _append(path, added)
        else:  # an editor gave the file another encoding, with which UTF-8 must not be mixed
            with replacing(path) as partial:
                partial.write_bytes(text.encode() + added)
    except OSError as error:
        raise OptionError(f"Cannot write {file}: {error.strerror}.") from None
    return SavedCase(str(file), (text + lead).count("\n") + 1, True, case)


def _append(path: Path, data: bytes) -> None:
    """Other processes may append too. A full disk must not leave half a record."""
    with path.open("ab", buffering=0) as file:
        start, rest = file.tell(), memoryview(data)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(start)
            raise


def _earlier_cases(text: str, file: str) -> list[tuple[int, Case]]:
    try:
        return list(_parse(text, file))
    except OptionError as error:
        raise OptionError(
            f"{file} holds something else than test cases. Mend it, or choose another file. {error}"
        ) from None


def _content(case: Case) -> str:
    return json.dumps(case.as_row(), sort_keys=True)


def _record(case: Case) -> str:
    attachments: dict[str, str] = {}
    record: Json = {"version": VERSION} | ({"name": case.name} if case.name else {})
    record |= pack(case.as_row(), attachments)
    record |= {"attachments": attachments} if attachments else {}
    text = json.dumps(record, ensure_ascii=False)
    # Editors and `str.splitlines` take these for the end of a line.
    return re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _parse(text: str, file: str) -> Iterator[tuple[int, Case]]:
    text = re.sub(r"\r\n?", "\n", text)
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while found := _NOT_BLANK.search(text, end):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            record, end = decoder.raw_decode(text, counted)
            case = _case(record)
        except json.JSONDecodeError as error:
            start = f", in the case that starts on line {line}" * (error.lineno != line)
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            place = f"{file}, line {error.lineno}, column {error.colno}{start}"
            raise OptionError(f"{place}: This is not JSON. {reason}.") from None
        except (ValueError, RecursionError) as error:
            raise OptionError(f"{file}, line {line}: {error}") from None
        yield line, case


def _case(record: Any) -> Case:
    if isinstance(record, list):
        raise ValueError("This is a JSON list. Write its cases one after another, with no commas.")
    version = record.get("version") if isinstance(record, dict) and "turns" in record else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"The case has version {version}. Upgrade gptmagic to read it.")
    if version != VERSION:
        raise ValueError('A test case is an object with "version": 1 and "turns".')
    _check_names(record, _CASE_FIELDS, "A case")
    record = unpack(record, _field(record, "attachments", {}, "an object"))
    turns = record["turns"]
    if not (isinstance(turns, list) and turns and all(isinstance(t, str | dict) for t in turns)):
        raise ValueError('"turns" must list the user\'s messages, each as text or as an object.')
    first, *later = map(message_text, turns)
    calls = tuple(_call(call, len(turns)) for call in _field(record, "calls", [], "a list"))
    name = _field(record, "name", "", "text")
    return Case(first, tuple(later), calls, record.get("answer"), "answer" in record, name)


def _call(call: object, turns: int) -> CaseCall:
    if not (isinstance(call, dict) and isinstance(name := call.get("name"), str)):
        raise ValueError('Each call must be an object with a "name".')
    _check_names(call, _CALL_FIELDS, f"The call of {name}")
    turn: Any = call.get("turn", 1 if turns == 1 else None)
    if turn not in range(1, turns + 1):
        raise ValueError(f'The call of {name} needs a "turn" from 1 to {turns}.')
    if (part := call.get("part")) not in (None, *_PARTS):
        raise ValueError(f'The "part" of the call of {name} must be "context" or "filter".')
    endings = [key for key in _ENDINGS if key in call]
    if len(endings) != 1 or call.get("runs", True) is not True:
        choices = '"result", "error", "denied" and "runs": true'
        raise ValueError(f"The call of {name} needs just one of {choices}.")
    text = result_text(call[ending := endings[0]])
    result = FAILURES[ending](text) if ending in FAILURES else None if ending == "runs" else text
    arguments = _field(call, "arguments", {}, "an object")
    return CaseCall(name, arguments, result, int(turn), CallKind(part) if part else None)


def _field(fields: Json, name: str, default: object, kind: str) -> Any:
    value = default if fields.get(name) is None else fields[name]
    if not isinstance(value, type(default)):
        raise ValueError(f'"{name}" must be {kind}.')
    return value


def _check_names(fields: Collection[str], known: Collection[str], owner: str) -> None:
    """A misspelled field would weaken the test without a sign."""
    for name in fields:
        if name not in known:
            hint = suggestion(name, known) or f" Its fields are {', '.join(known)}."
            raise ValueError(f'{owner} has no field "{name}".{hint}')
