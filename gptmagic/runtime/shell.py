"""Command lines, script files and their output, as each platform has them."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from gptmagic.runtime import windows

IS_WINDOWS = sys.platform == "win32"
SYSTEM_SHELL = "bat" if IS_WINDOWS else "bash"  # as a highlighter names its language
VENV_PYTHON = "Scripts/python.exe" if IS_WINDOWS else "bin/python"

VARIABLE = re.compile(r"\$\{([^{}]+)\}|\$([A-Za-z_]\w*)")
_POWERSHELL = ("-NoProfile", "-ExecutionPolicy", "Bypass", "-File")


@dataclass(frozen=True)
class _Interpreter:
    """How it wants a script. `flags` are used where the command gives none."""

    extension: str = ""
    flags: tuple[str, ...] = ()
    first_lines: str = ""
    newline: str = "\n"


_INTERPRETERS = {
    "cmd": _Interpreter(".cmd", ("/d", "/c"), "@echo off\nchcp 65001 >nul\n", "\r\n"),
    "pwsh": _Interpreter(".ps1", _POWERSHELL),
    "powershell": _Interpreter(".ps1", _POWERSHELL, "\ufeff"),  # or it reads the ANSI code page
}


def split_words(line: str, look_up: Callable[[str], str] | None = None) -> list[str]:
    """The words of `line`, quoted as for a shell. Raises `ValueError` for an unclosed quote.

    On Windows a backslash escapes only a double quote, so that paths stay whole. With `look_up`,
    each `$NAME` is replaced, by a value that is never read as quoting or as a break.
    """
    escape = r'\\"?' if IS_WINDOWS else r"\\."
    inside_quotes = re.compile(f"{escape}|{VARIABLE.pattern}", re.DOTALL)
    outside = re.compile(rf"""'[^']*'|"(?:{escape}|[^"\\])*+"|{inside_quotes.pattern}""", re.DOTALL)

    def rewrite(match: re.Match[str]) -> str:
        piece = match[0]
        if piece.startswith('"'):
            return inside_quotes.sub(rewrite, piece)
        if not (piece.startswith("$") and look_up):
            return r"\\" if piece == "\\" else piece
        value = look_up(match[1] or match[2])
        if match.re is inside_quotes:
            return re.sub(r'["\\]', r"\\\g<0>", value)
        return value and shlex.quote(value)

    return shlex.split(outside.sub(rewrite, line))


def variable_name(name: str) -> str:
    """The name as the system compares it. Windows ignores its case."""
    return name.upper() if IS_WINDOWS else name


def plain_lines(output: str) -> str:
    """What a command wrote, with the line ends that it would have on any other platform."""
    return output.replace("\r\n", "\n") if IS_WINDOWS else output


@contextmanager
def with_script(words: Sequence[str], script: str) -> Iterator[tuple[list[str], Path | None]]:
    """`words` and a file that holds `script`, and that file's folder. Both last for the block."""
    if not script.strip():
        yield list(words), None
        return
    program = words[1] if PurePath(words[0]).name == "env" and words[1:] else words[0]
    interpreter = _INTERPRETERS.get(PurePath(program).stem.lower(), _Interpreter())
    flags = interpreter.flags if program == words[-1] else ()
    # A folder of its own, since Python would import a stranger's files beside the script.
    # A `TemporaryDirectory` would also go when a forked child exits.
    folder = tempfile.mkdtemp(prefix="gptmagic-")
    try:
        path = Path(folder, f"script{interpreter.extension}")
        path.write_text(interpreter.first_lines + script, "utf-8", newline=interpreter.newline)
        yield [*words, *flags, str(path)], Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def runnable(script: Path, wrapper: Path) -> Path:
    """The program that runs a Python `script`: its shell `wrapper`, or on Windows one like it."""
    return windows.executable_for(script, wrapper.name) if IS_WINDOWS else wrapper


def without_folder(text: str, folder: Path | None) -> str:
    """`text` with its paths relative to a temporary `folder`, which differs from run to run."""
    if not folder or folder.name not in text:
        return text
    spellings = sorted({str(folder), os.path.realpath(folder)}, key=len, reverse=True)
    for spelling in spellings:
        parts = map(re.escape, re.split(r"[\\/]", spelling))
        pattern = r"[\\/]{1,2}".join(parts)  # a program may escape or turn the slashes
        text = re.sub(rf"(?:file:///?)?{pattern}([\\/]+)?", lambda m: "" if m[1] else ".", text)
    return text
