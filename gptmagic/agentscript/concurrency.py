"""Tools as a program calls them, and which of their calls may run side by side.

Models write tool calls both with and without `await`, so a tool call simply waits for its result.
The exception is a call whose value goes to `Promise.all` and the like, or to `.then`: the program
goes on while that one waits.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from gptmagic.agentscript import nodes
from gptmagic.agentscript.nodes import Arr, Call, Ident, Member
from gptmagic.agentscript.scheduler import Promise, overlap, wait
from gptmagic.agentscript.values import FunctionValue, Value, as_function

_COMBINATORS = {"all", "allSettled", "any", "race"}
_CHAINING = {"then", "catch", "finally"}


class Concurrency:
    """The ids of the `calls` that may return a promise, and of such `callbacks` of `map`."""

    def __init__(self, program: nodes.Node) -> None:
        self.calls: set[int] = set()
        self.callbacks: set[int] = set()
        self._sources: defaultdict[str, list[nodes.Node]] = defaultdict(list)
        self._pushed: defaultdict[str, list[nodes.Node]] = defaultdict(list)
        self._other_uses: Counter[str] = Counter()
        everything = list(program.walk())
        for node in everything:
            self._note_variables(node)
        for node in everything:
            self._note_consumers(node)

    def _note_variables(self, node: nodes.Node) -> None:
        match node:
            case Ident(name):
                self._other_uses[name] += 1
            case nodes.Var(name, value) if value:
                self._sources[name].append(value)
            case Call(Member(Ident(name), Ident("push")), args):
                self._pushed[name] += args
                self._other_uses[name] -= 1
            case Member(Ident(name), Ident("length"), computed=False):
                self._other_uses[name] -= 1
            case Member(prop=Ident(name), computed=False) | nodes.Await(Ident(name)):
                self._other_uses[name] -= 1

    def _note_consumers(self, node: nodes.Node) -> None:
        match node:
            case Call(Member(Ident("Promise"), Ident(name)), [items]) if name in _COMBINATORS:
                self._promises(items)
            case Call(Member(receiver, Ident(name), computed=False)) if name in _CHAINING:
                self._promise(receiver)

    def _promise(self, node: nodes.Node | None) -> None:
        match node:
            case Call():
                self.calls.add(id(node))
            case nodes.Spread(items):
                self._promises(items)
            case nodes.Ternary(_, first, second):
                self._each_promise([first, second])
            case Ident(name) if self._is_last_use(node):
                self._each_promise(self._sources.pop(name, []))

    def _each_promise(self, items: Iterable[nodes.Node | None]) -> None:
        for item in items:
            self._promise(item)

    def _promises(self, node: nodes.Node) -> None:
        match node:
            case Arr(items):
                self._each_promise(items)
            case Call(Member(prop=Ident("map")), [callback]):
                self.callbacks.add(id(callback))
            case Call(Member(Ident("Array"), Ident("from")), [_, callback]):
                self.callbacks.add(id(callback))
            case Ident(name) if self._is_last_use(node):
                self._each_promise(self._pushed.pop(name, []))
                for source in self._sources.pop(name, []):
                    self._promises(source)

    def _is_last_use(self, use: Ident) -> bool:
        """A variable may hold a promise only if nothing reads it as a plain value."""
        self._other_uses[use.name] -= 1
        return self._other_uses[use.name] == 0


@dataclass(eq=False)
class Tool(FunctionValue):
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


class Overlapping(FunctionValue):
    """A callback that gives a promise, instead of waiting, when it calls a tool."""

    def __init__(self, callback: Value) -> None:
        self._callback = as_function(callback)
        self.name = self._callback.name

    def invoke(self, this: Value, args: Sequence[Value]) -> Awaitable[Value]:
        return overlap(self._run(this, args))

    async def _run(self, this: Value, args: Sequence[Value]) -> Value:
        return await self._callback.invoke(this, args)
