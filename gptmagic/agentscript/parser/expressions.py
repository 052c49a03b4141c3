"""From tree-sitter's expressions and patterns to nodes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

from tree_sitter import Node as Syntax

from gptmagic.agentscript import nodes
from gptmagic.agentscript.nodes import Expression
from gptmagic.agentscript.parser.source import SourceText, child, has_token, parts
from gptmagic.agentscript.values import from_units

N = TypeVar("N", bound=nodes.Node)

_KEYWORD_VALUES = {"true": True, "false": False, "null": None}
_NAMES = {
    "identifier",
    "property_identifier",
    "shorthand_property_identifier",
    "shorthand_property_identifier_pattern",
    "this",
    "undefined",
}
_ESCAPE = re.compile(r"\\(?:u\{(\w+)\}|u(\w{4})|x(\w{2})|([0-3][0-7]{0,2})|(.))", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\n": ""}


class ExpressionReader(ABC):
    """Reads everything but statements."""

    def __init__(self, source: SourceText) -> None:
        self.source = source

    @abstractmethod
    def block(self, syntax: Syntax) -> nodes.Block: ...

    def locate(self, node: N, syntax: Syntax) -> N:
        line, column = self.source.position(syntax)
        return replace(node, line=line, column=column)

    def field(self, syntax: Syntax, name: str) -> Expression:
        return self.expression(child(syntax, name))

    def optional_field(self, syntax: Syntax, name: str) -> Expression | None:
        found = syntax.child_by_field_name(name)
        return self.expression(found) if found and found.type != "empty_statement" else None

    def expression(self, syntax: Syntax) -> Expression:
        return self.locate(self._expression(syntax), syntax)

    def _expression(self, syntax: Syntax) -> Expression:
        match syntax.type:
            case kind if kind in _NAMES:
                return nodes.Ident(self.source.text(syntax))
            case kind if kind in _KEYWORD_VALUES:
                return nodes.Literal(_KEYWORD_VALUES[kind])
            case "number":
                return self._literal(read_number, self.source.text(syntax), syntax)
            case "string":
                return self._literal(read_string, self.source.text(syntax)[1:-1], syntax)
            case "template_string":
                return self._template(syntax)
            case "regex":
                pattern, _, flags = self.source.text(syntax)[1:].rpartition("/")
                return nodes.Regex(pattern, flags)
            case "array" | "array_pattern":
                return self._array(syntax)
            case "object" | "object_pattern":
                return nodes.Obj(self._each(syntax, self._prop))
            case "spread_element" | "rest_pattern":
                return nodes.Spread(self.expression(parts(syntax)[0]))
            case "member_expression" | "subscript_expression":
                return self._member(syntax)
            case "call_expression":
                optional = has_token(syntax, "?.", "optional_chain")
                return nodes.Call(self.field(syntax, "function"), self._arguments(syntax), optional)
            case "new_expression":
                return nodes.New(self.field(syntax, "constructor"), self._arguments(syntax))
            case "arrow_function" | "function_expression":
                return self.function(syntax)
            case "parenthesized_expression" | "computed_property_name" | "template_substitution":
                return self._expression(parts(syntax)[0])
            case "as_expression" | "satisfies_expression":
                return self._expression(parts(syntax)[0])
            case "type_assertion":
                return self._expression(parts(syntax)[-1])
        return self._operation(syntax)

    def _operation(self, syntax: Syntax) -> Expression:
        token = syntax.child_by_field_name("operator")
        operator = self.source.text(token) if token else ""
        match syntax.type:
            case "assignment_expression" | "assignment_pattern" | "object_assignment_pattern":
                return nodes.Assign(self.field(syntax, "left"), self.field(syntax, "right"))
            case "augmented_assignment_expression":
                left = self._reference(child(syntax, "left"))
                return nodes.Assign(left, self.field(syntax, "right"), operator[:-1])
            case "update_expression":
                target = self._reference(child(syntax, "argument"))
                return nodes.Update(operator, target, prefix=syntax.children[0] == token)
            case "unary_expression":
                return _unary(operator, self.field(syntax, "argument"))
            case "binary_expression":
                left = self.field(syntax, "left")
                return nodes.Binary(operator, left, self.field(syntax, "right"))
            case "sequence_expression":
                return nodes.Sequence(self._each(syntax, self.expression))
            case "ternary_expression":
                return nodes.Ternary(*map(self.expression, parts(syntax)))
            case "await_expression":
                return nodes.Await(self.expression(parts(syntax)[0]))
        raise self.source.unsupported(syntax)

    def function(self, syntax: Syntax) -> nodes.Function:
        name = syntax.child_by_field_name("name")
        if single := syntax.child_by_field_name("parameter"):
            params = [self.expression(single)]
        else:
            params = self._each(child(syntax, "parameters"), self._parameter)
        function = nodes.Function(
            params,
            self._function_body(child(syntax, "body")),
            name=self.source.text(name) if name and syntax.type == "function_expression" else None,
            arrow=syntax.type == "arrow_function",
            is_async=has_token(syntax, "async"),
        )
        return self.locate(function, syntax)

    def _function_body(self, syntax: Syntax) -> nodes.Block:
        if syntax.type == "statement_block":
            return self.block(syntax)
        return nodes.Block([self.locate(nodes.Return(self.expression(syntax)), syntax)])

    def _parameter(self, syntax: Syntax) -> Expression:
        pattern = self.field(syntax, "pattern")
        default = self.optional_field(syntax, "value")
        return self.locate(nodes.Assign(pattern, default), syntax) if default else pattern

    def _each(self, parent: Syntax, read: Callable[[Syntax], N]) -> list[N]:
        above = self.source.comments(parent)
        return [replace(read(part), comment=above.get(part)) for part in parts(parent)]

    def _literal(
        self, read: Callable[[str], str | float], written: str, syntax: Syntax
    ) -> nodes.Literal:
        try:
            return nodes.Literal(read(written))
        except (ValueError, OverflowError):
            reason = f"`{self.source.text(syntax)[:30]}` is not a plain number or a valid string"
            raise self.source.error(reason, syntax) from None

    def _template(self, syntax: Syntax) -> Expression:
        pieces: list[Expression] = []
        written = ""
        for part in syntax.children[1:]:
            if part.type not in ("template_substitution", "`"):
                written += self.source.text(part)
                continue
            if written:
                pieces.append(self._literal(read_string, written, syntax))
                written = ""
            if part.is_named:
                pieces.append(self.expression(parts(part)[0]))
        return nodes.Template(pieces)

    def _array(self, syntax: Syntax) -> nodes.Arr:
        values = iter(self._each(syntax, self.expression))
        tokens = [part.type for part in syntax.children if part.type != "comment"]
        return nodes.Arr(
            [
                None if token == "," else next(values)
                for previous, token in pairwise(tokens)
                if previous in ("[", ",") and token != "]"
            ]
        )

    def _prop(self, syntax: Syntax) -> nodes.Prop | nodes.Spread:
        value: Expression
        if syntax.type in ("pair", "pair_pattern"):
            written_key, value = child(syntax, "key"), self.field(syntax, "value")
        elif syntax.type == "method_definition":
            if has_token(syntax, "get", "set", "*"):
                raise self.source.unsupported(syntax, "getters, setters or generators")
            written_key, value = child(syntax, "name"), self.function(syntax)
        else:
            written_key = syntax.child_by_field_name("left") or syntax
            value = self.expression(syntax)
        if isinstance(value, nodes.Spread):
            return value
        key = self.expression(written_key)
        computed = written_key.type == "computed_property_name"
        return self.locate(nodes.Prop(key, value, computed), syntax)

    def _member(self, syntax: Syntax) -> nodes.Member:
        bracketed = syntax.type == "subscript_expression"
        prop = self.field(syntax, "index" if bracketed else "property")
        return nodes.Member(
            self.field(syntax, "object"),
            prop,
            computed=bracketed and not isinstance(prop, nodes.Literal),
            optional=has_token(syntax, "optional_chain"),
        )

    def _arguments(self, call: Syntax) -> list[Expression]:
        syntax = call.child_by_field_name("arguments")
        if syntax and syntax.type == "template_string":
            raise self.source.unsupported(call, "tagged templates")
        return self._each(syntax, self.expression) if syntax else []

    def _reference(self, syntax: Syntax) -> Expression:
        target = self.expression(syntax)
        if not isinstance(target, nodes.Ident | nodes.Member):
            raise self.source.error("only a variable or a property can be changed", syntax)
        return target


def _unary(operator: str, operand: Expression) -> Expression:
    match operator, operand:
        case "-", nodes.Literal(int() | float() as number) if number and number is not True:
            return nodes.Literal(-number)
    return nodes.Unary(operator, operand)


def read_number(literal: str) -> int | float:
    """Raises ValueError for a BigInt and for the old octal form."""
    if re.match(r"0\d", literal):
        raise ValueError(literal)
    number = float(int(literal, 0) if re.match(r"0[box]", literal.lower()) else literal)
    return int(number) if number.is_integer() and number < 2**53 else number


def read_string(body: str) -> str:
    """The text between quotes, with its escapes applied. Raises ValueError for a bad one."""
    return from_units(_ESCAPE.sub(_unescape, body.replace("\r\n", "\n")))


def _unescape(escape: re.Match[str]) -> str:
    braced, unit, byte, octal, other = escape.groups()
    if other in ("u", "x"):
        raise ValueError(escape[0])
    if other:
        return _CONTROLS.get(other, other)
    return chr(int(octal, 8) if octal else int(braced or unit or byte, 16))
