"""The limits of a program's time, steps and memory, and the meter that enforces them."""

import gc
import sys
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import CellType, CoroutineType, FunctionType, GeneratorType, MethodType, coroutine
from typing import TypeVar

from gptmagic.errors import LimitError

T = TypeVar("T")

_STEPS_BETWEEN_CHECKS = 200
_BYTES_PER_STEP = 48  # A guess at what a step allocates. It only decides when memory is measured.
_BYTES_PER_OBJECT = 48  # What the allocator and the measuring itself add to an object's size.


@dataclass(frozen=True)
class Limits:
    """A program that exceeds one of these limits gets a LimitError that it cannot catch."""

    steps: int = 3_000_000
    seconds: float = 6
    depth: int = 2_000
    string_length: int = 10_000_000
    items: int = 1_000_000
    memory: int = 100_000_000
    regex_seconds: float = 0.5
    tool_calls: int = 10_000

    def exceeded(self, setting: str, what: str) -> LimitError:
        return LimitError(
            f"{what} went past the limit of {getattr(self, setting):,}. "
            f"If that is intended, raise Limits.{setting} (--limit {setting}=N)."
        )


DEFAULT_LIMITS = Limits()


class Measured:
    """Marks a class whose instances can hold a program's values."""

    __slots__ = ()


class Meter:
    """Counts a run's work. One step is one node evaluated, or as much work in the library."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._steps = 0
        self._next_check = self._next_time_check = 0
        self._text_since_check = 0
        self._concatenated: list[str] = []
        self._concatenated_length = 0
        self._allocated = 0
        self._next_measurement = limits.memory // 2
        self._deadline = time.thread_time() + limits.seconds

    def step(self) -> bool:
        """Count a step, and say whether `check` is due."""
        self._steps += 1
        return self._steps > self._next_check

    def work(self, steps: int) -> None:
        """Count work that is about to be done outside the interpreter's own loop."""
        self._steps += steps
        if self._steps > self.limits.steps:
            raise self.limits.exceeded("steps", "The number of steps")
        if self._steps > self._next_time_check:
            self._next_time_check = self._steps + _STEPS_BETWEEN_CHECKS
            self.check_time()

    def reserve_text(self, length: float) -> None:
        """Account for a string before it is built."""
        self.check_text(length)
        self.reserve_bytes(2 * int(length))
        self._text_since_check += int(length)
        if self._text_since_check > self.limits.memory:  # All in one operation, such as a sort.
            raise self._out_of_memory()

    def reserve_items(self, count: float) -> None:
        """Account for an array, object, map or set before it is built."""
        self.check_items(count)
        self.reserve_bytes(256 * int(count))

    def reserve_bytes(self, size: int) -> None:
        self._allocated += size
        self.work(size // 4096)

    def check_text(self, length: float) -> None:
        if length > self.limits.string_length:
            raise self.limits.exceeded("string_length", "The size of a string")

    def check_items(self, count: float) -> None:
        if count > self.limits.items:
            raise self.limits.exceeded("items", "The size of a collection")

    def join(self, pieces: Iterable[str], separator: str = "") -> str:
        """`separator.join(pieces)`, which stops as soon as the result would be too long."""
        kept, length = [], -len(separator)
        for piece in pieces:
            self.work(1)
            kept.append(piece)
            self.check_text(length := length + len(piece) + len(separator))
        self.reserve_text(max(length, 0))
        return separator.join(kept)

    def concatenate(self, left: str, right: str) -> str:
        """`left + right`. A loop of `+=` drops most of its strings, so only live ones count."""
        self.check_text(length := len(left) + len(right))
        self.work(length // 65536)
        self._concatenated.append(joined := left + right)
        self._concatenated_length += length + _BYTES_PER_OBJECT
        if self._concatenated_length > self.limits.memory // 16:
            self._count_survivors()
        return joined

    def _count_survivors(self) -> None:
        """Count the strings that are still in use, except the latest two, which always are."""
        batch, self._concatenated = self._concatenated[:-2], self._concatenated[-2:]
        self._concatenated_length = 0
        references = list(map(sys.getrefcount, batch))  # The batch and this call make two.
        for text, count in zip(batch, references, strict=True):
            if count > 2:
                self.reserve_text(len(text))

    def collect(self, items: Iterable[T]) -> list[T]:
        """`list(items)`, which stops as soon as there are too many."""
        kept = list(islice(items, self.limits.items + 1))
        self.reserve_items(len(kept))
        return kept

    def check(self, roots: object) -> None:
        """Apply the limits that are too slow to check at every step."""
        self.work(0)
        self._text_since_check = 0
        used = self._allocated + self._steps * _BYTES_PER_STEP
        if used > self._next_measurement:
            free = self.limits.memory - _live_bytes(roots, self.limits.memory)
            if free < 0:
                raise self._out_of_memory()
            self._next_measurement = used + max(free // 2, self.limits.memory // 4)
        self._next_check = self._steps + _STEPS_BETWEEN_CHECKS

    def _out_of_memory(self) -> LimitError:
        return self.limits.exceeded("memory", "The total size of the program's values")

    def check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise self.limits.exceeded("seconds", "The computing time in seconds")

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Whatever else the thread does meanwhile, such as running tools, is not charged."""
        started = time.thread_time()
        yield
        self._deadline += time.thread_time() - started

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Make this the meter that `meter()` returns."""
        token = _current.set(self)
        try:
            yield
        except RecursionError:
            raise LimitError("A value is nested too deeply. Use a flatter structure.") from None
        finally:
            _current.reset(token)


_current: ContextVar[Meter] = ContextVar("meter")
meter = _current.get


@coroutine
def checkpoint() -> Generator[None, None, None]:
    """Hand control to the scheduler, which calls `Meter.check` and lets the event loop run."""
    yield


_HOLDERS: tuple[type, ...] = (
    *(Measured, list, dict, tuple, deque, partial, type(iter([]))),
    *(CellType, CoroutineType, GeneratorType, MethodType, FunctionType),
)


def _live_bytes(roots: object, enough: int) -> int:
    """The size of what `roots` keep alive, half-finished expressions included."""
    total, seen, waiting = 0, set(), [roots]
    counted = (str, *_HOLDERS)
    while waiting and total <= enough:
        for value in _held_by(waiting.pop()):
            if type(value) is float:
                total += 24
            elif id(value) not in seen and isinstance(value, counted):
                seen.add(id(value))
                total += sys.getsizeof(value) + _BYTES_PER_OBJECT
                if type(value) is not str:
                    waiting.append(value)
    return total


def _held_by(holder: object) -> Iterable[object]:
    if isinstance(holder, FunctionType):
        return holder.__closure__ or ()  # Its globals would lead out of the program.
    if isinstance(holder, dict):
        return [*holder, *holder.values()]  # The collector skips keys that are strings.
    return gc.get_referents(holder)
