"""From text to `Script`, on top of tree-sitter's TypeScript grammar."""

from collections.abc import Iterator, Sequence

from gptmagic.agentscript import nodes
from gptmagic.agentscript.nodes import Script
from gptmagic.agentscript.parser.source import SourceText, error_at
from gptmagic.agentscript.parser.statements import StatementReader
from gptmagic.agentscript.scope import lexical_names

__all__ = ["error_at", "join_lines", "parse_script"]
# Where `break` and `continue` may go: pairs of the keyword and a label.
_Exits = frozenset[tuple[str, str | None]]
_LOOPS = nodes.While | nodes.For | nodes.ForOf


def join_lines(code: str | Sequence[str]) -> str:
    return code if isinstance(code, str) else "\n".join(line.removesuffix("\n") for line in code)


def parse_script(code: str | Sequence[str]) -> Script:
    """Parse a program, given as one string or as its lines.

    Raises ScriptError, with a line and a column, for anything outside the subset.
    """
    code = join_lines(code)
    source = SourceText(code)
    program = StatementReader(source).block(source.root)
    for reason, node in mistakes(program):
        raise error_at(code, reason, node.line, node.column)
    return Script(code, program.body)


def mistakes(node: nodes.Node, exits: _Exits = frozenset()) -> Iterator[tuple[str, nodes.Node]]:
    """Each reason to refuse the program, with the node at fault."""
    match node:
        case nodes.Break(label) | nodes.Continue(label) if (node.type, label) not in exits:
            where = f"a loop labelled `{label}`" if label else "a loop"
            yield f"`{node.type}` is not inside {where}", node
        case nodes.Assign(left):
            yield from _bad_targets(left)
        case nodes.Destructure(target) | nodes.ForOf(target):
            yield from _bad_targets(target)
        case nodes.Block(body):
            yield from _redeclarations(body)
    inner = _exits_inside(node, exits)
    for child in node.children():
        yield from mistakes(child, inner)


def _exits_inside(node: nodes.Node, exits: _Exits) -> _Exits:
    match node:
        case nodes.Function():
            return frozenset()
        case nodes.Switch():
            return exits | {("break", None)}
        case nodes.Labeled(label, body) if not isinstance(body, _LOOPS):
            return exits | {("break", label)}
        case nodes.Labeled(label):
            return exits | {("break", label), ("continue", label)}
    return exits | {("break", None), ("continue", None)} if isinstance(node, _LOOPS) else exits


def _bad_targets(target: nodes.Node) -> Iterator[tuple[str, nodes.Node]]:
    match target:
        case nodes.Ident() | nodes.Member(optional=False):
            pass
        case nodes.Prop(value=inner) | nodes.Assign(left=inner, operator=None):
            yield from _bad_targets(inner)
        case nodes.Arr() | nodes.Obj() | nodes.Spread():
            for child in target.children():
                yield from _bad_targets(child)
        case _:
            yield "only a variable or a property can be changed", target


def _redeclarations(body: list[nodes.Statement]) -> Iterator[tuple[str, nodes.Node]]:
    seen = set()
    for statement in body:
        for name in lexical_names([statement]):
            if name in seen:
                yield f"`{name}` has already been declared", statement
            seen.add(name)
