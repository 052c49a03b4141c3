"""Makes a program's input of Python values: of its parameters, and of the rows of a batch."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

from gptmagic.engine.case import Case
from gptmagic.engine.program import input_text, starting_point
from gptmagic.engine.run_context import RunContext
from gptmagic.errors import OptionError
from gptmagic.language.diagnostics import references
from gptmagic.language.document import ToolDef
from gptmagic.language.naming import offered_tools
from gptmagic.language.program import Tool
from gptmagic.language.reference import json_fields
from gptmagic.language.sharing import Role, links_in_role
from gptmagic.options import Options
from gptmagic.runtime.attachments import is_attachable
from gptmagic.runtime.interning import interning
from gptmagic.runtime.tables import Table, is_table
from gptmagic.runtime.values import Converter, Purpose, fields_of_row, unwrap
from gptmagic.sdk.attaching import attach_files
from gptmagic.tools.bodies import body_of
from gptmagic.tools.functions.pictures import data_url
from gptmagic.tools.simple import Forward
from gptmagic.wording import one_line, suggestion

_MOST_FILES = 20  # a longer list of paths is there for its names
NO_FIELDS: Mapping[str, object] = MappingProxyType({})  # an item that fills no parameter


@interning("text")
@dataclass(frozen=True)
class Input:
    """A program's input, `warnings` on what did not reach it whole, and the `files` that it names.

    The paths of those files stay in the text, for the tools that expect a path. The input of a
    whole conversation has the user's `later` messages, and that of a test has its `case`.
    """

    text: str = ""
    warnings: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    later: tuple["Input", ...] = ()
    case: Case | None = None

    @property
    def key(self) -> str:
        """What tells one row from another."""
        if self.case:
            return input_text([self.text, self.case.as_row()])
        return input_text([m.text for m in (self, *self.later)]) if self.later else self.text

    @classmethod
    def of(cls, value: object) -> "Input":
        data, warnings, files = as_data(value, "The input")
        return cls(input_text(data), warnings, files)

    def adding(self, values: Mapping[str, object]) -> "Input":
        """This input with `values` as more fields. Plain text becomes the field `input`."""
        if not values:
            return self
        text, warnings, files = self.text, self.warnings, self.files
        fields = json_fields(text) or ({"input": text} if text.strip() not in {"", "{}"} else {})
        replaced = {name.lower() for name in values}
        fields = {name: value for name, value in fields.items() if name.lower() not in replaced}
        for name, value in values.items():
            fields[name], lost, named = as_data(value, f"The parameter {name}")
            warnings, files = warnings + lost, files + named
        return Input(input_text(fields), warnings, files)

    def deliver(self, run_context: RunContext, entry: Tool) -> str:
        """The text for `entry`. The run shows the warnings."""
        whole = self.with_files(entry, run_context.options)
        run_context.notices += whole.warnings
        return whole.text

    def with_files(self, entry: Tool, options: Options) -> "Input":
        """This input with the content of its files, unless `entry` is code."""
        start, colleagues = starting_point(entry)
        if not (self.files and is_read_by_a_model(start.tool)):
            return self
        has_tools = bool(offered_tools(start.tool, colleagues)) or _passes_input(start.tool)
        text, warnings = attach_files(self.text, self.files, options, has_tools=has_tools)
        return Input(text, (*self.warnings, *warnings))


@dataclass(frozen=True)
class Rows:
    """The `items` of a batch, each with its label.

    `index` is the pandas index that they came with, and `beside` has the fields that name each
    item of a series: those of its index, and last its own.
    """

    items: Sequence[object]
    labels: Sequence[object]
    index: Any = None
    beside: Sequence[Mapping[Any, object]] = ()

    @classmethod
    def of(cls, source: object, name: str = "the argument") -> "Rows":
        """The rows of a frame, or the items of anything else that is iterable."""
        if isinstance(source, Rows):
            return source
        if is_table(source):
            return cls._of_table(Table(source))
        if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            kind = type(source).__name__
            raise OptionError(f"Rows must be a list or a DataFrame, but {name} is a {kind}.")
        items = list(unwrap(source) if isinstance(source, Set) else source)
        if _are_column_names(items, source):
            raise OptionError(
                f"Rows must be a list or a DataFrame, but {name} gives only the names of its "
                "columns. Convert it to a pandas, polars or Arrow frame."
            )
        return cls(items, range(len(items)))

    @classmethod
    def _of_table(cls, table: Table) -> "Rows":
        rows, index = table.rows(), table.index
        levels = zip(table.names, index.names if table.label_count else (), strict=False)
        for unnamed in [column for column, name in levels if name is None]:
            for row in rows:
                del row[unnamed]
        labels = range(len(rows)) if index is None else list(index)
        if table.is_series:
            return cls([row[table.names[-1]] for row in rows], labels, index, rows)
        return cls(rows, labels, index)

    def alike(self, answers: list[object]) -> Any:
        """`answers` as a list, or as a Series on the rows' own index."""
        if self.index is None:
            return answers
        return sys.modules["pandas"].Series(answers, index=self.index, dtype=object)


@dataclass(frozen=True)
class ParameterValues:
    """Where parameters get their values, in this order, unless a row has them.

    The program's input comes between `given` and the `variables` of a notebook.
    """

    given: Mapping[str, object] = field(default_factory=dict)
    variables: Mapping[str, object] = field(default_factory=dict)
    answers: Mapping[str, str] = field(default_factory=dict)

    def given_to(self, declared: Collection[str]) -> dict[str, object]:
        """The `given` values, as they are `declared`. Any other name is an error."""
        for name in self.given:
            if name.lower() not in map(str.lower, declared):
                advice = suggestion(name, declared) or f" Add 'Param: {name}: what it is'."
                raise OptionError(f"The program has no parameter {name!r}.{advice}")
        return select(self.given, declared)

    def input(self, entry: Tool, text: str) -> Input:
        """The input `text` with the parameters that it lacks or that are `given`."""
        return Input(text).adding(self._values(entry, text, parameters_of(entry)))

    def missing(self, entry: Tool, text: str) -> list[str]:
        declared = parameters_of(entry)
        known = _in_text(text, declared) | self._values(entry, text, declared)
        return [name for name in declared if name not in known]

    def completed(self, entry: Tool, text: str) -> Input:
        """The input `text` with the parameters that it lacks. Those that it has stay."""
        declared = parameters_of(entry)
        own, values = _in_text(text, declared), self._values(entry, text, declared)
        return Input(text).adding({n: value for n, value in values.items() if n not in own})

    def inputs(self, entry: Tool, text: str, rows: Rows) -> list[Input]:
        """The input of each row. Only the fields that the parameters name leave a row."""
        declared = parameters_of(entry)
        own = self._of_rows(entry, text, rows) if declared else []
        in_rows = {name for values in own for name in values}
        # A variable with the name of a column is a leftover, and must not fill that column's gaps.
        shared = self._values(entry, text, [name for name in declared if name not in in_rows])
        common = Input(text).adding(shared)
        if not declared:
            return [_whole(item, common) for item in rows.items]
        known = _in_text(text, declared) | shared
        lacking = [name for name in declared if name not in known]
        inputs = []
        for label, values in zip(rows.labels, own, strict=True):
            left_out = (_left_out(name, entry, label) for name in lacking if name not in values)
            row = common.adding(values)
            inputs.append(replace(row, warnings=(*row.warnings, *left_out)))
        return inputs

    def _values(self, entry: Tool, text: str, wanted: Collection[str]) -> dict[str, object]:
        declared = parameters_of(entry)
        given = self.given_to(declared)
        known = _in_text(text, declared) | given
        variables, answers = self._variables(entry), select(self.answers, declared)
        found = {name: answers[name] for name in wanted if name in answers} | variables
        return {n: found[n] for n in wanted if n in found and n not in known} | given

    def _variables(self, entry: Tool) -> dict[str, object]:
        if starting_point(entry)[0].tool.is_remote:
            return {}
        found = ((n, self.variables[n]) for n in parameters_of(entry) if n in self.variables)
        return {n: value for n, value in found if not _is_code(value)}

    def _of_rows(self, entry: Tool, text: str, rows: Rows) -> list[dict[str, object]]:
        """The parameters that each row supplies."""
        declared, free = parameters_of(entry), self._free(entry, text, rows)
        supplied = []
        for position, item in enumerate(rows.items):
            beside = rows.beside[position] if rows.beside else {}
            named = select(beside, declared)
            fields = select(fields_of_row(item), declared)
            if fields or (beside and select({list(beside)[-1]: item}, declared)):
                supplied.append(named | fields)
            elif item is NO_FIELDS:
                supplied.append(named)
            elif isinstance(item, Mapping):
                raise OptionError(
                    f"No parameter ({', '.join(declared)}) is among the row's fields "
                    f"({one_line(', '.join(map(str, item)), 200)}). Name a parameter after a field."
                )
            else:
                name = next(iter([n for n in free if n not in named] or free), "item")
                supplied.append(named | {name: item})
        return supplied

    def _free(self, entry: Tool, text: str, rows: Rows) -> list[str]:
        """The parameters that a plain item may fill, the likeliest first."""
        declared, variables = parameters_of(entry), self._variables(entry)
        taken = select({**json_fields(text), **self.given}, declared)
        answered = select(self.answers, declared)

        def rank(name: str) -> tuple[bool, bool, bool]:
            is_set = name in variables
            is_left_by_a_loop = is_set and any(_is_same(variables[name], i) for i in rows.items)
            return name in answered, is_set, not is_left_by_a_loop

        return sorted((name for name in declared if name not in taken), key=rank)


def _are_column_names(items: list[object], source: object) -> bool:
    """Whether `source` is a frame of an unknown library, which iterates as pandas does."""
    columns = getattr(source, "columns", None)
    is_plain = bool(items) and all(isinstance(item, str | int) for item in items)
    return (
        is_plain
        and isinstance(columns, Iterable)
        and list(map(str, columns)) == list(map(str, items))
    )


def parameters_of(entry: Tool) -> dict[str, Any]:
    return starting_point(entry)[0].tool.definition.parameters


def select(values: Mapping[Any, object], declared: Iterable[str]) -> dict[str, object]:
    """The `values` of the `declared` names, spelt as declared. An exact match comes first."""
    folded = {str(name).lower(): value for name, value in values.items()}
    return {n: values.get(n, folded[n.lower()]) for n in declared if n.lower() in folded}


def _in_text(text: str, declared: Collection[str]) -> dict[str, object]:
    """The parameters that the input `text` supplies. Plain text is a lone parameter's value."""
    fields = json_fields(text)
    if text.strip() not in {"", "{}"} and not fields and len(declared) == 1:
        return dict.fromkeys(declared, text)
    return select(fields, declared)


def _whole(item: object, common: Input) -> Input:
    if isinstance(item, Mapping):
        return common.adding({str(name): value for name, value in item.items()})
    return common.adding({"item": item}) if common.text else Input.of(item)


def _left_out(name: str, entry: Tool, label: object) -> str:
    """The warning for a parameter that a row lacks. If the program uses it, that is an error."""
    if uses(starting_point(entry)[0].tool.definition, name):
        raise OptionError(
            f"The program uses ${{{name}}}, but row {one_line(str(label))} has no field {name!r}. "
            f"Add that column, or give all rows one value, as with -p {name}=VALUE."
        )
    return f"Warning: nothing supplies the parameter {name!r}, so it is left out."


def uses(definition: ToolDef, name: str) -> bool:
    """Whether the tool's text has `${name}`."""
    passed = (a.value for *_, reference in references(definition) for a in reference.arguments)
    use = re.compile(rf"\$(\{{{re.escape(name)}\}}|{re.escape(name)}\b)", re.IGNORECASE)
    return any(map(use.search, (definition.instructions, *passed)))


def as_data(value: object, what: str) -> tuple[object, tuple[str, ...], tuple[Path, ...]]:
    """`value` with its images as URLs, the warnings on it, and the files that it names."""
    if type(value) in (str, int):
        return value, (), ()
    files: list[Path] = []

    def take(part: object) -> str:
        if isinstance(part, Path):
            files.append(part)
        return data_url(part)

    converter = Converter(Purpose.PARAMETER, take)
    data, warnings = converter.convert(value), list(converter.warnings)
    if len(files) > _MOST_FILES:
        attachable = list(filter(is_attachable, files))
        files = attachable if len(attachable) <= _MOST_FILES else []
        sent = "the images and PDFs" if files else "their names"
        warnings.append(f"The value names over {_MOST_FILES} files, so only {sent} are sent.")
    return data, tuple(f"{what}: {lost}" for lost in warnings), tuple(files)


def is_read_by_a_model(tool: Tool) -> bool:
    """Whether the input of `tool` goes to a prompt, at once or through `#!sys.call`."""
    if isinstance(body_of(tool), Forward):
        return all(link.tool.is_prompt for link in tool.links["tools"])
    return tool.is_prompt


def _passes_input(tool: Tool) -> bool:
    """Whether a filter or a context gets the tool's input, and so may open the paths in it."""
    contexts = (link.reference for link in links_in_role(tool, Role.CONTEXT))
    is_passed = any(r.passes_input or any(a.variable for a in r.arguments) for r in contexts)
    return is_passed or bool(links_in_role(tool, Role.INPUT_FILTER))


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def _is_same(one: object, other: object) -> bool:
    is_plain = isinstance(one, str | int | float) and isinstance(other, str | int | float)
    return one == other if is_plain else one is other
