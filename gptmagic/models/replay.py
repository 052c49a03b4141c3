"""Explains why a recording has no reply to a request."""

import difflib
import json

from gptmagic.errors import ModelError
from gptmagic.models.cache import Cache
from gptmagic.models.messages import Json

_MOST_LINES = 30
_WIDEST_LINE = 300


def replay_miss(cache: Cache, request: Json, model: str | None) -> ModelError:
    """An error that shows how `request` differs from the nearest recorded one.

    `model` is given if the program insists on it.
    """
    wanted = _outline(request, model)
    recorded = [_outline(e.request, model and e.reply.model) for e in cache.entries()]
    advice = "Undo the change, or run without --replay and GPTMAGIC_REPLAY to ask a model."
    if not recorded:
        return ModelError(
            f"There is no recording to replay in {cache.folder}. Choose its folder with "
            "--cache-dir, or run without --replay and GPTMAGIC_REPLAY to ask a model."
        )
    words = set(" ".join(wanted).split())
    nearest = min(recorded, key=lambda lines: len(words ^ set(" ".join(lines).split())))
    changes = difflib.unified_diff(nearest, wanted, "recorded", "this request", n=1, lineterm="")
    shown = [line[:_WIDEST_LINE] for line in changes if not line.startswith("@@")][:_MOST_LINES]
    heading = "The recording has no reply to this request. It differs from the nearest one:"
    return ModelError("\n".join([heading, *shown, advice]))


def _outline(request: Json, model: str | None) -> list[str]:
    lines = [f"model: {model}"] if model else []
    for message in request.get("messages", ()):
        text = message.get("content") or ""
        text = text if isinstance(text, str) else json.dumps(text)
        lines += [f"{message.get('role')}: {line}" for line in text.split("\n")]
        lines += [f"call: {json.dumps(call)}" for call in message.get("tool_calls", ())]
    lines += [f"tool: {json.dumps(tool.get('function'))}" for tool in request.get("tools", ())]
    others = (item for item in request.items() if item[0] not in {"messages", "tools"})
    return lines + [f"{name}: {json.dumps(value)}" for name, value in others]
