"""From tree-sitter's statements to nodes."""

from dataclasses import replace
from typing import cast

from tree_sitter import Node as Syntax

from gptmagic.agentscript import nodes
from gptmagic.agentscript.nodes import Statement
from gptmagic.agentscript.parser.expressions import ExpressionReader
from gptmagic.agentscript.parser.source import child, has_token, parts

_WITHOUT_EFFECT = {
    "ambient_declaration",
    "empty_statement",
    "function_signature",
    "hash_bang_line",
    "interface_declaration",
    "type_alias_declaration",
}


class StatementReader(ExpressionReader):
    """Reads a whole program."""

    def block(self, syntax: Syntax) -> nodes.Block:
        return self.locate(nodes.Block(self._body(syntax, parts(syntax))), syntax)

    def _body(self, parent: Syntax, written: list[Syntax]) -> list[Statement]:
        above = self.source.comments(parent)
        body: list[Statement] = []
        for syntax in written:
            statements = self._statements(syntax)
            if statements and syntax in above:
                statements[0] = replace(statements[0], comment=above[syntax])
            body += statements
        return body

    def _statements(self, syntax: Syntax) -> list[Statement]:
        """What one written statement becomes: `let a, b` is two, and `type T = U` is none."""
        if syntax.type in _WITHOUT_EFFECT:
            return []
        if syntax.type in ("lexical_declaration", "variable_declaration"):
            kind = cast(nodes.Kind, syntax.children[0].type)
            return [self.locate(self._declarator(part, kind), part) for part in parts(syntax)]
        return [self.locate(self._statement(syntax), syntax)]

    def _branch(self, syntax: Syntax) -> Statement:
        statements = self._statements(syntax)
        if len(statements) == 1:
            return statements[0]
        return self.locate(nodes.Block(statements), syntax)

    def _statement(self, syntax: Syntax) -> Statement:
        match syntax.type:
            case "expression_statement":
                return self.expression(parts(syntax)[0])
            case "statement_block":
                return self.block(syntax)
            case "function_declaration":
                return nodes.FunctionDeclaration(
                    self.source.text(child(syntax, "name")), self.function(syntax)
                )
            case "if_statement":
                return self._if(syntax)
            case "while_statement" | "do_statement":
                test, body = self.field(syntax, "condition"), self._branch(child(syntax, "body"))
                return nodes.While(test, body, body_first=syntax.type == "do_statement")
            case "for_statement":
                return self._for(syntax)
            case "for_in_statement":
                return self._for_of(syntax)
            case "switch_statement":
                cases = [self._case(part) for part in parts(child(syntax, "body"))]
                return nodes.Switch(self.field(syntax, "value"), cases)
            case "labeled_statement":
                body = self._branch(child(syntax, "body"))
                return nodes.Labeled(self.source.text(child(syntax, "label")), body)
            case "break_statement":
                return nodes.Break(*map(self.source.text, parts(syntax)))
            case "continue_statement":
                return nodes.Continue(*map(self.source.text, parts(syntax)))
            case "return_statement":
                return nodes.Return(*map(self.expression, parts(syntax)))
            case "throw_statement":
                return nodes.Throw(self.expression(parts(syntax)[0]))
            case "try_statement":
                return self._try(syntax)
        return self.expression(syntax)

    def _declarator(self, syntax: Syntax, kind: nodes.Kind) -> Statement:
        target, value = self.field(syntax, "name"), self.optional_field(syntax, "value")
        if isinstance(target, nodes.Ident) and (value or kind != "const"):
            return nodes.Var(target.name, value, kind)
        if value is None:
            raise self.source.error("this declaration needs a value", syntax)
        return nodes.Destructure(target, value, kind)

    def _if(self, syntax: Syntax) -> nodes.If:
        alternative = syntax.child_by_field_name("alternative")
        return nodes.If(
            self.field(syntax, "condition"),
            self._branch(child(syntax, "consequence")),
            self._branch(parts(alternative)[0]) if alternative else None,
        )

    def _for(self, syntax: Syntax) -> nodes.For:
        return nodes.For(
            init=self._statements(child(syntax, "initializer")),
            test=self.optional_field(syntax, "condition"),
            update=self.optional_field(syntax, "increment"),
            body=self._branch(child(syntax, "body")),
        )

    def _for_of(self, syntax: Syntax) -> nodes.ForOf:
        kind = syntax.child_by_field_name("kind")
        return nodes.ForOf(
            self.field(syntax, "left"),
            self.field(syntax, "right"),
            self._branch(child(syntax, "body")),
            keys=has_token(syntax, "in"),
            is_async=has_token(syntax, "await"),
            kind=cast(nodes.Kind, kind.type) if kind else None,
        )

    def _case(self, syntax: Syntax) -> nodes.Case:
        written = [part for part in syntax.children_by_field_name("body") if not part.is_extra]
        case = nodes.Case(self._body(syntax, written), self.optional_field(syntax, "value"))
        return self.locate(case, syntax)

    def _try(self, syntax: Syntax) -> nodes.Try:
        catch = syntax.child_by_field_name("handler")
        final = syntax.child_by_field_name("finalizer")
        if not catch and not final:
            raise self.source.error("`try` needs a `catch` or a `finally`", syntax)
        return nodes.Try(
            self.block(child(syntax, "body")),
            param=self.optional_field(catch, "parameter") if catch else None,
            handler=self.block(child(catch, "body")) if catch else None,
            finalizer=self.block(child(final, "body")) if final else None,
        )
