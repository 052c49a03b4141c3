"""How a built-in tool is declared."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from gptmagic.errors import ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.reference import compact_json
from gptmagic.tools.base import Approval, Body, CallKind, Invocation

Arguments = Mapping[str, str]
Action = Callable[[Invocation, Arguments], Awaitable[str]]
Guard = Callable[[Invocation, Arguments], Approval | None]
# These read or end the conversation that calls them, so a reused result would be wrong.
_ABOUT_THE_RUN = ("sys.chat.", "sys.context", "sys.abort")


class Builtin(Body):
    """An action whose docstring describes it to the model.

    The action gets every parameter as text, which is empty for an optional one left out.
    """

    kind = CallKind.BUILTIN

    def __init__(
        self,
        name: str,
        action: Action,
        required: Arguments,
        optional: Arguments,
        guard: Guard | None,
        read_only: bool = False,
        can_be_confined: bool = False,
    ) -> None:
        self.name = name
        self.has_effects = not name.startswith(_ABOUT_THE_RUN)
        self.is_read_only = read_only
        self.can_be_confined = can_be_confined
        self._action = action
        self._required = list(required)
        self._guard = guard
        properties = {
            parameter: {"type": "string", "description": description}
            for parameter, description in {**required, **optional}.items()
        }
        schema = {"type": "object", "properties": properties}
        self.definition = ToolDef(
            name=name,
            description=action.__doc__ or "",
            args={**schema, "required": self._required} if required else schema,
        )

    def approval(self, call: Invocation) -> Approval | None:
        try:
            return self._guard(call, self._arguments(call)) if self._guard else None
        except (OSError, ValueError, RuntimeError) as error:
            raise self._failure(call, error) from None

    async def run(self, call: Invocation) -> str:
        try:
            return await self._action(call, self._arguments(call))
        except (OSError, ValueError) as error:
            raise self._failure(call, error) from None

    def _arguments(self, call: Invocation) -> Arguments:
        given = {name.lower(): value for name, value in call.arguments.items() if value is not None}
        if missing := [name for name in self._required if name.lower() not in given]:
            raise ToolError(f"{self.name} needs the argument {missing[0]!r}.")
        values = {name: given.get(name.lower(), "") for name in self.definition.parameters}
        return {k: v if isinstance(v, str) else compact_json(v) for k, v in values.items()}

    def _failure(self, call: Invocation, error: Exception) -> ToolError:
        if isinstance(error, OSError) and error.filename:
            name = Path(error.filename).as_posix().removeprefix(f"{call.folder.as_posix()}/")
            return ToolError(f"{self.name} failed on {name}: {error.strerror}.")
        return ToolError(f"{self.name} failed: {error}")


def builtin(
    name: str,
    required: Arguments | None = None,
    optional: Arguments | None = None,
    *,
    guard: Guard | None = None,
    read_only: bool = False,
    can_be_confined: bool = False,
) -> Callable[[Action], Builtin]:
    """Declare a built-in, with a description of each parameter. `guard` says what to ask first."""
    return lambda action: Builtin(
        name, action, required or {}, optional or {}, guard, read_only, can_be_confined
    )
