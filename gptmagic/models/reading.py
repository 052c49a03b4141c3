"""Reads what a model's server sends, within bounds of size and time."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

import httpx2

from gptmagic.errors import LimitError
from gptmagic.models.messages import Reply
from gptmagic.models.protocols.base import Assembler
from gptmagic.options import Options

_LONGEST_ERROR = 1 << 16
_CONNECT_SECONDS = 10


def time_limits(options: Options) -> httpx2.Timeout:
    return httpx2.Timeout(options.timeout, connect=min(options.timeout, _CONNECT_SECONDS))


async def read_reply(response: httpx2.Response, assembler: Assembler, options: Options) -> Reply:
    async with aclosing(response):
        async for data in bounded(response, options, lambda: assembler.progress):
            assembler.feed(data)
    return assembler.finish()


async def read_body(response: httpx2.Response, options: Options) -> bytes:
    async with aclosing(response):
        return b"".join([data async for data in bounded(response, options, lambda: 0)])


async def cut_long_error(response: httpx2.Response) -> None:
    """A response hook, since the `openai` package reads the body of an error whole."""
    if not response.is_success and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Excerpt(response.stream)


async def bounded(
    response: httpx2.Response, options: Options, progress: Callable[[], int]
) -> AsyncIterator[bytes]:
    """The response's bytes. One that makes no `progress` times out, as a silent one does."""
    size, reached, progressed_at = 0, 0, time.monotonic()
    async for data in response.aiter_bytes():
        size += len(data)  # as decompressed
        if size > options.max_reply:
            raise LimitError(f"The model's reply does not end. {options.limit('max_reply')}")
        yield data
        if progress() > reached:
            reached, progressed_at = progress(), time.monotonic()
        elif time.monotonic() - progressed_at > options.timeout:
            raise httpx2.ReadTimeout("The reply makes no progress.")
        if size > response.num_bytes_downloaded:
            await asyncio.sleep(0)  # decompressing never waits, and must not hold up the loop


class _Excerpt(httpx2.AsyncByteStream):
    def __init__(self, whole: httpx2.AsyncByteStream) -> None:
        self._whole = whole

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = _LONGEST_ERROR
        async for data in self._whole:
            yield data[:room]
            if (room := room - len(data)) <= 0:
                return

    async def aclose(self) -> None:
        await self._whole.aclose()
