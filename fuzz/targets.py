"""Each target takes any bytes, says whether they were accepted, and raises only for a fault."""

import json
from contextlib import suppress
from dataclasses import asdict

from gptmagic.agentscript import parse_code_response, parse_script
from gptmagic.errors import ModelError, ScriptError
from gptmagic.language.diagnostics import find_warnings
from gptmagic.language.parser import first_remark, parse
from gptmagic.language.printer import print_document, to_json
from gptmagic.language.reference import parse_reference
from gptmagic.models.failures import HTTPFailure
from gptmagic.models.messages import Channel, Reply
from gptmagic.models.protocols.chat_stream import ChatAssembler


def script(data: bytes) -> bool:
    """A text is refused with a line number, or prints as text that means the same."""
    text = data.decode(errors="replace")
    try:
        document = parse(text)
    except ScriptError as error:
        assert error.line >= 1  # noqa: PT017
        return False
    list(find_warnings(text))
    first_remark(text)
    json.dumps(to_json(document, ""), allow_nan=False)
    assert parse(print_document(document)) == document
    return True


def reference(data: bytes) -> bool:
    """A reference is refused, or names a source and binds only declared parameters."""
    text, _, caller_input = data.decode(errors="replace").partition("\n")
    try:
        parsed = parse_reference(text)
    except ValueError:
        return False
    assert parsed.source.strip()
    is_bound = False
    for parameters in ([], ["city"], ["city", "Day"]):
        with suppress(ValueError):  # a tool may lack a parameter that the reference binds
            assert parsed.bind(parameters, caller_input).keys() <= set(parameters)
            is_bound = True
    return is_bound


def stream(data: bytes) -> bool:
    """A stream gives the same reply, or fails, wherever the network splits it."""
    reply = _assembled([data])
    assert reply == _assembled([data[i : i + 7] for i in range(0, len(data), 7)])
    return reply is not None


def agentscript(data: bytes) -> bool:
    """A reply or a program is read, or refused with one of our errors."""
    text = data.decode(errors="replace")
    scripts = []
    with suppress(ModelError, ScriptError):
        scripts.append(parse_script(parse_code_response(text).code))
    with suppress(ScriptError):
        scripts.append(parse_script(text))
    return bool(scripts)


class _Listener:
    def announce(self, request: object, body: str, model: str) -> None: ...

    def report(self, text: str, channel: Channel = Channel.OUTPUT) -> None:
        text.encode()


def _assembled(pieces: list[bytes]) -> str | None:
    assembler = ChatAssembler("fuzzed", _Listener())
    try:
        for piece in pieces:
            assembler.feed(piece)
        reply: Reply = assembler.finish()
    except (ModelError, HTTPFailure):
        return None
    for text in (reply.text, reply.reasoning, *(c.name + c.arguments for c in reply.calls)):
        text.encode()
    assert reply.usage.total_tokens >= 0
    return json.dumps(asdict(reply))


TARGETS = {target.__name__: target for target in (script, reference, stream, agentscript)}
