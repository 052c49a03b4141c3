"""The tree of an AgentScript program.

Patterns reuse the expression nodes: in `const {a, b = 1, ...rest} = x` the pattern is an `Obj`,
its default an `Assign` and its rest a `Spread`.
"""

from __future__ import annotations

import typing
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeAlias

Kind: TypeAlias = typing.Literal["const", "let", "var"]

_NOT_IN_JSON = frozenset({"line", "column", "kind"})


@dataclass(frozen=True, kw_only=True)
class Node:
    """What all nodes share. Lines and columns count from 1."""

    type: ClassVar[str] = ""

    comment: str | None = None
    line: int = field(default=0, compare=False, repr=False)
    column: int = field(default=0, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The node as JSON data, without its position and the fields that are not set."""
        data: dict[str, Any] = {"type": self.type} if self.type else {}
        for spec in fields(self):
            value = getattr(self, spec.name)
            if spec.name not in _NOT_IN_JSON and value is not spec.default:
                data[spec.name] = _as_json(value)
        return data

    def children(self) -> Iterator[Node]:
        """The nodes directly below this one."""
        for spec in fields(self):
            value = getattr(self, spec.name)
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Node):
                    yield item

    def walk(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for child in self.children():
            yield from child.walk()


def _as_json(value: object) -> object:
    if isinstance(value, list):
        return list(map(_as_json, value))
    return value.to_dict() if isinstance(value, Node) else value


@dataclass(frozen=True)
class Literal(Node):
    type = "literal"
    value: str | int | float | bool | None


@dataclass(frozen=True)
class Ident(Node):
    type = "ident"
    name: str


@dataclass(frozen=True)
class Regex(Node):
    type = "regex"
    pattern: str
    flags: str


@dataclass(frozen=True)
class Template(Node):
    """Text and substitutions, in order."""

    type = "template"
    parts: list[Expression]


@dataclass(frozen=True)
class Arr(Node):
    """An array. `None` is a hole, as in `[, second]`."""

    type = "arr"
    items: list[Expression | None]


@dataclass(frozen=True)
class Prop(Node):
    """One entry of an object. `computed` tells `{[a]: 1}` from `{a: 1}`."""

    key: Expression
    value: Expression
    computed: bool = False


@dataclass(frozen=True)
class Obj(Node):
    type = "obj"
    props: list[Prop | Spread]


@dataclass(frozen=True)
class Spread(Node):
    type = "spread"
    value: Expression


@dataclass(frozen=True)
class Member(Node):
    """`computed` tells `a[b]` from `a.b`. A literal, as in `a[0]`, needs no such mark."""

    type = "member"
    obj: Expression
    prop: Expression
    computed: bool = False
    optional: bool = False


@dataclass(frozen=True)
class Call(Node):
    type = "call"
    func: Expression
    args: list[Expression]
    optional: bool = False


@dataclass(frozen=True)
class New(Node):
    type = "new"
    func: Expression
    args: list[Expression]


@dataclass(frozen=True)
class Assign(Node):
    """`operator` is the `+` of `+=`."""

    type = "assign"
    left: Expression
    right: Expression
    operator: str | None = None


@dataclass(frozen=True)
class Update(Node):
    type = "update"
    operator: str
    target: Expression
    prefix: bool = False


@dataclass(frozen=True)
class Unary(Node):
    type = "unary"
    operator: str
    value: Expression


@dataclass(frozen=True)
class Binary(Node):
    type = "binary"
    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Ternary(Node):
    type = "ternary"
    test: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True)
class Sequence(Node):
    """The comma operator."""

    type = "sequence"
    items: list[Expression]


@dataclass(frozen=True)
class Await(Node):
    type = "await"
    value: Expression


@dataclass(frozen=True)
class Function(Node):
    type = "function"
    params: list[Expression]
    body: Block
    name: str | None = None
    arrow: bool = False
    is_async: bool = False


@dataclass(frozen=True)
class Var(Node):
    type = "var"
    name: str
    value: Expression | None = None
    kind: Kind = "const"


@dataclass(frozen=True)
class Destructure(Node):
    type = "destructure"
    pattern: Expression
    value: Expression
    kind: Kind = "const"


@dataclass(frozen=True)
class FunctionDeclaration(Node):
    type = "declare"
    name: str
    function: Function


@dataclass(frozen=True)
class Block(Node):
    type = "block"
    body: list[Statement]


@dataclass(frozen=True)
class If(Node):
    type = "if"
    test: Expression
    then: Statement
    otherwise: Statement | None = None


@dataclass(frozen=True)
class While(Node):
    """`body_first` marks `do ... while`."""

    type = "while"
    test: Expression
    body: Statement
    body_first: bool = False


@dataclass(frozen=True)
class For(Node):
    type = "for"
    init: list[Statement]
    body: Statement
    test: Expression | None = None
    update: Expression | None = None


@dataclass(frozen=True)
class ForOf(Node):
    """`keys` marks `for...in`. `kind` is None when the target is declared elsewhere."""

    type = "for_of"
    target: Expression
    items: Expression
    body: Statement
    keys: bool = False
    is_async: bool = False
    kind: Kind | None = None


@dataclass(frozen=True)
class Case(Node):
    """`default:` has no test."""

    type = "case"
    body: list[Statement]
    test: Expression | None = None


@dataclass(frozen=True)
class Switch(Node):
    type = "switch"
    value: Expression
    cases: list[Case]


@dataclass(frozen=True)
class Labeled(Node):
    type = "labeled"
    label: str
    body: Statement


@dataclass(frozen=True)
class Break(Node):
    type = "break"
    label: str | None = None


@dataclass(frozen=True)
class Continue(Node):
    type = "continue"
    label: str | None = None


@dataclass(frozen=True)
class Return(Node):
    type = "return"
    value: Expression | None = None


@dataclass(frozen=True)
class Throw(Node):
    type = "throw"
    value: Expression


@dataclass(frozen=True)
class Try(Node):
    type = "try"
    body: Block
    param: Expression | None = None
    handler: Block | None = None
    finalizer: Block | None = None


Expression: TypeAlias = (
    Literal
    | Ident
    | Regex
    | Template
    | Arr
    | Obj
    | Spread
    | Member
    | Call
    | New
    | Assign
    | Update
    | Unary
    | Binary
    | Ternary
    | Sequence
    | Await
    | Function
)
Statement: TypeAlias = (
    Expression
    | Var
    | Destructure
    | FunctionDeclaration
    | Block
    | If
    | While
    | For
    | ForOf
    | Switch
    | Labeled
    | Break
    | Continue
    | Return
    | Throw
    | Try
)
AstNode: TypeAlias = Statement | Prop | Case


@dataclass(frozen=True)
class Script:
    """A parsed program."""

    code: str
    ast: list[Statement]

    def to_dict(self) -> dict[str, Any]:
        """The program as JSON data."""
        return {"code": self.code, "ast": _as_json(self.ast)}
