"""Finds the JSON within the text of an answer."""

import json
import re
from dataclasses import dataclass
from typing import Any

from gptmagic.errors import ModelError

_TAG = r"(think|thinking|reasoning|thought)"
# A closing tag between two spaces, with no opening one, is a word of the answer.
_THOUGHT = re.compile(
    rf"\s*<{_TAG}>.*?(</{_TAG}>|\Z)|.*?((?<! )</{_TAG}>|</{_TAG}>(?! )|\[/THINK\])", re.DOTALL
)
_FENCED = re.compile(r"```[\w ]*\r?\n(.*?)```", re.DOTALL)
_OPENER = re.compile(r"[{\[]")
_LINE_END = re.compile(r"[ \t\r]*(\n|```|\Z)")
_SENTENCE_END = re.compile(r"[.!]?[ \t\r]*(\n|\Z)")
_MOST_FALSE_STARTS = 100
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Candidate:
    """A JSON value within an answer. One that `is_announced` follows a colon."""

    text: str
    value: Any
    stands_alone: bool
    is_announced: bool = False
    ends_line: bool = False

    @property
    def is_citation(self) -> bool:
        return len(self.value) <= 1 and all(isinstance(item, int) for item in self.value)

    def corrects(self, answer: "_Candidate") -> bool:
        """Whether this candidate replaces an `answer` that stands alone, and is no mere remark."""
        if isinstance(self.value, dict) and isinstance(answer.value, dict):
            return self.ends_line and (
                self.is_announced or self.value.keys() == answer.value.keys()
            )
        return self.ends_line and self.is_announced and not self.is_citation

    def is_aside(self, *, beside_object: bool) -> bool:
        """Whether this candidate reads as a part of the prose, such as the citation "[1]"."""
        if self.stands_alone:
            return False
        if isinstance(self.value, dict):
            return not (self.value or self.is_announced)
        if beside_object:
            return not any(isinstance(item, dict | list) for item in self.value)
        return self.is_citation and not self.is_announced


def without_thought(answer: str) -> str:
    """`answer` without the reasoning that some models write in tags before it."""
    # Some templates open the thought in the prompt, so only its end is there to find.
    thought = _THOUGHT.match(answer)
    return answer[thought.end() :] if thought else answer


def sole_json(answer: str) -> str | None:
    """The JSON that is all of `answer`, but for thinking tags and a fence."""
    if is_json(answer):
        return answer.strip()
    text = without_thought(answer).strip()
    text = fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text
    return text if is_json(text) else None


def find_json(answer: str) -> str:
    """The last JSON in `answer`, since a model corrects its drafts. Else `answer` itself."""
    if sole := sole_json(answer):
        return sole
    candidates = _candidates(without_thought(answer))
    has_object = any(each.value and isinstance(each.value, dict) for each in candidates)
    meant = [each for each in candidates if not each.is_aside(beside_object=has_object)]
    if alone := [at for at, each in enumerate(meant) if each.stands_alone]:
        last, *later = meant[alone[-1] :]
        meant = [last, *(each for each in later if each.corrects(last))]
    return (meant or candidates)[-1].text if candidates else answer


def _candidates(text: str) -> list[_Candidate]:
    """The last fenced value, and the objects and arrays after it. None, if one is broken."""
    found, position, false_starts = [], 0, 0
    for fenced in _FENCED.finditer(text):
        if is_json(block := fenced[1].strip()):
            found, position = [_Candidate(block, json.loads(block), True)], fenced.end()
    while false_starts < _MOST_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        start = opener.start()
        lead = text[position:start].rstrip(" \t")
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            # A value within or before broken JSON is only a part or a draft of the answer.
            if '"' in text[start : error.pos + 1] or error.pos >= len(text):
                is_remark = not lead.endswith(("\n", ":")) and error.pos < len(text) and lead
                return [each for each in found if each.stands_alone and is_remark]
            position, false_starts = max(error.pos, opener.end()), false_starts + 1
            continue
        except (ValueError, RecursionError):
            return []
        stands_alone = (lead.endswith("\n") or not start) and bool(_LINE_END.match(text, end))
        ends_line = bool(_SENTENCE_END.match(text, end))
        found.append(_Candidate(text[start:end], value, stands_alone, lead[-1:] == ":", ends_line))
        position = end
    return found


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def parse_answer(answer: str) -> Any:
    try:
        return json.loads(find_json(answer))
    except ValueError as error:
        raise ModelError(
            f"The answer is not JSON: {error}. `run.text()` gives the whole answer."
        ) from None
