"""A GPTScript program as a Python function."""

import inspect
import json
import keyword
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

from gptmagic.engine.call_base import CallBase
from gptmagic.engine.program import KnownTools
from gptmagic.engine.voting import as_first_prompt
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Tool
from gptmagic.language.sources import InlineSource
from gptmagic.models.messages import Json
from gptmagic.runtime.aborting import starts_runs
from gptmagic.runtime.masking import masked
from gptmagic.sdk.agent_parts import parts_of
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.client import Program, script_of
from gptmagic.sdk.current import current_session
from gptmagic.sdk.estimate import Estimate
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.partitions import first_sample
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import calling_tool
from gptmagic.sdk.spec import AgentSpec
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, JsonText
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.functions.lookup import ToolMaker, by_name
from gptmagic.tools.functions.uses import uses_of
from gptmagic.tools.namespace import AgentVariables
from gptmagic.wording import one_line

_UNNAMED = "agent"


class Agent(ToolMaker):
    """A GPTScript program that you call as a Python function.

    The arguments of a call are the program's `Param`s. If the program has no `Param`, a call takes
    one argument, which is the program's input.

    Args:
        source: The program's text, the `Path` of its file, or anything else that
            `GPTScript.evaluate` takes.
        functions: The functions and other agents that the program uses as tools.
        options: Run options, such as `examples` and `votes`. In addition, `schema` sets the type
            of the answer, and `name` names the agent.
    """

    def __init__(
        self,
        source: "Program | os.PathLike[str] | AgentSpec",
        *functions: Callable[..., object],
        **options: Any,
    ) -> None:
        if isinstance(source, os.PathLike):
            source = AgentSpec(str(Path(source).absolute()), KnownTools((), by_name(functions)))
        elif not isinstance(source, AgentSpec):
            source = AgentSpec(*script_of(source, functions))
        spec = source.updated(options)
        if isinstance(variables := spec.options.get("vars"), dict) and not calling_tool():
            spec = spec.updated({"vars": AgentVariables(variables)})
        first = spec.first_tool(current_session())
        spec.check_examples(first)
        self.__setstate__((spec, first, None))

    def __repr__(self) -> str:
        return masked(f"<Agent {self.__name__}{self.__signature__}>")

    @starts_runs
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.start(*args, **kwargs).answer

    @starts_runs
    def start(self, /, *args: Any, **kwargs: Any) -> Run:
        """Start a call, and return its `Run`. Await the run or read `run.answer` for the answer."""
        opening, session = self._opening(args, kwargs), current_session()
        spec = self._sampled(opening.text, is_random=False)
        turn = spec.turn(session, opening=opening)
        shown = (*map(_brief, args), *(f"{name}={_brief(v)}" for name, v in kwargs.items()))
        run = session.start(turn, spec.options, f"{self.__name__}({', '.join(shown)})")
        session.watch(run, spec.values.answers)
        return run

    @starts_runs
    def each(self, rows: object, /, **arguments: object) -> Batch:
        """Start a call for each row of a frame or item of a list. All calls get the `arguments`."""
        values, session = self._values(arguments), current_session()
        is_random = self._pickled_by not in {None, os.getpid()} and bool(
            as_first_prompt(self._first, session.options(self.spec.options)).temperature
        )
        spec = replace(self._sampled(None, is_random=is_random), values=values)
        batch = spec.each(session, Rows.of(rows), self.__name__)
        session.watch(batch, values.answers)
        batch.wait_until_read()
        return batch

    def estimate(self, rows: object, /, **arguments: object) -> Estimate:
        """The requests, tokens and cost that `each` would probably take. Nothing is run."""
        spec = replace(self.spec, values=self._values(arguments))
        return spec.estimate(current_session(), Rows.of(rows))

    def using(self, **options: Any) -> "Agent":
        """Return a copy of this agent with these options changed."""
        return Agent(self.spec, **options)

    def as_tool(self, name: str, declaration: Declaration) -> Tool:
        first = self._first
        text = {"input": {"type": "string", "description": "The task, or the text to work on"}}
        args = first.args if first.parameters else {"type": "object", "properties": text}
        description = declaration.description or first.description
        definition = ToolDef(name=declaration.name or name, description=description, args=args)
        return Tool(definition, native=_AgentCall(self.spec, first, bool(declaration.confirm)))

    def parts(self) -> Mapping[str, object]:
        return parts_of(self.spec)

    def __copy__(self) -> Self:
        return self  # it never changes, and a copy by way of pickle would have no keys

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> tuple[AgentSpec, ToolDef, int]:
        return self.spec.portable(current_session()), self._first, os.getpid()

    def __setstate__(self, state: tuple[AgentSpec, ToolDef, int | None]) -> None:
        self.spec, self._first, self._pickled_by = spec, first, _ = state
        self._declared = {_identifier(name): name for name in first.parameters}
        self.__name__ = self.__qualname__ = spec.name or first.name or _UNNAMED
        self.__signature__ = _signature(spec, first)
        self.__doc__ = _docstring(first)

    def _values(self, arguments: Mapping[str, object]) -> ParameterValues:
        """The agent's own parameter values, plus the `arguments` that all rows share."""
        named = {self._declared.get(name, name): value for name, value in arguments.items()}
        return replace(self.spec.values, given={**self.spec.values.given, **named})

    def _sampled(self, input: str | None, *, is_random: bool) -> AgentSpec:
        """The description for a call with `input`, or for a batch, as a part of a larger job."""
        spec, first = self.spec, first_sample((self.__name__, input), is_random=is_random)
        return spec.updated({"sample": spec.options.get("sample", 0) + first}) if first else spec

    def _opening(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Input:
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        if not self._declared:
            return Input.of(bound.arguments.get("input", ""))
        given = {self._declared[name]: value for name, value in bound.arguments.items()}
        values = _defaults(self.spec, self._first) | given
        return Input().adding({n: values[n] for n in self._first.parameters if n in values})


class _AgentCall(Body):
    """An agent under `Tools`. Unlike a function it blocks no thread, so that many run at once.

    As with a sub-agent, each step within it is reused or not by itself.
    """

    kind = CallKind.FUNCTION

    def __init__(self, spec: AgentSpec, first: ToolDef, confirm: bool) -> None:
        self._spec = spec
        self._first = first
        self._confirm = confirm
        # Its steps are then in a journal of its own.
        self.has_effects = bool(spec.options.get("save_state") or spec.options.get("resume"))
        self.source = (
            spec.script.text if isinstance(spec.script, InlineSource) else repr(spec.script)
        )

    @property
    def result_schema(self) -> Json:
        if self._spec.schema:
            return self._spec.schema.schema
        return {} if self._first.json_response else {"type": "string"}

    def uses(self, call: Invocation) -> dict[str, str]:
        return uses_of({f"{call.tool.name}.{n}": part for n, part in parts_of(self._spec).items()})

    def approval(self, call: Invocation) -> Approval | None:
        detail = f"{call.tool.name}({call.input})"
        return Approval("Call an agent", detail) if self._confirm else None

    async def run(self, call: Invocation) -> str:
        spec, arguments = self._spec, call.arguments
        if self._first.parameters:
            opening = Input().adding(_defaults(spec, self._first)).adding(arguments)
            opening = opening if arguments else Input(call.input).adding(spec.values.given)
        else:
            opening = Input.of(arguments["input"] if [*arguments] == ["input"] else call.input)
        session = current_session()
        context = session.prepare(spec.options, caller=cast(CallBase, call))
        run = Run(session, spec.turn(session, opening=opening), context)
        await run.lifecycle.drive()
        text = run.text()
        if run.is_chat:
            raise ToolError(f"{call.tool.name} is a chat. Use --define for one under Tools.")
        if spec.schema:
            return JsonText(spec.schema.json_in(text))
        return JsonText(json.dumps(run.answer)) if self._first.json_response else text


def _identifier(name: str) -> str:
    """The parameter `first-name` is `first_name` in Python, and `from` is `from_`."""
    name = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name


def _defaults(spec: AgentSpec, first: ToolDef) -> dict[str, object]:
    return spec.values.given_to(first.parameters)


def _signature(spec: AgentSpec, first: ToolDef) -> inspect.Signature:
    """A parameter is required unless it has a default, or its JSON schema says otherwise."""
    make, kind = inspect.Parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD
    required = (first.args or {}).get("required", first.parameters)
    defaults: dict[str, object] = {name: None for name in first.parameters if name not in required}
    defaults |= _defaults(spec, first)
    parameters = [make(_identifier(n), kind) for n in first.parameters if n not in defaults]
    parameters += [make(_identifier(n), kind, default=value) for n, value in defaults.items()]
    answer = spec.schema.kind if spec.schema else Any if first.json_response else str
    try:
        return inspect.Signature(
            parameters or [make("input", kind, default="")], return_annotation=answer
        )
    except ValueError as error:
        raise OptionError(
            f"These parameters cannot be the arguments of a Python function: {error}."
        ) from None


def _docstring(first: ToolDef) -> str:
    """Servers publish a function's docstring, so it holds none of the instructions."""
    about = ((_identifier(n), p.get("description", "")) for n, p in first.parameters.items())
    lines = "".join(f"\n    {name}: {text}" for name, text in about)
    opening = first.description or "An agent."
    return f"{opening}\n\nArgs:{lines}" if lines else opening


def _brief(value: object) -> str:
    is_plain = isinstance(value, str | int | float | None)
    return one_line(masked(repr(value)), 60) if is_plain else type(value).__name__
