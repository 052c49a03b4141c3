"""The sandbox of one run or row."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gptmagic.errors import OptionError
from gptmagic.options import Options
from gptmagic.runtime import confinement
from gptmagic.runtime.digests import digest_of
from gptmagic.runtime.masking import Secrets
from gptmagic.runtime.parcels import Parcel, pack
from gptmagic.tools.namespace import Names

if TYPE_CHECKING:
    from gptmagic.tools.sandbox.interpreter import Interpreter


class Sandbox:
    """A sandbox starts nothing until it is used. `holds` are the names in its Python process.

    Only the rows of one `batch` wait for each other's processes. A run within a row has a bound of
    its own, since it would otherwise wait for the row that waits for it.
    """

    def __init__(self, options: Options, folder: Path, batch: "Sandbox | None" = None) -> None:
        self.holds: Names | None = None
        self._options = options
        self._folder = folder
        self._batch = batch
        self._has_slot = False
        self._home: TemporaryDirectory[str] | None = None
        self._interpreter: Interpreter | None = None

    async def check(self) -> None:
        """Refuse a run that is to be confined, and cannot be."""
        if not self._options.sandbox:
            return
        if reason := await asyncio.to_thread(confinement.obstacle):
            raise OptionError(f"This machine cannot run code in a sandbox. {reason}")
        if workspace := self._options.workspace:
            confinement.check_workspace(Path(workspace).expanduser())
        for path in self._listed:
            if not path.exists():
                raise OptionError(f"The sandbox cannot read {path}, which does not exist.")

    def add_secrets(self, secrets: Secrets, workspace: Path, code: str) -> None:
        """Remember the secrets in the `.env` files that `code` may read."""
        for path in (workspace, *self._listed):
            secrets.add_dotenv_files(path if path.is_dir() else path.parent, code)

    def settings(self, *, with_limits: bool) -> dict[str, str]:
        """What a confined call's result depends on, by the name of each flag."""
        options = self._options
        paths = {"--sandbox-read": digest_of(sorted(map(str, options.sandbox_read)))}
        limits = {
            "--sandbox-timeout": str(options.sandbox_timeout),
            "--sandbox-memory": str(options.sandbox_memory),
        }
        return paths | limits if with_limits else paths

    def policy(self, workspace: Path) -> confinement.Policy:
        self._home = self._home or confinement.new_home()
        memory = self._options.sandbox_memory
        return confinement.Policy.of(self._listed, workspace, Path(self._home.name), memory)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The time of one piece of Python. A process that fails meanwhile is ended."""
        async with self._turn:
            if not self._has_slot:
                self._has_slot = await (self._batch or self)._slots.acquire()
            try:
                yield
            except BaseException:
                await self._end_interpreter()
                raise

    def interpreter_at(self, names: Names) -> "Interpreter | None":
        """The process that goes on from `names`, if it still runs."""
        current = self._interpreter
        return current if current and current.is_alive and self.holds is names else None

    async def start_interpreter(self, workspace: Path, parcels: list[Parcel]) -> "Interpreter":
        from gptmagic.tools.sandbox.interpreter import Interpreter  # pydantic is slow to import

        await self._end_interpreter()
        self._interpreter = interpreter = Interpreter(self._options)
        await interpreter.start(self.policy(workspace), parcels)
        return interpreter

    async def aclose(self) -> None:
        try:
            await self._end_interpreter()
        finally:
            if self._has_slot:
                self._has_slot = False
                (self._batch or self)._slots.release()
            if self._home:
                self._home.cleanup()

    @cached_property
    def _listed(self) -> list[Path]:
        given = self._options.sandbox_read
        return [(self._folder / Path(path).expanduser()).resolve() for path in given]

    @cached_property
    def _turn(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self._options.max_parallel_commands)

    async def _end_interpreter(self) -> None:
        interpreter, self._interpreter, self.holds = self._interpreter, None, None
        if interpreter:
            await interpreter.aclose()


def check_variables(variables: Mapping[str, object]) -> None:
    """Refuse now what the sandbox would refuse later. Without the extra, the run is refused."""
    if find_spec("cloudpickle"):
        parcel_of(variables)


def parcel_of(variables: Mapping[str, object]) -> Parcel:
    """Copies of the user's `variables`. One that cannot be copied is refused."""
    parcel, refused = pack(variables)
    if refused:
        named = ", ".join(f"{name} ({error})" for name, error in refused.items())
        raise OptionError(
            f"The sandbox gets copies of the variables, and these cannot be copied: {named}. "
            "Pass their data instead, or offer a function that uses them as a tool."
        )
    return parcel
