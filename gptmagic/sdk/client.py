"""`GPTScript`, the SDK's client."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gptmagic.engine import questions
from gptmagic.engine.journal_format import is_journal, read_journal
from gptmagic.engine.program import KnownTools
from gptmagic.engine.questions import FormValues, Verdict
from gptmagic.engine.state import load_state
from gptmagic.errors import OptionError, QuestionError
from gptmagic.language.directives import DIRECTIVES
from gptmagic.language.document import Document, TextBlock, ToolDef
from gptmagic.language.loader import Script
from gptmagic.language.parser import parse
from gptmagic.language.printer import print_document
from gptmagic.language.program import SHARES, USES
from gptmagic.language.sources import InlineSource
from gptmagic.options import Location
from gptmagic.sdk.flags import read_text
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Turn
from gptmagic.tools.base import PromptField
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.functions.lookup import by_name, name_of
from gptmagic.version import VERSION
from gptmagic.wording import suggestion

if TYPE_CHECKING:
    from gptmagic.agentscript import Limits

Program = str | Document | ToolDef | Sequence[ToolDef | Callable[..., object]]


class GPTScript:
    """A client that runs GPTScript programs. The client's options are the defaults of each run.

    Use a `with` block, or call `close`, to stop the client's runs and the servers they started.
    """

    def __init__(self, **options: Any) -> None:
        self._session = Session(options, is_client=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the runs that are still going, and the servers that they started."""
        self._session.close()

    def evaluate(self, source: Program, **options: Any) -> Run:
        """Run GPTScript text, a `ToolDef`, or a list of `ToolDef`s and the functions they name."""
        return self._start(*script_of(source), options)

    def run(self, location: Location, **options: Any) -> Run:
        """Run a file, a folder, a URL or a `github.com/...` reference."""
        return self._start(os.fspath(location), KnownTools(), options)

    def plan(
        self,
        task: str = "",
        tools: Sequence[str | ToolDef | Callable[..., object]] = (),
        variables: Mapping[str, object] | None = None,
        *,
        code: str | None = None,
        state: str | None = None,
        limits: "Limits | None" = None,
        **options: Any,
    ) -> Run:
        """Have a model write one AgentScript program for `task`, and run that program.

        `tools` are functions, named `ToolDef`s, or references as in a `Tools` line. If you pass
        `code`, or the `state` of an earlier run's plan, no model writes a program.
        """
        from gptmagic.sdk.plan import Planning  # the interpreter is slow to import

        if options.get("attach"):
            raise OptionError(
                "A plan takes no attachments. Attach the files to an Agent among its tools."
            )
        if state and is_journal(state):  # the text of a file that --save-state wrote
            options["resume"], state = read_journal(state), None
        tools = [tools] if isinstance(tools, str | ToolDef) or callable(tools) else tools
        defined = [_checked(tool) for tool in tools if isinstance(tool, ToolDef)]
        functions = [tool for tool in tools if not isinstance(tool, str | ToolDef)]
        planning = Planning(
            list(map(_reference_to, tools)),
            KnownTools(defined, by_name(functions)).follow(),
            self._session.secrets,
            variables=variables or {},
            code=code,
            state=state,
            limits=limits,
        )
        return self._session.start(planning, {"vars": variables, **options, "input": task})

    def confirm(
        self,
        id: str,
        accept: bool = True,
        message: str = "",
        *,
        always: bool = False,
        code: str | None = None,
        input: object = None,
        output: object = None,
    ) -> None:
        """Answer a `callConfirm` event.

        Args:
            id: The event's `id`.
            accept: Whether to allow the call.
            message: The reason for a denial, which is sent to the model.
            always: Also allow the tool's other calls in this run. At a pause, continue to the next
                breakpoint.
            code: Replaces a plan's program.
            input: Replaces a call's arguments. At a pause, it works as in `Run.fork`.
            output: At a pause, replaces the step's result or reply, as in `Run.fork`.
        """
        questions.answer(id, Verdict(accept, message, always, code, input, output))

    def prompt_response(self, id: str, values: Mapping[Any, str] | None) -> None:
        """Fill in a `prompt` event's form with a dict by field or name. `None` cancels the form."""
        if not isinstance(values, Mapping | None):
            raise QuestionError("Answer a form with a dict from each field's name to its value.")
        if values:
            values = {
                k.name if isinstance(k, PromptField) else str(k): v for k, v in values.items()
            }
        questions.answer(id, FormValues(values))

    def list_models(self, **options: Any) -> list[str]:
        """The models of the configured endpoint."""
        return self._session.wait_for(self._session.models(options).list_models())

    def list_tools(self) -> list[str]:
        """The names of the built-in tools."""
        return list(BUILTINS)

    def version(self) -> str:
        return VERSION

    def parse(self, text: Location) -> Document:
        """The tools and text blocks of a program, or of a `.gpt` file. Nothing is run."""
        if isinstance(text, str) and not _names_a_script(text):
            return parse(text)
        return parse(read_text(os.fspath(text)), os.fspath(text))

    def fmt(self, document: Document | Sequence[ToolDef | TextBlock]) -> str:
        """The text of a parsed or constructed program."""
        return print_document(Document(list(document)))

    def _start(self, script: Script, known_tools: KnownTools, options: Mapping[str, Any]) -> Run:
        state = options.get("chat_state", self._session.settings.get("chat_state"))
        turn = Turn(script, known_tools, load_state(state), find_tools=known_tools.follow())
        return self._session.start(turn, options)


def script_of(
    source: Program, functions: Sequence[Callable[..., object]] = ()
) -> tuple[Script, KnownTools]:
    """A program as the loader takes it, and the functions that it may name."""
    if isinstance(source, str | Document):
        text = source if isinstance(source, str) else print_document(source)
        return InlineSource(text, Path.cwd()), KnownTools(namespace=by_name(functions))
    if not isinstance(source, ToolDef | Mapping | Sequence):
        raise OptionError(
            f"evaluate() takes text, a ToolDef or a list, not {type(source).__name__}. "
            "For a file, use run()."
        )
    given: Sequence[Any] = source if isinstance(source, Sequence) else [source]
    parts = [_from_dict(part) if isinstance(part, Mapping) else part for part in given]
    definitions = [_checked(part) for part in parts if isinstance(part, ToolDef)]
    if not definitions:
        raise OptionError("The list needs a ToolDef, which is where the run starts.")
    named = [*(part for part in parts if not isinstance(part, ToolDef)), *functions]
    return definitions, KnownTools(namespace=by_name(named))


def _names_a_script(text: str) -> bool:
    """Whether `text` is a path, as opposed to a prompt such as "Explain main.gpt"."""
    return text.endswith(".gpt") and (len(text.split()) == 1 or os.access(text, os.F_OK))


def _from_dict(given: Mapping[str, Any]) -> ToolDef:
    """A tool from its fields, spelled as in `ToolDef` or as in GPTScript's JSON."""
    from pydantic import TypeAdapter, ValidationError  # it is slow to import

    known = {key: d.field for d in DIRECTIVES for key in (d.field, d.json_key)}
    known["instructions"] = "instructions"
    for key in given.keys() - known:
        raise OptionError(f"A tool has no field {key!r}.{suggestion(str(key), known)}")
    values = {known[key]: value for key, value in given.items() if value is not None}
    try:
        return TypeAdapter(ToolDef).validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise OptionError(f"A tool's {problem['loc'][0]} is wrong: {problem['msg']}.") from None


def _checked(tool: ToolDef) -> ToolDef:
    for field in (*USES, *SHARES, "global_tools"):
        names = getattr(tool, field)
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise OptionError(
                f"A ToolDef's {field} is a list of names. A function goes beside it, "
                'as in evaluate([ToolDef(tools=["walk"], ...), walk]).'
            )
    return replace(tool, instructions=tool.instructions.strip())


def _reference_to(tool: str | ToolDef | Callable[..., object]) -> str:
    if not isinstance(tool, ToolDef):
        return tool if isinstance(tool, str) else name_of(tool)
    if not tool.name:
        raise OptionError("A ToolDef needs a name, so that the plan can call it.")
    return tool.name
