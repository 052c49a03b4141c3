"""The description of an agent, from which an `Agent`, a cell and the command start their runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

from gptmagic.engine.program import KnownTools, starting_point
from gptmagic.errors import OptionError, warn
from gptmagic.language.document import ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.parser import parse
from gptmagic.language.program import Tool
from gptmagic.language.sources import InlineSource
from gptmagic.options import combine
from gptmagic.sdk.batch import Batch
from gptmagic.sdk.each_row import EachRow, Group
from gptmagic.sdk.estimate import Estimate, estimate_group
from gptmagic.sdk.example_rows import ExampleRows
from gptmagic.sdk.examples import Examples
from gptmagic.sdk.inputs import ParameterValues, Rows
from gptmagic.sdk.portable import without_keys
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Turn

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema


@dataclass(frozen=True)
class AgentSpec:
    """A program, with its own tools, the type of its answer, its options and its `values`."""

    script: Script
    known_tools: KnownTools = field(default_factory=KnownTools)
    name: str = ""
    schema: "Schema | None" = None
    options: Mapping[str, Any] = field(default_factory=dict)
    values: ParameterValues = field(default_factory=ParameterValues)

    def updated(self, options: Mapping[str, Any]) -> Self:
        """With more options, which may include `name` and `schema`. `examples` are read now."""
        options, schema = dict(options), self.schema
        if "examples" in options:
            given = options["examples"]
            options["examples"] = ExampleRows.of(() if given is None else given)
        if "schema" in options:
            from gptmagic.sdk.schema import Schema  # pydantic is slow to import

            kind = options.pop("schema")
            schema = None if kind is None else Schema(kind)
        name = options.pop("name", self.name)
        for per_call in {"input", "chat_state"} & options.keys():
            raise OptionError(f"An agent takes no {per_call}. Give its input when you call it.")
        return replace(self, name=name, schema=schema, options=combine(self.options, options))

    def check_examples(self, first: ToolDef) -> None:
        """Refuse examples that do not fit the tool `first`, and warn of examples left out."""
        if rows := self.options.get("examples"):
            for warning in Examples.of(rows, first, self.schema).take_warnings():
                warn(warning)

    def estimate(self, session: Session, rows: Rows) -> Estimate:
        return estimate_group(session, self.group(session, rows))

    def nearest_answers(self, session: Session, rows: Rows) -> list[object]:
        """For each row, the nearest example's answer as a typed value. No model is asked.

        As in `compare`, a row is never its own example. With no other, its answer is `None`.
        """
        group, options = self.group(session, rows), session.options(self.options)
        entry = session.wait_for(group.turn.load(options))
        if not (examples := group.turn.examples(options)):
            return [None] * len(rows.items)
        inputs = (input.text for input in group.inputs(entry, ""))
        found = (examples.nearest_answer(text, leave_one_out=True) for text in inputs)
        return [None if answer is None else group.turn.value(answer) for answer in found]

    def turn(self, session: Session, **how: Any) -> Turn:
        """A turn that may also name the session's tools, as they are now."""
        find_own = self.known_tools.follow()

        def find() -> KnownTools:
            return find_own().over(session.known_tools)

        return Turn(self.script, find(), schema=self.schema, name=self.name, find_tools=find, **how)

    def group(self, session: Session, rows: Rows) -> Group:
        """The agent's runs for `rows`, as one part of a batch."""
        return Group(self.turn(session), rows, self.values, self.options)

    def each(self, session: Session, rows: Rows, label: str = "") -> Batch:
        """Start a run for each of `rows`."""
        group = replace(self.group(session, rows), options={})
        return Batch(session, EachRow([group]), session.prepare(self.options), label)

    def load(self, session: Session) -> Tool:
        return session.wait_for(self.turn(session).load(session.options(self.options)))

    def first_tool(self, session: Session) -> ToolDef:
        """The tool that the program starts with.

        If the text shows that tool, the program is not loaded, so it may name undefined tools.
        """
        script = self.script
        tools = parse(script.text).tools if isinstance(script, InlineSource) else script
        first = tools[0] if isinstance(tools, list) and tools else None
        if first and first.instructions and not self.options.get("sub_tool"):
            return cast(ToolDef, first)
        return starting_point(self.load(session))[0].tool.definition

    def portable(self, session: Session) -> Self:
        """A copy that holds all that the agent takes from its session, apart from keys."""
        known_tools = self.known_tools.over(session.known_tools).used_by(self.load(session))
        options = without_keys(combine(session.defaults, self.options), session)
        return replace(
            self,
            known_tools=known_tools,
            options=options,
            values=ParameterValues(self.values.given),
        )
