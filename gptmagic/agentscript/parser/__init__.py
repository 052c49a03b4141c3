"""From text to `Script`, on top of tree-sitter's TypeScript grammar."""

from collections.abc import Sequence

from gptmagic.agentscript.nodes import Script
from gptmagic.agentscript.parser.checks import mistakes
from gptmagic.agentscript.parser.source import SourceText, error_at
from gptmagic.agentscript.parser.statements import StatementReader

__all__ = ["error_at", "join_lines", "parse_script"]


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
