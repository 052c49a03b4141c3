"""Which names a piece of a program declares."""

from collections.abc import Iterable, Iterator

from gptmagic.agentscript import nodes


def pattern_names(pattern: nodes.Node) -> Iterator[str]:
    """The variables that a pattern such as `{a, b: [c = 1]}` gives values to."""
    match pattern:
        case nodes.Ident(name):
            yield name
        case nodes.Prop(value=inner) | nodes.Assign(left=inner):
            yield from pattern_names(inner)
        case nodes.Arr() | nodes.Obj() | nodes.Spread():
            for child in pattern.children():
                yield from pattern_names(child)


def lexical_names(body: Iterable[nodes.Node]) -> Iterator[str]:
    """What `let` and `const` declare directly in `body`."""
    for statement in body:
        match statement:
            case nodes.Var(name, kind="let" | "const"):
                yield name
            case nodes.Destructure(pattern, kind="let" | "const"):
                yield from pattern_names(pattern)


def var_names(node: nodes.Node) -> Iterator[str]:
    """What `var` declares at any depth below `node`, short of inner functions."""
    for child in node.children():
        match child:
            case nodes.Function():
                continue
            case nodes.Var(name, kind="var"):
                yield name
            case nodes.Destructure(pattern, kind="var") | nodes.ForOf(pattern, kind="var"):
                yield from pattern_names(pattern)
        yield from var_names(child)


def function_declarations(body: Iterable[nodes.Node]) -> list[nodes.FunctionDeclaration]:
    return [statement for statement in body if isinstance(statement, nodes.FunctionDeclaration)]


def scope_statements(node: nodes.Block | nodes.For | nodes.Switch) -> list[nodes.Statement]:
    """The statements whose declarations belong to the scope that `node` opens."""
    if isinstance(node, nodes.Switch):
        return [statement for case in node.cases for statement in case.body]
    return node.init if isinstance(node, nodes.For) else node.body
