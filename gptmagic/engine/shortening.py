"""Makes a history fit a model that has refused it as too long.

Each step frees much at once. So few requests are refused, and between two steps the start of the
history stays as the server's prompt cache has it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gptmagic.models.messages import Message, Text, ToolResult
from gptmagic.runtime.masking import masked
from gptmagic.wording import count, one_line

_LEFT_OUT = Text("[This result was left out to save room. Call the tool again if you need it.]")


class Shortened(NamedTuple):
    history: list[Message]
    notice: str
    examples: Sequence[Message] = ()


def shortenings(
    history: Sequence[Message], task: Message | None, examples: Sequence[Message] = ()
) -> Iterator[Shortened]:
    """Ever shorter requests. Examples go first, then the turns before `task`, results and calls."""
    while shots := len(examples) // 2:
        dropped = shots - shots // 2
        examples = examples[2 * dropped :]
        which = f"the farthest {dropped} of {shots} examples" if examples else "the last example"
        yield Shortened(
            list(history), f"The request outgrew the model: left out {which}.", examples
        )
    while step := (
        _without_oldest_turns(history, task)
        or _without_oldest_results(history)
        or _without_oldest_rounds(history)
    ):
        yield step
        history = step.history


def _without_oldest_turns(history: Sequence[Message], task: Message | None) -> Shortened | None:
    last = max((at for at, message in enumerate(history) if message == task), default=0)
    starts = [at for at in range(1, last + 1) if history[at].role == "user"]
    if not starts:
        return None
    dropped = max(len(starts) // 4, 1)
    notice = f"The chat outgrew the model: dropped the oldest {count(dropped, 'turn')}."
    return Shortened(list(history[starts[dropped - 1] :]), notice)


def _without_oldest_results(history: Sequence[Message]) -> Shortened | None:
    """Half of all results' length goes, but none of those that the model has not yet read."""
    shorter, names, left_out = list(history), dict[str, str](), Counter[str]()
    read = max((at for at, message in enumerate(history) if message.calls), default=0)
    to_free = sum(map(_gain, history)) / 2
    for at, message in enumerate(history[:read]):
        names.update((call.id, call.name) for call in message.calls)
        if to_free > 0 and message.result and (gain := _gain(message)):
            shorter[at] = Message("tool", (ToolResult(message.result.call_id, (_LEFT_OUT,)),))
            left_out[names.get(message.result.call_id, "a tool")] += 1
            to_free, last = to_free - gain, len(names)
    if not left_out:
        return None
    tools = one_line(", ".join(f"{number} of {name}" for name, number in left_out.items()), 200)
    results = f"{count(left_out.total(), 'tool result')} of the first {count(last, 'call')}"
    return Shortened(shorter, f"The turn outgrew the model: left out {results} ({tools}).")


def _without_oldest_rounds(history: Sequence[Message]) -> Shortened | None:
    """For a history whose length is in the calls' own arguments."""
    starts = [at for at, message in enumerate(history) if message.calls]
    if not (dropped := len(starts) // 2):
        return None
    end = starts[dropped]
    rest = [message for message in history[:end] if not (message.calls or message.result)]
    last = history[starts[dropped - 1]].calls[-1]
    notice = (
        f"The turn outgrew the model: left out its oldest {count(dropped, 'round')} of calls, "
        f"up to {last.name}({one_line(masked(last.arguments), 40)})."
    )
    return Shortened([*rest, *history[end:]], notice)


def _gain(message: Message) -> int:
    """The characters that leaving out a result would save."""
    content = message.content if message.result else ()
    length = sum(len(part.text if isinstance(part, Text) else part.url) for part in content)
    return max(length - len(_LEFT_OUT.text), 0)
