"""Tells which of the files in a shell command are run as code, whatever their names."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise

_SUBSTITUTION = re.compile(r"\$\([^()]*\)")
_SEPARATOR = re.compile(r"[\n;&|()`]|#!")
_ARGUMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'<])+""")
_REDIRECTION = re.compile(r"""\d?>+[ \t]*("[^"]*"|'[^']*'|[^\s;&|()]+)""")
# What may stand before a command's program.
_PREFIX = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|[{!]|if|then|elif|else|while|until|do|sys\.daemon|uv|poetry|run"
    r"|(.*/)?(env|exec|sudo|time|timeout|nice|nohup|xargs)"
)
_INTERPRETER = re.compile(
    r"\.|source|(a|ba|da|z|k|fi)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|Rscript|julia|lua|pwsh"
)
_TAKES_A_PROGRAM_FILE = re.compile(r"[gm]?awk|sed|jq|g?make|psql")
_DATABASES = {"sqlite3", "duckdb", "psql", "mysql"}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def files_run_by(text: str) -> Iterator[str]:
    """The paths, as written, of its programs and of the files that it gives to interpreters."""
    text = _REDIRECTION.sub("", text)
    # Without its substitutions, `. "$(dirname "$0")/lib"` is one command.
    for command in _SEPARATOR.split(f"{text}\n{_SUBSTITUTION.sub('', text)}"):
        words = (re.sub("[\"']", "", word) for word in _ARGUMENT.findall(command))
        program, *arguments = [*dropwhile(_PREFIX.fullmatch, words)] or [""]
        yield from _files_run_by(program, arguments)


def _files_run_by(program: str, arguments: list[str]) -> Iterator[str]:
    name, values = program.rpartition("/")[2], dict(pairwise(arguments))
    if "/" in program or program.endswith(".py"):  # as after `uv run`
        yield program
    if _INTERPRETER.fullmatch(name):
        yield from _script_among(arguments, is_shell=name.endswith("sh"))
    elif _TAKES_A_PROGRAM_FILE.fullmatch(name) and "-f" in values:
        yield values["-f"]
    elif name in {"make", "gmake"}:
        yield from (f"{values.get('-C', '.')}/{file}" for file in _MAKEFILES)
    elif name in _DATABASES:
        yield from (word for word in arguments if word.endswith(".sql"))


def _script_among(arguments: list[str], *, is_shell: bool) -> Iterator[str]:
    """An interpreter runs its first operand. Any after that, or after inline code, are data."""
    for option, word in pairwise(["", *arguments]):
        if option == "-m" and not is_shell:
            module = word.replace(".", "/")
            yield from (f"{module}.py", f"{module}/__main__.py")
        elif is_shell and re.fullmatch(r"-\w*c", option):
            yield from files_run_by(word)
        elif re.fullmatch(r"-[\w-]+", word) or (is_shell and re.fullmatch(r"-\w*o", option)):
            continue
        else:
            yield word
        return
