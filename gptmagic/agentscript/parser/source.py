"""A program's text as tree-sitter sees it: syntax, positions, comments and errors."""

import re
from collections.abc import Iterator
from itertools import accumulate

import tree_sitter
import tree_sitter_typescript
from tree_sitter import Node as Syntax

from gptmagic.errors import ScriptError

MAX_CHARACTERS = 200_000
MAX_NESTING = 150

_TYPESCRIPT = tree_sitter.Language(tree_sitter_typescript.language_typescript())
_COMMENT_MARKERS = re.compile(r"\A//+|\A/\*+|\*+/\Z|^[ \t]*\*(?!/)", re.MULTILINE)


def error_at(code: str, reason: str, line: int, column: int) -> ScriptError:
    """An error that quotes its line of `code`."""
    return ScriptError(reason, line, code.split("\n")[line - 1], column=column)


class SourceText:
    """The syntax tree of `code`, which is known to be whole and not too deep."""

    def __init__(self, code: str) -> None:
        if len(code) > MAX_CHARACTERS:
            reason = f"the program is over {MAX_CHARACTERS:,} characters; pass data as variables"
            raise ScriptError(reason, code.count("\n", 0, MAX_CHARACTERS) + 1)
        self._code = code
        self._bytes = code.encode(errors="replace")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]
        self.root = _parse(self._bytes)
        for syntax, depth in _descend(self.root):
            self._check(syntax, depth)

    def text(self, syntax: Syntax) -> str:
        return self._slice(syntax.start_byte, syntax.end_byte)

    def comments(self, parent: Syntax) -> dict[Syntax, str]:
        """The comment above each child. One that trails a line of code is about that line."""
        found: dict[Syntax, str] = {}
        lines: list[str] = []
        last_code_row = -1
        for part in parent.children:
            if part.type == "comment":
                if part.start_point[0] != last_code_row:
                    lines += _COMMENT_MARKERS.sub("", self.text(part)).strip().split("\n")
            elif part.is_named:
                if comment := "\n".join(line.strip() for line in lines).strip():
                    found[part] = comment
                lines, last_code_row = [], part.end_point[0]
        return found

    def position(self, syntax: Syntax) -> tuple[int, int]:
        """The line and column, in characters, where `syntax` starts."""
        row = syntax.start_point[0]
        return row + 1, len(self._slice(self._line_starts[row], syntax.start_byte)) + 1

    def error(self, reason: str, syntax: Syntax) -> ScriptError:
        return error_at(self._code, reason, *self.position(syntax))

    def unsupported(self, syntax: Syntax, what: str = "") -> ScriptError:
        what = what or syntax.type.replace("_", " ")
        return self.error(f"AgentScript has no {what}; write this another way", syntax)

    def _slice(self, start: int, end: int) -> str:
        # Recovering from an error, the parser may put a boundary within a character.
        return self._bytes[start:end].decode(errors="ignore")

    def _check(self, syntax: Syntax, depth: int) -> None:
        if depth > MAX_NESTING:
            reason = f"this is nested more than {MAX_NESTING} deep; split it into steps"
            raise self.error(reason, syntax)
        if syntax.is_missing:
            raise self.error(f"syntax error: expected `{syntax.type}`", syntax)
        if syntax.is_error and not any(part.has_error for part in syntax.children):
            culprit = next((part for part in syntax.children[::-1] if not _is_whole(part)), syntax)
            excerpt = self.text(culprit).partition("\n")[0][:30]
            raise self.error(f"syntax error near `{excerpt}`", culprit)
        if syntax.has_error and not any(part.has_error for part in syntax.children):
            raise self.error("syntax error: something is missing here", syntax)


def _parse(code: bytes) -> Syntax:
    """Parse a copy of the same length that avoids two faults of the grammar.

    The grammar can take a less-than sign for the start of a type, so the copy has `>` there. It
    reads `1 + a! * 2` as `(1 + a)! * 2`, so the copy has a space for that `!`.
    """
    parser = tree_sitter.Parser(_TYPESCRIPT)
    code = re.sub(rb"(?<=\s)<(?=\s)", b">", code)
    root = parser.parse(code).root_node
    plain = bytearray(code)
    for syntax, _ in _descend(root):
        if syntax.type == "non_null_expression":
            plain[syntax.end_byte - 1] = ord(" ")
        elif syntax.type == "binary_expression" and child(syntax, "operator").type == "<":
            plain[child(syntax, "operator").start_byte] = ord(">")
        elif syntax.type == "instantiation_expression":
            plain[child(syntax, "type_arguments").start_byte] = ord(">")
    return root if plain == code else parser.parse(bytes(plain)).root_node


def _descend(root: Syntax) -> Iterator[tuple[Syntax, int]]:
    waiting = [(root, 0)]
    while waiting:
        syntax, depth = waiting.pop()
        yield syntax, depth
        depth += 3 if syntax.type == "arrow_function" else 1  # Its block and return are implied.
        waiting.extend((part, depth) for part in reversed(syntax.children))


def _is_whole(syntax: Syntax) -> bool:
    return syntax.type.endswith(("statement", "declaration", "comment"))


def parts(syntax: Syntax) -> list[Syntax]:
    """The named children, without comments."""
    return [part for part in syntax.named_children if part.type != "comment"]


def child(syntax: Syntax, field: str) -> Syntax:
    """A child that the grammar always supplies."""
    found = syntax.child_by_field_name(field)
    assert found is not None, f"{syntax.type} has no {field}"
    return found


def has_token(syntax: Syntax, *tokens: str) -> bool:
    return any(part.type in tokens for part in syntax.children)
