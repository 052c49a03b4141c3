"""Finds the JSON within the text of an answer."""

import json
import re
from dataclasses import dataclass
from typing import Any

from gptmagic.errors import ModelError

_TAG = r"(think|thinking|reasoning|thought)"
_THOUGHT = re.compile(rf".*?(</{_TAG}>|\[/THINK\])|\s*<{_TAG}>.*", re.DOTALL)
_FENCED = re.compile(r"```[\w ]*\r?\n(.*?)```", re.DOTALL)
_OPENER = re.compile(r"[{\[]")
_LINE_END = re.compile(r"[ \t\r]*(\n|```|\Z)")
_MOST_FALSE_STARTS = 100
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Candidate:
    """A JSON value within an answer. One that `is_announced` follows a colon."""

    text: str
    value: Any
    stands_alone: bool
    is_announced: bool = False

    def is_aside(self, *, beside_object: bool) -> bool:
        """Whether it reads as a part of the prose, such as the citation "[1]"."""
        if self.stands_alone:
            return False
        if isinstance(self.value, dict):
            return not (self.value or self.is_announced)
        if beside_object:
            return not any(isinstance(item, dict | list) for item in self.value)
        is_mark = len(self.value) <= 1 and all(isinstance(item, int) for item in self.value)
        return is_mark and not self.is_announced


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
    return (meant or candidates)[-1].text if candidates else answer


def _candidates(text: str) -> list[_Candidate]:
    """The last fenced value, and the objects and arrays after it. None, if one is broken."""
    found, position, false_starts = [], 0, 0
    for fenced in _FENCED.finditer(text):
        if is_json(block := fenced[1].strip()):
            found, position = [_Candidate(block, json.loads(block), True)], fenced.end()
    while false_starts < _MOST_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        start = opener.start()
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            # A value within or before broken JSON is only a part or a draft of the answer.
            if '"' in text[start : error.pos + 1] or error.pos >= len(text):
                return []
            position, false_starts = max(error.pos, opener.end()), false_starts + 1
            continue
        except (ValueError, RecursionError):
            return []
        lead = text[position:start].rstrip(" \t")
        stands_alone = (lead.endswith("\n") or not start) and bool(_LINE_END.match(text, end))
        found.append(_Candidate(text[start:end], value, stands_alone, lead.endswith(":")))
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
        raise ModelError(f"The answer is not JSON: {error}. `run.text()` has it whole.") from None
