"""Functions that are neither the program's own nor the library's."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from gptmagic.agentscript.scheduler import Promise, overlap, wait
from gptmagic.agentscript.values import Function, Value, as_function


@dataclass(eq=False)
class Tool(Function):
    """A tool of the host. Calling it waits for its result, with or without `await`."""

    name: str
    start: Callable[[str, Sequence[Value], int | None], Promise]

    async def call(self, args: Sequence[Value], line: int | None) -> Value:
        return await wait(self.start(self.name, args, line))

    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]:
        """In `ids.map(tool)` the tool gets the item, without the index and the array."""
        match args:
            case [item, float(index), list(items)] if _is_at(items, index, item):
                return self.call([item], None)
        return self.call(args, None)


def _is_at(items: list[Value], index: float, item: Value) -> bool:
    return 0 <= index < len(items) and items[int(index)] is item


class Overlapping(Function):
    """A callback that gives a promise, instead of waiting, when it calls a tool."""

    def __init__(self, callback: Value) -> None:
        self._callback = as_function(callback)
        self.name = self._callback.name

    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]:
        return overlap(self._run(this, args))

    async def _run(self, this: Value, args: Sequence[Value]) -> Value:
        return await self._callback.invoke(this, args)
