"""Finds a judge's own verdict in its reply, which may also quote what the judge was shown."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from gptmagic.errors import GPTScriptError
from gptmagic.evals.equality import is_equal
from gptmagic.evals.rubric import Verdict, rubric_of
from gptmagic.models.answers import is_json, sole_json, without_thought
from gptmagic.sdk.run import Run
from gptmagic.sdk.schema import Schema
from gptmagic.wording import one_line

_OPENS_THOUGHT = re.compile(r"\s*<(think|thinking|reasoning|thought)>")
_OPENS_RECORD = re.compile(r'\{\s*"')
_OPENS_JSON = re.compile(r'\{\s*"|\[\s*[{"]')
_LINE_END = re.compile(r"[.!]?[ \t\r]*(\n|```|\Z)")
_decode = json.JSONDecoder().raw_decode


class _Candidate(NamedTuple):
    """A part of a reply that could be the verdict. `data` is its JSON value, or else its text."""

    data: Any
    verdict: Verdict
    starts_line: bool = True
    ends_line: bool = True

    @property
    def stands_alone(self) -> bool:
        return self.starts_line and self.ends_line

    @property
    def has_prose(self) -> bool:
        """Whether the candidate has prose, which a judge hardly shares with an answer by chance."""
        texts = self.data.values() if isinstance(self.data, dict) else ()
        return any(isinstance(text, str) and len(text.split()) > 3 for text in texts)


def final_text(reply: str) -> str:
    """`reply` without the thoughts before it. A tag within JSON is data."""
    if (text := without_thought(reply)) == reply or is_json(reply):
        return reply
    while _OPENS_THOUGHT.match(text):
        text = without_thought(text)
    return text.strip()


def own_verdict(judge: Run, schema: Schema | None) -> Verdict:
    """Raises `GPTScriptError` unless the reply has exactly one verdict that is no quotation."""
    reply = final_text(judge.text()).strip()
    whole = _candidate(sole_json(reply) or reply, schema) if _is_one_part(reply) else None
    if whole and not whole.has_prose:
        return whole.verdict
    candidates = [whole] if whole else list(_candidates(reply, schema))
    if not candidates:
        raise GPTScriptError(
            f"The judge answered {one_line(repr(reply))}, not a bool, yes or no, a number from 0 "
            "to 1, or a record with a `score`."
        )
    shown = list(_shown_to(judge))
    own = [each for each in candidates if not _may_be_quoted(each, shown)]
    # A short verdict in the usual place may equal the answer's by chance, so it cannot be dropped.
    last = candidates[-1]
    if own and last.stands_alone and not (last.has_prose or any(c.stands_alone for c in own)):
        own.append(last)
    if len(verdicts := {each.verdict for each in own}) == 1:
        return verdicts.pop()
    problem = "has verdicts that differ" if own else "may only quote what it was shown"
    raise GPTScriptError(
        f"The judge's reply {problem}: {one_line(repr(reply))}. Ask it for the verdict alone."
    )


def _is_one_part(reply: str) -> bool:
    return sole_json(reply) is not None or not ("\n" in reply or "{" in reply)


def _candidate(text: str, schema: Schema | None) -> _Candidate | None:
    data = json.loads(text) if is_json(text) else text
    if schema and schema.problems(text):
        return None
    verdict = rubric_of(schema).read(schema.instance(text) if schema else data)
    return _Candidate(data, verdict) if verdict else None


def _candidates(reply: str, schema: Schema | None) -> Iterator[_Candidate]:
    """The records in `reply`, and the lines outside them, that hold a verdict."""
    position = 0
    for start, end, _ in [*_json_within(reply, _OPENS_RECORD), (len(reply), len(reply), None)]:
        lines = reply[position:start].split("\n")
        # Without a schema, a number on a line of its own may be any part of the judge's reasons.
        for line in lines[bool(position) : None if start == end else -1] if schema else ():
            if line.strip() and (found := _candidate(line.strip(), schema)):
                yield found
        if start < end and (found := _candidate(reply[start:end], schema)):
            starts_line = not reply[reply.rfind("\n", 0, start) + 1 : start].strip()
            ends_line = bool(_LINE_END.match(reply, end))
            yield found._replace(starts_line=starts_line, ends_line=ends_line)
        position = end


def _json_within(text: str, opener: re.Pattern[str]) -> Iterator[tuple[int, int, Any]]:
    """The start, the end and the value of each outermost piece of JSON in `text`."""
    position = 0
    while opening := opener.search(text, position):
        position = opening.start() + 1
        with suppress(ValueError, RecursionError):
            value, position = _decode(text, opening.start())
            yield opening.start(), position, value


def _shown_to(judge: Run) -> Iterator[Any]:
    """All values in the judge's input and in its tools' results, also JSON within their texts."""
    pending: list[Any] = [judge.lifecycle.context.entry.input]
    pending += (step.output for step in judge.steps if step.kind == "tool")
    while pending:
        yield (value := pending.pop())
        if isinstance(value, str):
            pending += (found for *_, found in _json_within(value, _OPENS_JSON))
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


def _may_be_quoted(candidate: _Candidate, shown: list[Any]) -> bool:
    """Whether `candidate` repeats a value that was `shown`, or some fields of one.

    Within a sentence, a record also counts if only its texts differ, since a judge shortens them.
    """
    data = candidate.data
    if not isinstance(data, dict):
        return any(is_equal(data, value) for value in shown)
    return any(
        isinstance(record, dict)
        and data.keys() <= record.keys()
        and all(
            is_equal(value, record[name]) or (isinstance(value, str) and not candidate.ends_line)
            for name, value in data.items()
        )
        for record in shown
    )
