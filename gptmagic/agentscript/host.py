"""The world outside a program, and the program's one way to it."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from gptmagic.agentscript.conversion import Encoder, Exporter, Json, NotDataError, decode
from gptmagic.agentscript.limits import Measured, meter
from gptmagic.agentscript.scheduler import Promise
from gptmagic.agentscript.state import FinishedCall, PlanState
from gptmagic.agentscript.values import (
    UNDEFINED,
    Error,
    Thrown,
    Value,
    from_units,
    to_units,
    type_error,
)
from gptmagic.errors import OptionError, ToolError


class Arguments(list[Any]):
    """A call's arguments, up to the last that is defined.

    `undefined` has the positions that were given that value. As in JavaScript, a parameter there
    takes its default. One that has no default gets `None`. The call has this `number`, and started
    `after` so many of the state's calls had reached the program.
    """

    def __init__(
        self, values: Sequence[Any], undefined: Sequence[int], number: int, after: int
    ) -> None:
        super().__init__(values)
        self.undefined = undefined
        self.number = number
        self.after = after


class Host(Protocol):
    """What a run needs from whoever drives it."""

    async def call_tool(self, name: str, args: Arguments) -> object:
        """Run a tool. Several calls may be under way at once.

        The arguments are None, bool, int, float, str, datetime, list and dict. The program can
        catch a ToolError; any other exception ends the run.
        """

    def log(self, text: str) -> None:
        """One `console.log`."""

    def on_line(self, line: int) -> None:
        """The run has reached a top-level statement, or a tool call, on this line."""


class _Awaited(NamedTuple):
    tool: str
    args: Json
    promise: Promise


class Outside(Measured):
    """Takes what the state has, and asks the host only for the rest.

    Results reach the program one at a time, in the state's order. A second run therefore sees
    them as the first did, however the calls overlapped.
    """

    def __init__(self, host: Host, state: PlanState) -> None:
        self._host = host
        self._calls, self._draws = state.calls, state.draws
        self._recorded = {call.number for call in state.calls}
        self._expected = deque(state.order[len(state.calls) :])
        self._early: dict[int, FinishedCall] = {}  # those that ended before their turn
        self._awaited: dict[int, _Awaited] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._news = asyncio.Event()
        self._failure: BaseException | None = None
        self._started = self._delivered = self._drawn = self._logged = 0
        self._acted_on = 0  # the results that had arrived when the latest call started
        self.line = 0

    @property
    def busy(self) -> bool:
        return bool(self._awaited)

    def on_line(self, line: int) -> None:
        if line != self.line:
            self.line = line
            self._host.on_line(line)

    def log(self, text: str) -> None:
        self._logged += len(text) + 1
        if self._logged > meter().limits.string_length:
            raise meter().limits.exceeded("string_length", "The size of the console's output")
        meter().work(100)
        self._host.log(from_units(text, "replace"))

    def draw(self, source: Callable[[], float]) -> float:
        """A reading of the clock or of chance: the recorded one, if there is one."""
        if self._drawn == len(self._draws):
            self._draws.append(source())
        self._drawn += 1
        return self._draws[self._drawn - 1]

    def start_call(self, tool: str, args: Sequence[Value], line: int | None) -> Promise:
        limits, number = meter().limits, self._started
        if number >= limits.tool_calls:
            raise limits.exceeded("tool_calls", "The number of tool calls")
        given = list(args)
        while given and given[-1] is UNDEFINED:
            given.pop()
        try:
            exporter = Exporter(limits)
            plain = exporter.export(given)
        except NotDataError as error:
            raise type_error(f"An argument of {tool} holds {error}") from None
        meter().reserve_bytes(exporter.size)
        self._started, self._acted_on = number + 1, self._delivered
        awaited = self._awaited[number] = _Awaited(tool, Encoder(limits).encode(plain), Promise())
        if number not in self._recorded:
            undefined = [n for n, value in enumerate(args) if value is UNDEFINED]
            passed = Arguments(plain, undefined, number, self._delivered)
            task = asyncio.create_task(self._perform(number, awaited, passed, line or self.line))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return awaited.promise

    async def _perform(self, number: int, call: _Awaited, args: Arguments, line: int) -> None:
        if self._failure:
            return
        try:
            self.on_line(line)
            result = _encode_result(call.tool, await self._host.call_tool(call.tool, args))
            self._early[number] = FinishedCall(number, call.tool, call.args, result)
        except ToolError as error:
            self._early[number] = FinishedCall(number, call.tool, call.args, error=str(error))
        except (Exception, asyncio.CancelledError) as error:
            self._failure = self._failure or error
        self._line_up()
        self._news.set()

    def _line_up(self) -> None:
        """Add the calls that have ended to the state, in the expected order while there is one."""
        while self._expected and self._expected[0] in self._early:
            self._calls.append(self._early.pop(self._expected.popleft()))
        if not self._expected:
            self._calls += self._early.values()
            self._early.clear()

    def _give_up_order(self) -> None:
        self._expected.clear()
        self._line_up()

    async def deliver_next(self) -> None:
        """Wait until a call has ended, and settle its promise."""
        is_due = self._expected and self._delivered == len(self._calls)
        if is_due and self._expected[0] not in self._awaited:  # the run has taken another course
            self._give_up_order()
        with meter().waiting():
            while not self._failure and self._delivered == len(self._calls):
                self._news.clear()
                await self._news.wait()
        if self._failure:
            raise self._failure
        finished = self._calls[self._delivered]
        self._delivered += 1
        awaited = self._awaited.pop(finished.number, None)
        if not awaited or (awaited.tool, awaited.args) != (finished.tool, finished.args):
            raise OptionError(
                f"The saved call of {finished.tool} is not one that this program makes. "
                "Run the program again without the saved state."
            )
        awaited.promise.resolve(_outcome(finished))

    def forget_last_failures(self) -> None:
        """Have a resumed run try those failed calls again on which no later call depends."""
        self._calls[self._acted_on :] = [
            call for call in self._calls[self._acted_on :] if call.error is None
        ]

    async def close(self) -> None:
        """Cancel the calls that are still under way."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._give_up_order()


def _encode_result(tool: str, result: object) -> Json:
    encoder = Encoder(meter().limits)
    try:
        encoded = encoder.encode(result)
    except NotDataError as error:
        raise ToolError(f"The result of {tool} holds {error}.") from None
    meter().reserve_bytes(encoder.size)
    return encoded


def _outcome(call: FinishedCall) -> Value:
    if call.error is None:
        return decode(call.result)
    return Thrown(Error("Error", to_units(call.error), failed_tool=call.tool))
