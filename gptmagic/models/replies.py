"""What a user should know about a reply."""

import re
from dataclasses import replace

from gptmagic.models.endings import is_proper_end
from gptmagic.models.messages import Message, Reply, Request

MOST_TOOLS = 128

_SMALLEST_CONTEXT = 250
_BYTES_PER_TOKEN = 4
# No tokenizer in use joins two of these into one token, but for a rare pair.
_AT_LEAST_A_TOKEN = re.compile(r"[^\W\d_]+|\d{1,3}")


def reviewed(reply: Reply, request: Request) -> Reply:
    """`reply`, marked if it must not be stored, and with a notice if its prompt was cut."""
    # vLLM reports "tool_calls" even if the limit came before the last call's arguments.
    is_at_limit = request.max_tokens and reply.usage.completion_tokens >= request.max_tokens
    if is_at_limit and reply.calls and reply.calls[-1].arguments == "{}":
        reply = replace(reply, finish_reason="length")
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
