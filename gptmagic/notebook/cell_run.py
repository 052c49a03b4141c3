"""What one cell started: a run and, for a chat, the turns that follow it."""

import uuid
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Self, TypeVar

from gptmagic.engine.events import RunState
from gptmagic.notebook.kernel import Origin
from gptmagic.notebook.widget.output import Saved
from gptmagic.options import variables
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.sdk.chat_file import check_chat_file, save_chat
from gptmagic.sdk.run import Run
from gptmagic.sdk.task import Turn

R = TypeVar("R", bound=Run)


@contextmanager
def owning(start: Callable[[], R]) -> Iterator[R]:
    """Start a run that ends if the block fails, even if an interrupt comes as it starts."""
    with ExitStack() as stack:
        with uninterrupted():
            run = start()
            stack.callback(run.abort)
        yield run
        stack.pop_all()


@dataclass(frozen=True)
class CellSettings:
    """What a cell's flags ask for, apart from the options of its run."""

    out: str | None = None
    run: str | None = None
    state_file: str | None = None
    quiet: bool = False
    answers: Mapping[str, str] = field(default_factory=dict)
    value_of: Callable[[Run], object] = attrgetter("answer")

    def updated(self, flags: Namespace) -> Self:
        """These settings, overridden by what `flags` ask for."""
        state_file = getattr(flags, "save_chat_state_file", None)
        check_chat_file(state_file)
        return replace(
            self,
            out=flags.out or self.out,
            run=flags.run or self.run,
            state_file=state_file or self.state_file,
            quiet=flags.quiet or self.quiet,
            answers={**self.answers, **variables(flags.answer or ())},
        )


@dataclass(eq=False)
class CellRun:
    """`run` is the latest turn, and `message` started it. `on_turn` is told of each new one."""

    run: Run
    settings: CellSettings
    namespace: MutableMapping[str, object]
    on_turn: Callable[["CellRun"], None]
    message: str = ""
    is_settled: bool = False
    turns: list[Saved] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_open(self) -> bool:
        """Whether the run is a chat that takes another message."""
        return self.run.is_chat and self.run.state is not RunState.FINISHED

    @property
    def has_failed_to_open(self) -> bool:
        """Whether this is a chat whose first turn failed or was stopped."""
        return self.is_open and self.run.error is not None and not self.run.lifecycle.task.frame

    @property
    def has_unsent_parameters(self) -> bool:
        """Whether a new message would take the place of the values that open the chat."""
        task = self.run.lifecycle.task
        has_parameters = isinstance(task, Turn) and bool(task.definition.parameters)
        return has_parameters and self.has_failed_to_open

    def send(self, message: str, **options: Any) -> Run:
        """Start the next turn. After a failed or stopped one, this starts from the turn before."""
        self.run = self.run.next_chat(message, **options)
        self.message, self.is_settled = message, False
        self.on_turn(self)
        return self.run

    def take_turns(self, origin: Origin) -> list[Saved]:
        """Move to this cell the turns that no output has: unsaved, or erased as it runs again."""
        taken = [
            turn
            for turn in self.turns
            if turn.is_missing or (origin.reruns(turn.origin) and not turn.has_failed)
        ]
        for turn in taken:
            turn.origin, turn.is_missing = origin, False
        return taken

    def bind_run(self) -> None:
        if self.settings.run:
            self.namespace[self.settings.run] = self.run

    def settle(self) -> None:
        """Bind the variables of a turn that has ended, or raise its error."""
        settings, self.is_settled = self.settings, True
        self.bind_run()
        self.run.text()
        if settings.state_file:
            save_chat(settings.state_file, self.run)
        if settings.out:
            self.namespace[settings.out] = settings.value_of(self.run)
