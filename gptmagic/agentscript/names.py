"""Finds the undefined names in a program before it runs."""

import difflib
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gptmagic.agentscript import nodes
from gptmagic.agentscript.library import make_globals
from gptmagic.agentscript.parser import error_at
from gptmagic.agentscript.scope import (
    function_declarations,
    lexical_names,
    pattern_names,
    scope_statements,
    var_names,
)
from gptmagic.agentscript.values import Constructor

_MOST_REPORTED = 5


class UnknownName(NamedTuple):
    """The first use of a name that does not exist, and the most similar one that does."""

    name: str
    line: int
    column: int
    suggestion: str | None

    @property
    def reason(self) -> str:
        hint = f" Did you mean `{self.suggestion}`?" if self.suggestion else ""
        return f"`{self.name}` is not defined.{hint}"


def check_names(script: nodes.Script, known: Collection[str]) -> None:
    """Raises ScriptError, at the first of them, if the program uses names that do not exist."""
    if unknown := find_unknown_names(script, known):
        reasons = " ".join(name.reason for name in unknown[:_MOST_REPORTED])
        raise error_at(script.code, reasons, unknown[0].line, unknown[0].column)


def find_unknown_names(script: nodes.Script, known: Collection[str] = ()) -> list[UnknownName]:
    """Check a program against the library and the `known` tools and variables.

    Members of the library's objects and of dotted tools are checked too: `Math.sum`, `sys.raed`.
    """
    program = nodes.Block(script.ast)
    dotted = {name for name in [*known, *_library_names()] if "." in name}
    plain = {name.partition(".")[0] for name in [*known, *_library_names()]}
    created = {*var_names(program), *_assigned_names(program)}
    namespaces = {name.partition(".")[0] for name in dotted} - created - set(known)
    unknown: dict[str, UnknownName] = {}
    for use, member, local in _uses(program, frozenset(created)):
        if use.name in local:
            continue
        name, candidates = use.name, plain | local
        if member and name in namespaces:
            name, candidates = f"{name}.{member}", {".".join(n.split(".")[:2]) for n in dotted}
        if name not in candidates and name not in unknown:
            nearest = _nearest(name, candidates.intersection(known)) or _nearest(name, candidates)
            unknown[name] = UnknownName(name, use.line, use.column, nearest)
    return sorted(unknown.values(), key=lambda found: (found.line, found.column))


def _nearest(name: str, candidates: Collection[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(candidates)}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def _library_names() -> Iterator[str]:
    for name, value in make_globals(log=print, draw=lambda source: source()).items():
        yield name
        if isinstance(value, dict | Constructor):
            members = value if isinstance(value, dict) else value.properties()
            yield from (f"{name}.{member}" for member in members)


def _assigned_names(program: nodes.Block) -> Iterator[str]:
    """Assigning to a name that was never declared makes a global."""
    for node in program.walk():
        match node:
            case nodes.Assign(target, operator=None) | nodes.ForOf(target, kind=None):
                yield from pattern_names(target)


def _uses(
    node: nodes.Node, local: frozenset[str]
) -> Iterator[tuple[nodes.Ident, str | None, frozenset[str]]]:
    """Each variable that is read, the member read from it, and the names declared around it."""
    local = local.union(declared) if (declared := list(_declared_by(node))) else local
    children: list[nodes.Node] = []
    match node:
        case nodes.Ident():
            yield node, None, local
        case nodes.Unary("typeof", nodes.Ident()):
            pass
        case nodes.Member(nodes.Ident() as target, nodes.Ident(member), computed=False):
            yield target, member, local
        case nodes.Member(obj=only, computed=False) | nodes.Prop(value=only, computed=False):
            children = [only]
        case _:
            children = list(node.children())
    for child in children:
        yield from _uses(child, local)


def _declared_by(node: nodes.Node) -> Iterator[str]:
    match node:
        case nodes.Block() | nodes.For() | nodes.Switch():
            body = scope_statements(node)
            yield from lexical_names(body)
            yield from (function.name for function in function_declarations(body))
        case nodes.Function(params, name=name):
            yield from filter(None, [name, None if node.arrow else "this"])
            yield from pattern_names(nodes.Arr([*params]))
            yield from var_names(node)
        case nodes.ForOf(target=pattern) | nodes.Try(param=nodes.Node() as pattern):
            yield from pattern_names(pattern)
