"""A GPTScript program as a Python function."""

import inspect
import json
import keyword
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from gptmagic.engine.program import KnownTools, load_program, starting_point
from gptmagic.errors import OptionError, ToolError
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.parser import parse
from gptmagic.language.program import Tool
from gptmagic.language.sources import InlineSource, public_url
from gptmagic.models.messages import Json
from gptmagic.options import variables
from gptmagic.runtime.masking import is_secret_name, masked
from gptmagic.sdk.agent_run import AgentRun, AgentTurn, InnerRun
from gptmagic.sdk.batch import Batch, Group
from gptmagic.sdk.client import Program, script_of
from gptmagic.sdk.inputs import Input, ParameterValues, Rows
from gptmagic.sdk.launcher import Launcher
from gptmagic.sdk.run import RunSetup
from gptmagic.sdk.session import current_session
from gptmagic.tools.base import Approval, Body, CallKind, Invocation, JsonText
from gptmagic.tools.functions.declaration import Declaration
from gptmagic.tools.functions.lookup import ToolMaker, by_name, named_functions
from gptmagic.wording import one_line

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema

R = TypeVar("R", bound=AgentRun)
_KEYS = ("api_key", "logins", "credential_override")
_WITH_URLS = {"base_url", "default_model", "default_model_provider"}
_UNNAMED = "agent"


@dataclass(frozen=True)
class AgentSpec:
    """All that makes an agent. `arguments` are default values, and `answers` fill in forms."""

    script: Script
    known_tools: KnownTools = field(default_factory=KnownTools)
    name: str = ""
    schema: "Schema | None" = None
    options: Mapping[str, Any] = field(default_factory=dict)
    arguments: Mapping[str, object] = field(default_factory=dict)
    answers: Mapping[str, str] = field(default_factory=dict)

    def updated(self, options: Mapping[str, Any]) -> Self:
        """With more options, which may include `name` and `schema`."""
        options, schema = dict(options), self.schema
        if "schema" in options:
            from gptmagic.sdk.schema import Schema  # pydantic is slow to import

            kind = options.pop("schema")
            schema = None if kind is None else Schema(kind)
        name = options.pop("name", self.name)
        for per_call in {"input", "chat_state"} & options.keys():
            raise OptionError(f"An agent takes no {per_call}. Give its input when you call it.")
        options = Launcher.combine(self.options, options)
        return replace(self, name=name, schema=schema, options=options)

    def turn(self, opening: Input | None = None) -> AgentTurn:
        """It names the session's tools as they are now, where it has none of its own."""
        outer, own = current_session().known_tools, self.known_tools
        names = {tool.name.lower() for tool in own.defined} | set(map(str.lower, own.namespace))
        defined = [*own.defined, *(t for t in outer.defined if t.name.lower() not in names)]
        known_tools = KnownTools(defined, {**outer.namespace, **own.namespace})
        return AgentTurn(
            self.script,
            known_tools,
            answer_format=self.schema,
            opening=opening or Input(),
            name=self.name,
        )

    def setup(self, caller: Invocation | None = None) -> RunSetup:
        session = current_session()
        return session.launcher.prepare(self.options, defaults=session.defaults, caller=caller)

    def load(self) -> Tool:
        launcher = current_session().launcher
        loading = load_program(self.script, self.turn().known_tools, launcher.options(self.options))
        return launcher.wait_for(loading)

    def first_tool(self) -> ToolDef:
        """If its text tells, the program is not loaded, and may name what is yet to be defined."""
        script = self.script
        tools = parse(script.text).tools if isinstance(script, InlineSource) else script
        first = tools[0] if isinstance(tools, list) and tools else None
        if first and first.instructions and not self.options.get("sub_tool"):
            return cast(ToolDef, first)
        return starting_point(self.load())[0].tool.definition

    def portable(self) -> Self:
        """With all that it takes from its session, and with no key."""
        used = {
            link.reference.source.partition(".")[0]
            for tool in self.load().reachable()
            for links in tool.links.values()
            for link in links
            if isinstance(link.tool.native, Body) and link.tool.native.kind is CallKind.FUNCTION
            if not link.tool.module
        }
        known_tools = self.turn().known_tools
        known = dict(named_functions(known_tools.namespace)) | dict(known_tools.namespace)
        options = Launcher.combine(current_session().defaults, self.options)
        options = {name: value for name, value in options.items() if value is not None}
        for name in _KEYS:
            options.pop(name, None)
        env = variables(options.pop("env")).items()
        options["env"] = {n: v for n, v in env if not is_secret_name(n) and masked(v) == v}
        for name in options.keys() & _WITH_URLS:  # one may hold a password, or a key in its query
            options[name] = re.sub(r"https?://\S+", lambda url: public_url(url[0]), options[name])
        known_tools = KnownTools(known_tools.defined, {name: known[name] for name in sorted(used)})
        return replace(self, known_tools=known_tools, options=options, answers={})


class Agent(ToolMaker):
    """A GPTScript program as a function of its parameters, or of its input if it has none.

    Args:
        source: The program, as for `GPTScript.evaluate`, or the `Path` of its file.
        functions: Functions and other agents that it names.
        options: Those of a run, and `schema` for the type of its answer, and its `name`.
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
        self.__setstate__((spec, spec.first_tool()))

    def __repr__(self) -> str:
        return masked(f"<Agent {self.__name__}{self.__signature__}>")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.start(*args, **kwargs).answer

    def start(self, /, *args: Any, **kwargs: Any) -> AgentRun:
        """Start a call. Its run gives the answer when it is awaited, or as `answer`."""
        opening = self._opening(args, kwargs)
        shown = (*map(_brief, args), *(f"{name}={_brief(v)}" for name, v in kwargs.items()))
        label = f"{self.__name__}({', '.join(shown)})"
        setup = self.spec.setup()
        return self._watched(AgentRun(self.spec.turn(opening), setup, label), setup)

    def each(self, rows: object, /, **arguments: object) -> Batch:
        """Start a call for each row of a frame, or each item. All share the `arguments`."""
        group = replace(self.group(rows, **arguments), options={})
        setup = self.spec.setup()
        return self._watched(Batch([group], setup, self.__name__), setup)

    def group(self, rows: object, /, **arguments: object) -> Group:
        """Its calls for `rows`, as one part of a larger `Batch`."""
        named = {self._declared.get(name, name): value for name, value in arguments.items()}
        values = ParameterValues({**self.spec.arguments, **named}, answers=self.spec.answers)
        return Group(self.spec.turn(), Rows.of(rows), values, self.spec.options)

    def using(self, **options: Any) -> "Agent":
        """A copy with other options."""
        return Agent(self.spec, **options)

    def as_tool(self, name: str, declaration: Declaration) -> Tool:
        first = self._first
        text = {"input": {"type": "string", "description": "The task, or the text to work on"}}
        args = first.args if first.parameters else {"type": "object", "properties": text}
        description = declaration.description or first.description
        definition = ToolDef(name=declaration.name or name, description=description, args=args)
        return Tool(definition, native=_AgentCall(self.spec, first, bool(declaration.confirm)))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and a copy by way of pickle would have no keys

    def __getstate__(self) -> tuple[AgentSpec, ToolDef]:
        return self.spec.portable(), self._first

    def __setstate__(self, state: tuple[AgentSpec, ToolDef]) -> None:
        self.spec, self._first = spec, first = state
        self._declared = {_identifier(name): name for name in first.parameters}
        self.__name__ = self.__qualname__ = spec.name or first.name or _UNNAMED
        self.__signature__ = _signature(spec, first)
        self.__doc__ = _docstring(first)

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

    def _watched(self, run: R, setup: RunSetup) -> R:
        if not (setup.parent and setup.parent.takes_questions):
            quiet = setup.options.quiet or setup.parent is not None
            current_session().watch(run, self.spec.answers, quiet=quiet)
        return run


class _AgentCall(Body):
    """An agent under `Tools`. Unlike a function it blocks no thread, so that many run at once."""

    kind = CallKind.FUNCTION

    def __init__(self, spec: AgentSpec, first: ToolDef, confirm: bool) -> None:
        self._spec = spec
        self._first = first
        self._confirm = confirm
        self.source = (
            spec.script.text if isinstance(spec.script, InlineSource) else repr(spec.script)
        )

    @property
    def result_schema(self) -> Json:
        if self._spec.schema:
            return self._spec.schema.schema
        return {} if self._first.json_response else {"type": "string"}

    def approval(self, call: Invocation) -> Approval | None:
        detail = f"{call.tool.name}({call.input})"
        return Approval("Call an agent", detail) if self._confirm else None

    async def run(self, call: Invocation) -> str:
        spec, arguments = self._spec, call.arguments
        if self._first.parameters:
            opening = Input().adding(_defaults(spec, self._first)).adding(arguments)
            opening = opening if arguments else Input(call.input).adding(spec.arguments)
        else:
            opening = Input.of(arguments["input"] if [*arguments] == ["input"] else call.input)
        turn = spec.turn(opening)
        run = InnerRun(turn, spec.setup(call))
        await run.run_to_end()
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
    return ParameterValues(spec.arguments).given_to(first.parameters)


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
        raise OptionError(f"These parameters cannot be a function's: {error}.") from None


def _docstring(first: ToolDef) -> str:
    about = ((_identifier(n), p.get("description", "")) for n, p in first.parameters.items())
    lines = "".join(f"\n    {name}: {text}" for name, text in about)
    opening = first.description or first.instructions.removeprefix("!!")
    return f"{opening}\n\nArgs:{lines}" if lines else opening


def _brief(value: object) -> str:
    is_plain = isinstance(value, str | int | float | None)
    return one_line(masked(repr(value)), 60) if is_plain else type(value).__name__
