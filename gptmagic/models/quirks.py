"""Changes to a request that some model refuses as it stands, learnt from the refusal."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from gptmagic.models.messages import Json

_REFUSAL = re.compile(
    r"unsupported|n[o']t (be )?(support|allow|permit|accept)|unknown|unrecognized|deprecated"
    r"|only|instead|must be '|unavailable|to parse",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Quirk:
    """`change` helps when a refusal mentions `clue`."""

    clue: str
    change: Callable[[Json], Json]


def quirk_for(refusal: str, request: Json) -> Quirk | None:
    """The first change that may get `request` past `refusal`."""
    if not _REFUSAL.search(refusal):
        return None
    fitting = (q for q in _QUIRKS if re.search(q.clue, refusal, re.IGNORECASE))
    return next((quirk for quirk in fitting if quirk.change(request) != request), None)


def _without(name: str) -> Callable[[Json], Json]:
    return lambda request: {key: value for key, value in request.items() if key != name}


def _rename_max_tokens(request: Json) -> Json:
    return {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in request.items()}


def _plain_json_mode(request: Json) -> Json:
    if "response_format" not in request:
        return request
    return {**request, "response_format": {"type": "json_object"}}


def _split(message: Json) -> tuple[str, list[Json]]:
    parts = message.get("content")
    if not isinstance(parts, list):
        return parts or "", []
    text = "".join(part.get("text", "") for part in parts)
    return text, [part for part in parts if part["type"] == "image_url"]


def _images_from_user(request: Json) -> Json:
    """Move the images of tool results into a user message after those results."""
    messages: list[Json] = []
    waiting: list[Json] = []
    for message in request["messages"]:
        if waiting and message["role"] != "tool":
            messages.append({"role": "user", "content": waiting})
            waiting = []
        text, images = _split(message)
        if images and message["role"] == "tool":
            message = {**message, "content": f"{text}\n[The image follows.]".strip()}
            waiting += images
        messages.append(message)
    if waiting:
        messages.append({"role": "user", "content": waiting})
    return {**request, "messages": messages}


def _without_images(request: Json) -> Json:
    def describe(message: Json) -> Json:
        text, images = _split(message)
        note = f"{text}\n[An image that this model cannot see.]".strip()
        return {**message, "content": note} if images else message

    return {**request, "messages": [describe(message) for message in request["messages"]]}


def _without_broken_arguments(request: Json) -> Json:
    """Some servers parse the calls in the history, even one that the model got wrong."""

    def mend(call: Json) -> Json:
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            return {**call, "function": {**call["function"], "arguments": "{}"}}
        return call

    messages = [
        {**m, "tool_calls": [mend(call) for call in m["tool_calls"]]} if "tool_calls" in m else m
        for m in request["messages"]
    ]
    return {**request, "messages": messages}


_QUIRKS = (
    Quirk("temperature", _without("temperature")),
    Quirk("max_tokens", _rename_max_tokens),
    Quirk("max_completion_tokens", _without("max_completion_tokens")),
    Quirk("stream_options", _without("stream_options")),
    Quirk("response_format|json_schema", _plain_json_mode),
    Quirk("response_format|json_object", _without("response_format")),
    Quirk("image|multimodal|vision", _images_from_user),
    Quirk("image|multimodal|vision", _without_images),
    Quirk("arguments", _without_broken_arguments),
)
