"""Built-ins that read and change files."""

import asyncio
import codecs
import difflib
import errno
import os
from collections.abc import AsyncIterator
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from gptmagic.errors import AttachmentError, LimitError, ToolError
from gptmagic.runtime.attachments import read_urls
from gptmagic.runtime.files import never_block, replacing
from gptmagic.tools.base import Approval, Invocation
from gptmagic.tools.builtins.builtin import Arguments, Guard, builtin
from gptmagic.tools.capture import Capture
from gptmagic.wording import count

_CHUNK = 1 << 18
_LARGEST_DIFFED = 200_000


def locate(call: Invocation, name: str) -> Path:
    return call.folder / name


def shown_path(call: Invocation, name: str) -> str:
    """`name`, and where it really leads if a link or `..` hides that."""
    real = locate(call, name).resolve()
    return name if real == call.folder.resolve() / name else f"{name} ({real})"


def _when_private(parameter: str, action: str) -> Guard:
    """Ask for a dotfile, or a path outside the working folder and the workspace."""

    def guard(call: Invocation, arguments: Arguments) -> Approval | None:
        name = arguments[parameter]
        real = locate(call, name).resolve()
        for root in (call.folder.resolve(), call.workspace(create=False).resolve()):
            if real.is_relative_to(root):
                parts = (*real.relative_to(root).parts, Path(name).name.removeprefix(".."))
                if not any(part.startswith(".") for part in parts):
                    return None
        return Approval(action, shown_path(call, name))

    return guard


def _change(*, append: bool) -> Guard:
    def guard(call: Invocation, arguments: Arguments) -> Approval:
        name, content = arguments["filename"], arguments["content"]
        path = locate(call, name)
        verb = "Append to" if append else "Overwrite" if path.exists() else "Create"
        action = f"{verb} {shown_path(call, name)}"
        if path.exists() and not (path.is_file() and path.stat().st_size <= _LARGEST_DIFFED):
            return Approval(f"{action}, which is too large to compare, with this", content)
        old = path.read_text("utf-8", errors="replace") if path.exists() else ""
        new = old + content if append else content
        diff = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
        return Approval(action, "\n".join(diff) or "(no line changes)", "diff")

    return guard


def _removal(call: Invocation, arguments: Arguments) -> Approval:
    return Approval("Delete this file", shown_path(call, arguments["location"]))


@builtin(
    "sys.read",
    {"filename": "The file to read"},
    guard=_when_private("filename", "Read this file"),
    read_only=True,
)
async def read(call: Invocation, arguments: Arguments) -> str:
    """Read a text file."""
    name = arguments["filename"]
    path = locate(call, name)
    try:
        if urls := read_urls(path, name, call.options):
            return "\n".join(urls)
    except (AttachmentError, LimitError) as error:
        raise ToolError(str(error)) from None
    text = (await Capture(call).read(_chunks(path, name))).removeprefix("\ufeff")
    if path.name.startswith(".env") or path.suffix == ".env":
        call.secrets.add_dotenv(text)
    return text or f"{name} is empty."


@builtin(
    "sys.write",
    {"filename": "The file to write", "content": "The text to put in it"},
    guard=_change(append=False),
)
async def write(call: Invocation, arguments: Arguments) -> str:
    """Write text to a file, replacing what it held."""
    return f"Wrote {_put(call, arguments, append=False)} to {arguments['filename']}."


@builtin(
    "sys.append",
    {"filename": "The file to add to", "content": "The text to add"},
    guard=_change(append=True),
)
async def append(call: Invocation, arguments: Arguments) -> str:
    """Add text to the end of a file."""
    return f"Added {_put(call, arguments, append=True)} to {arguments['filename']}."


@builtin("sys.remove", {"location": "The file to delete"}, guard=_removal)
async def remove(call: Invocation, arguments: Arguments) -> str:
    """Delete a file, or an empty folder."""
    path = locate(call, arguments["location"])
    if path.is_dir() and not path.is_symlink():
        path.rmdir()
    else:
        path.unlink()
    return f"Removed {arguments['location']}."


@builtin(
    "sys.ls",
    optional={"dir": "The folder to list; the current one by default"},
    guard=_when_private("dir", "List this folder"),
    read_only=True,
)
async def ls(call: Invocation, arguments: Arguments) -> str:
    """List the files and folders in a folder."""
    with os.scandir(locate(call, arguments["dir"])) as entries:
        ordered = sorted(entries, key=lambda entry: entry.name)
    names = [e.name + ("/" if e.is_dir(follow_symlinks=False) else "") for e in ordered]
    return "\n".join(names) or "The folder is empty."


@builtin(
    "sys.find",
    {"pattern": "A pattern for file names, such as *.csv"},
    {"directory": "The folder to search; the current one by default"},
    guard=_when_private("directory", "Search this folder"),
    read_only=True,
)
async def find(call: Invocation, arguments: Arguments) -> str:
    """Find files by name, in a folder and all folders below it."""
    top = locate(call, arguments["directory"])
    if not top.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(top))
    found: list[str] = []
    has_skipped = False
    for folder, folders, files in os.walk(top):
        shown = Path(os.path.normpath(Path(arguments["directory"], Path(folder).relative_to(top))))
        for names, ending in ((folders, "/"), (files, "")):
            matches = (shown / name for name in names if fnmatchcase(name, arguments["pattern"]))
            found += [match.as_posix() + ending for match in matches]
        has_skipped |= any(name.startswith(".") for name in folders)
        folders[:] = [name for name in folders if not name.startswith(".")]
        await asyncio.sleep(0)
    note = " Dot folders were left out; give one as the directory." if has_skipped else ""
    return "\n".join(sorted(found)) or f"No file matches.{note}"


@builtin(
    "sys.stat",
    {"filepath": "The file or folder to describe"},
    guard=_when_private("filepath", "Look at this path"),
    read_only=True,
)
async def stat(call: Invocation, arguments: Arguments) -> str:
    """Tell the size of a file and when it was last changed."""
    path = locate(call, arguments["filepath"])
    status = path.stat()
    changed = datetime.fromtimestamp(status.st_mtime).astimezone().isoformat(timespec="seconds")
    what = "a folder" if path.is_dir() else f"a file of {status.st_size} bytes"
    return f"{arguments['filepath']} is {what}, last changed {changed}."


def _put(call: Invocation, arguments: Arguments, *, append: bool) -> str:
    path = _not_a_pipe(locate(call, arguments["filename"]))
    data = arguments["content"].encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    if append:
        with path.open("ab") as file:
            file.write(data)
    else:
        with replacing(path) as partial:
            partial.write_bytes(data)
    return count(len(data), "byte")


async def _chunks(path: Path, name: str) -> AsyncIterator[bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    refusal = ToolError(f"{name} is not UTF-8 text. If it is text, save it as UTF-8.")
    with _not_a_pipe(path).open("rb", buffering=0) as file:
        never_block(file)
        try:
            while chunk := file.read(_CHUNK):
                if "\0" in decoder.decode(chunk):
                    raise refusal
                yield chunk
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            raise refusal from None


def _not_a_pipe(path: Path) -> Path:
    """Refuse a named pipe. Opening it would block every run until its other end opens."""
    if path.is_fifo():
        raise OSError(errno.EINVAL, "It is a pipe, not a file", str(path))
    return path
