"""Reads output of any length in bounded memory."""

import asyncio
import codecs
import weakref
from collections.abc import AsyncIterable
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from gptmagic.errors import ToolError
from gptmagic.models.messages import Channel, split_attachments
from gptmagic.options import Options
from gptmagic.runtime.decoding import AS_WESTERN, NOT_UTF8, decode, decode_part, is_part_of_utf8
from gptmagic.runtime.masking import end_of, start_of
from gptmagic.tools.base import Invocation

_ROOM_FOR_IMAGES = 4_000_000
_ROOM_IN_MEMORY = 1_000_000
_MARGIN = 8192  # kept beyond each cut, to tell whether it goes through a secret


class Capture:
    """Collects one stream of a call, and shows its start on `channel` as it arrives.

    A model can do with the start and end of a long output. Any other reader needs it whole.
    """

    def __init__(self, call: Invocation, channel: Channel | None = None) -> None:
        self._call = call
        self._options = call.options
        self._channel = channel
        self._decoder = codecs.getincrementaldecoder("utf-8")(AS_WESTERN)
        self._may_shorten = call.goes_to_model or channel is Channel.STDERR
        room = max(self._options.max_tool_output, _ROOM_FOR_IMAGES if call.goes_to_model else 0)
        self._room = room if self._may_shorten else self._options.max_result
        # Many calls at once may each fill their room, which then had better be on disk.
        self._whole = SpooledTemporaryFile(_ROOM_IN_MEMORY)  # noqa: SIM115
        self._discard_whole = weakref.finalize(self, _discard, self._whole)
        self._disk_error: str | None = None
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    @property
    def is_full(self) -> bool:
        """Whether there is no point in reading on."""
        return self._size > (self._options.max_read if self._may_shorten else self._room)

    def add(self, data: bytes) -> None:
        if self._channel and (shown := self._options.max_tool_output - self._size) > 0:
            text = self._decoder.decode(data[:shown])
            if beyond := data[shown : shown + _MARGIN].decode(errors="ignore"):
                text = f"{start_of(text + beyond, len(text))}…"
            self._call.report(text, self._channel)
        self._size += len(data)
        half = self._options.max_tool_output // 2 + _MARGIN
        self._tail += data[-half:]
        del self._tail[:-half]
        self._head += data[: half - len(self._head)]
        if self._size > self._room:
            self._discard_whole()
        elif not self._disk_error:
            try:
                self._whole.write(data)
                self._whole.flush()
            except OSError as error:
                self._disk_error = str(error)

    async def read(self, chunks: AsyncIterable[bytes]) -> str:
        async for chunk in chunks:
            self.add(chunk)
            if self.is_full:
                break
            # A source that never waits must not hold up the loop. Yielding any sooner would let
            # many of them fill their room at once.
            if self._size > self._room:
                await asyncio.sleep(0)
        return self.text()

    def text(self) -> str:
        if self._size <= self._room:
            return self._whole_text()
        if not self._may_shorten:
            limit = self._options.limit("max_result")
            raise ToolError(f"The output of {self._call.tool.name} is too long. {limit}")
        note = f"Reading was stopped. {self._options.limit('max_read')}" if self.is_full else ""
        head, tail = bytes(self._head), bytes(self._tail)
        if not (is_part_of_utf8(head) and is_part_of_utf8(tail)):
            self._tell_of_guess()
        return _abridged(head, tail, self._size, self._options, note)

    def _whole_text(self) -> str:
        if self._disk_error:
            raise ToolError(f"Cannot keep the output in the temporary folder: {self._disk_error}")
        self._whole.seek(0)
        text, is_guess = decode(self._whole.read())
        if is_guess:
            self._tell_of_guess()
        return text

    def _tell_of_guess(self) -> None:
        output = f"The output of {self._call.tool.name}" if self._call.tool.name else "The output"
        self._call.report(f"{output} {NOT_UTF8}", Channel.NOTICE)


def _discard(file: SpooledTemporaryFile[bytes]) -> None:
    with suppress(OSError):  # it tries once more to write what a full disk refused
        file.close()


def shorten(text: str, options: Options) -> str:
    """`text` as a model gets it: if it is too long, its start and end around a marker."""
    if len(text) <= options.max_tool_output // 4:
        return text
    words, images = split_attachments(text)
    data = words.encode(errors="replace")
    if len(data) <= options.max_tool_output:
        return text
    return "\n".join([_abridged(data, data, len(data), options), *images])


def _abridged(head: bytes, tail: bytes, size: int, options: Options, note: str = "") -> str:
    def marker(left_out: int) -> str:
        reason = note or options.limit("max_tool_output")
        return f"\n\n[... {left_out:,} bytes omitted. {reason} ...]\n\n"

    half = max(options.max_tool_output - len(marker(size)), options.max_tool_output // 2, 2) // 2
    start = start_of(decode_part(head[: half + _MARGIN]), len(decode_part(head[:half])))
    end = end_of(decode_part(tail[-half - _MARGIN :]), len(decode_part(tail[-half:])))
    return start + marker(size - len((start + end).encode())) + end
