"""What a user should know about a reply, and the JSON within its text."""

import json
import re
from dataclasses import replace
from typing import Any

from gptmagic.errors import ModelError
from gptmagic.models.endings import is_proper_end
from gptmagic.models.messages import Message, Reply, Request

MOST_TOOLS = 128

_SMALLEST_CONTEXT = 250
_BYTES_PER_TOKEN = 4
# No tokenizer in use joins two of these into one token, but for a rare pair.
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d_]+|\d{1,3}")
_TAG = r"(think|thinking|reasoning|thought)"
_THOUGHT = re.compile(rf".*?(</{_TAG}>|\[/THINK\])|\s*<{_TAG}>.*", re.DOTALL)
_FENCED = re.compile(r"```[\w ]*\r?\n(.*?)```", re.DOTALL)
_OPENER = re.compile(r"[{\[]")
_MOST_FALSE_STARTS = 100
_decode = json.JSONDecoder().raw_decode


def reviewed(reply: Reply, request: Request) -> Reply:
    """`reply`, marked if it must not be stored, and with a notice if its prompt was cut."""
    is_cut_text = reply.is_cut_short and not reply.calls  # which a recording may hold
    if not (is_proper_end(reply.finish_reason) or is_cut_text):
        reply = replace(reply, is_faulty=True)
    if _was_cut(request, reply.usage.prompt_tokens):
        notice = (
            f"The server seems to have cut the prompt: {reply.model} read only "
            f"{reply.usage.prompt_tokens:,} tokens. Raise its context length (for Ollama, "
            "OLLAMA_CONTEXT_LENGTH), or shorten the input."
        )
        reply = replace(reply, notices=(*reply.notices, notice), is_faulty=True)
    return reply


def _was_cut(request: Request, tokens_read: int) -> bool:
    """Whether the count is below any tokenizer's, or is a context's size and below the usual."""
    if tokens_read < _SMALLEST_CONTEXT:
        return False
    sizes = [message.derived(_words_and_bytes) for message in request.messages]
    if tokens_read < 0.9 * sum(words for words, _ in sizes):
        return True
    is_round = tokens_read % 1024 in {0, 1023}
    return is_round and tokens_read < sum(size for _, size in sizes) / _BYTES_PER_TOKEN


def _words_and_bytes(message: Message) -> tuple[int, int]:
    text = message.text
    return len(_AT_LEAST_A_TOKEN.findall(text)), len(text.encode(errors="replace"))


def without_thought(answer: str) -> str:
    """`answer` without the reasoning that some models write in tags before it."""
    # Some templates open the thought in the prompt, so only its end is there to find.
    thought = _THOUGHT.match(answer)
    return answer[thought.end() :] if thought else answer


def find_json(answer: str) -> str:
    """The JSON in `answer`, without thinking tags, a fence or prose. Else `answer` itself."""
    text = answer.strip()
    if is_json(text):
        return text
    text = without_thought(text).strip()
    fenced = (block.strip() for block in reversed(_FENCED.findall(text)))
    return next(filter(is_json, (text, *fenced)), None) or _longest_json(text) or answer


def _longest_json(text: str) -> str:
    """The longest object or array, since prose may hold a short one such as "[1]"."""
    longest, position, false_starts = "", 0, 0
    while false_starts < _MOST_FALSE_STARTS and (opener := _OPENER.search(text, position)):
        try:
            position = _decode(text, opener.start())[1]
            longest = max(text[opener.start() : position], longest, key=len)
        except json.JSONDecodeError as error:
            # A value within broken or unfinished JSON is only a part of the answer.
            if '"' in text[opener.start() : error.pos + 1] or error.pos >= len(text):
                return ""
            position, false_starts = max(error.pos, opener.end()), false_starts + 1
        except (ValueError, RecursionError):
            return ""
    return longest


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
