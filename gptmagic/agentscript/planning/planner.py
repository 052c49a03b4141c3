"""Asks a model for a plan, and has it mend one that could not start."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from gptmagic.agentscript import nodes
from gptmagic.agentscript.names import check_names
from gptmagic.agentscript.parser import parse_script
from gptmagic.agentscript.planning.toolbox import PlanTool
from gptmagic.agentscript.planning.typescript import shape_of, type_of
from gptmagic.agentscript.response import CodeResponse, parse_code_response
from gptmagic.agentscript.scope import function_declarations, lexical_names, var_names
from gptmagic.agentscript.state import PlanState
from gptmagic.engine.call_base import CallBase
from gptmagic.engine.state import Frame
from gptmagic.engine.steps import forget_replies
from gptmagic.errors import ModelError, ScriptError
from gptmagic.language.document import ToolDef
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import Reference
from gptmagic.models.answers import without_thought

MOST_REPAIRS = 2
ATTEMPTS = ["planner", *["repair"] * MOST_REPAIRS]  # the names of its calls

_INSTRUCTIONS = """\
Write a short JavaScript program that does the task below. Reply with your plan in one sentence, \
then the program in one ```js block. The program must put its answer in `const result`. \
It has no imports, classes, files or network."""
_GIVEN = """\
These exist already. Use them directly, and do not declare or implement them:
```ts
{declarations}
```"""
_REPAIR = "That program cannot run.\n{problem}\nReply with the plan and the whole program again."


class Planner:
    """Writes the plan for `call` into its `state`, of whose variables it sees only shapes."""

    def __init__(self, call: CallBase, state: PlanState, tools: Mapping[str, PlanTool]) -> None:
        self._call = call
        self._state = state
        self._tools = tools
        self._given = {*tools, *state.variables}

    async def write(self) -> None:
        """Raises `ModelError` if the last repair fails too. The state has that attempt."""
        definition = ToolDef(instructions=self._instructions(), internal_prompt=False)
        call, author = self._call, Tool(definition)
        message, so_far = f"Task: {call.input.strip()}", None
        failed = []
        for name in ATTEMPTS:
            attempt = call.child(Link(Reference(name), author), message, frame=so_far)
            attempt.entry.is_chosen = False  # it writes the plan, and is none of the plan's calls
            problem = self._take((await attempt.run()).text)
            if attempt.was_cut_short:
                problem = "The reply was cut short. Write a shorter program."
            if problem is None:
                return
            failed.append(attempt)
            message = _REPAIR.format(problem=problem)
            so_far = Frame(name, "", tuple(attempt.history))
        for attempt in failed:
            forget_replies(attempt)
        raise ModelError(
            f"The model wrote no plan that can run, even with {MOST_REPAIRS} repairs. Reword the "
            f"task, use a larger model, or write the program yourself with --code.\n{problem}"
        )

    def _instructions(self) -> str:
        declarations = "\n".join(self._declarations())
        given = declarations and _GIVEN.format(declarations=declarations)
        return "\n\n".join(filter(None, [_INSTRUCTIONS, *self._call.context, given]))

    def _declarations(self) -> Iterator[str]:
        yield from (tool.declaration for tool in self._tools.values())
        for name, encoded in self._state.variables.items():
            yield f"declare const {name}: {type_of(shape_of(encoded))};"

    def _take(self, reply: str) -> str | None:
        """Keep the plan in `reply`, and say what is wrong with it."""
        try:
            self._state.plan, self._state.code = _plan_and_code(reply)
            script = parse_script(self._state.code)
            check_names(script, self._given)
        except (ModelError, ScriptError) as error:
            return str(error)
        return self._flaw(script)

    def _flaw(self, script: nodes.Script) -> str | None:
        """Why a program that would run is not what was asked for."""
        if not script.ast:
            return "The program has no statements."
        declared = set(_top_level_names(script))
        given = {name.partition(".")[0] for name in self._given} - {"result"}
        if made_up := sorted(declared & given):
            return f"`{made_up[0]}` exists already. Remove its declaration, and just use it."
        inner = (node for node in nodes.Block(script.ast).walk() if isinstance(node, nodes.Var))
        returns = any(isinstance(statement, nodes.Return) for statement in script.ast)
        if not ("result" in declared or returns) and any(var.name == "result" for var in inner):
            return "`result` is lost within a block or function. Declare it at the top level."
        return None


def _plan_and_code(reply: str) -> CodeResponse:
    """A small model often writes the program without a fence, or again in place of any words."""
    if re.match(r"\s*(<\w+>|\[THINK\])", reply):  # within a program, a closing tag is only text
        reply = without_thought(reply)
    with suppress(ScriptError):
        if "```" not in reply and "result" in _top_level_names(parse_script(reply)):
            return CodeResponse("", reply.strip())
    plan, code = parse_code_response(reply)
    return CodeResponse("" if plan in code else plan, code)


def _top_level_names(script: nodes.Script) -> Iterator[str]:
    yield from lexical_names(script.ast)
    yield from var_names(nodes.Block(script.ast))
    yield from (function.name for function in function_declarations(script.ast))
