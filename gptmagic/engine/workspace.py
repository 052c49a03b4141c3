"""The folder that the tools of a run, or of the turns of a chat, share.

A temporary folder belongs to one run. What each call changes in it is kept with the call's step, so
that a fork or a resumed run, in a folder of its own, can have the changes of the steps it reuses.
"""

import os
import re
import secrets
import shutil
import stat
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.options import Location
from gptmagic.runtime.masking import map_texts

T = TypeVar("T")

TEMPORARY_NAME = re.compile(r"gptmagic-[0-9a-f]{16}")
_TEMPORARY_BYTES = re.compile(TEMPORARY_NAME.pattern.encode())
_MOST_FILES, _MOST_BYTES = 1_000, 50_000_000
_CLOCK_NANOSECONDS = 2_000_000_000  # a file system's clock may be this coarse
_FILES_LOST = (
    "This run needs files that a reused step left in its temporary workspace, and they were not "
    f"kept. Files are not kept if they hold a secret, if they are over {_MOST_FILES:,} files or "
    f"{_MOST_BYTES // 10**6} MB, or if an older release saved the run. "
    "Start the run anew with --workspace FOLDER."
)


class File(NamedTuple):
    """A file, a folder, or a link whose `content` is its target."""

    mode: int
    content: bytes = b""
    modified: int = 0  # of a plain file, in nanoseconds


Files = Mapping[str, File | None]  # by relative path; `None` is a file that was removed


@dataclass(frozen=True, slots=True)
class Changes:
    """What became of the workspace between two times. `files` is `None` if they were not kept.

    They are `mixed` if other calls were at work meanwhile, since nobody knows who wrote what.
    """

    files: Files | None
    started: float = 0
    ended: float = 0
    mixed: bool = False

    @property
    def are_empty(self) -> bool:
        return self.files is not None and not self.files


@dataclass(eq=False)
class Visit:
    """One call's use of a temporary workspace, which had these `files` when it began."""

    files: Files | None
    started: float
    mixed: bool = False


@dataclass
class Room:
    """The bytes of changes that a run may still keep. The rows of a batch share it."""

    left: int = _MOST_BYTES


class Workspace:
    """The `given` folder, or a temporary one. Neither is made until a tool needs it."""

    def __init__(self, given: Location | None, room: Room | None = None) -> None:
        self.is_temporary = not given
        self.is_known = False  # a tool has had its path, so a request may hold that
        self.room = room or Room()
        self._given = Path(given).expanduser().absolute() if given else None
        self._files: Files | None = {}
        self._stamps: dict[str, object] = {}
        self._replayed: list[Changes] = []  # which are written only once a tool needs the folder
        self._visits: list[Visit] = []
        self._has_moved = False
        self._has_chat = False
        self._pid = os.getpid()  # a forked process leaves its parent's folder alone
        self._left: Changes | None = None
        self._removal: weakref.finalize[Any, Workspace] | None = None

    @cached_property
    def path(self) -> Path:
        return self._given or Path(tempfile.gettempdir(), f"gptmagic-{secrets.token_hex(8)}")

    def create(self) -> Path:
        """The folder, with the changes of the reused steps in it."""
        self.is_known = True
        try:
            self.path.mkdir(0o700 if self.is_temporary else 0o777, parents=True, exist_ok=True)
            if self.is_temporary and not self._removal:
                # The folder of a chat goes when its last `Run` does.
                self._removal = weakref.finalize(self, _remove, self.path, self._pid)
            if self._replayed:
                self._write_replayed()
        except OSError as error:
            raise OptionError(f"Cannot make the workspace {self.path}: {error.strerror}.") from None
        return self.path

    def visit(self) -> Visit | None:
        """A call is about to use the folder. Only a temporary one is watched."""
        self.create()
        if not self.is_temporary:
            return None
        visit = Visit(self._files, time.time())
        self._visits.append(visit)
        for each in self._visits if len(self._visits) > 1 else ():
            each.mixed = True
        return visit

    def changes(self, visit: Visit) -> Changes:
        """End the `visit`, and give what has changed since it began."""
        self._visits.remove(visit)
        self._scan()
        old, new = visit.files, self._files
        if old is None or new is None:
            return Changes(None, visit.started, time.time())
        files = {p: new.get(p) for p in sorted({*old, *new}) if old.get(p) is not new.get(p)}
        return Changes(files, visit.started, time.time(), visit.mixed)

    def replay(self, changes: Changes) -> None:
        """Have the folder get the `changes` of a step that is reused."""
        if self.is_temporary:
            self.is_known = True
            self._replayed += [] if changes.are_empty else [changes]
        elif changes.files:
            raise OptionError(
                f"A reused step left its files in a temporary workspace, so {self.path} would lack "
                "them. Leave out --workspace, or start the run anew."
            )

    @property
    def contents(self) -> Changes | None:
        """All that is in a temporary folder, if any tool has used it."""
        if not (self.is_temporary and self.is_known):
            return None
        files = _merged([Changes(self._files), *self._replayed])
        return Changes(files and {path: file for path, file in files.items() if file})

    def relocate(self, value: T) -> T:
        """`value`, in which the path of an earlier run's temporary folder leads to this one."""
        return map_texts(value, self._relocate) if self.is_temporary else value

    def relocate_bytes(self, data: bytes) -> bytes:
        """Like `relocate`. The length stays the same, so a pickle survives it."""
        if not (self.is_temporary and self.is_known):
            return data
        return _TEMPORARY_BYTES.sub(self.path.name.encode(), data)

    @property
    def has_moved(self) -> bool:
        """Whether `relocate` has met such a path, which later steps may therefore hold too."""
        return self._has_moved

    def leave(self, *, is_chat: bool) -> Changes | None:
        """A run has ended, and left this. The folder goes, unless a chat has paused in it."""
        self._has_chat |= is_chat
        if self._has_chat and self._removal:
            self._scan()
        self._left = self.contents or Changes({})
        if not self._has_chat:
            self.remove()
        return self._left

    def after(self, left: Changes | None) -> "Workspace":
        """The workspace for the turn after the one that `left` this. Other branches get copies."""
        is_latest = self._has_chat and left is self._left and self._pid == os.getpid()
        if is_latest or not self.is_temporary:
            self._left = None
            return self
        branch = Workspace(None)
        if left and self.is_known:
            branch.replay(left)
        return branch

    def remove(self) -> None:
        if removal := self._removal:  # Python drops an interrupt that falls in a finalizer
            self._removal = None
            if (call := removal.detach()) is not None:
                _remove(*call[2])

    def _relocate(self, text: str) -> str:
        moved = TEMPORARY_NAME.sub(self.path.name, text) if "gptmagic-" in text else text
        if moved == text:
            return text
        self._has_moved = self.is_known = True
        return type(text)(moved)

    def _write_replayed(self) -> None:
        if (files := _merged(self._replayed)) is None:
            raise GPTScriptError(_FILES_LOST)
        self._replayed = []
        files = {name: file and self._relocated(file) for name, file in files.items()}
        for name, file in sorted(files.items()):
            _write(self.path, name, file)
        if self._files is not None:
            self._files = {path: file for path, file in {**self._files, **files}.items() if file}

    def _relocated(self, file: File) -> File:
        is_text = b"\0" not in file.content  # an archive has checksums
        return file._replace(content=self.relocate_bytes(file.content)) if is_text else file

    def _scan(self) -> None:
        """Read what has changed. A file that has not keeps its very object."""
        if (old := self._files) is None:
            return
        self._files, files, stamps = None, dict[str, File](), dict[str, object]()
        settled = time.time_ns() - _CLOCK_NANOSECONDS
        try:
            for name, status in _listing(self.path):
                stamp = status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino
                file = old.get(name)
                if file is None or stamp != self._stamps.get(name):
                    if status.st_size > self.room.left + len(file.content if file else b""):
                        return
                    read = _read(self.path / name, status)
                    if file is None or read.content != file.content:
                        file = read
                        self.room.left -= len(read.content)
                    elif read != file:
                        file = read._replace(content=file.content)
                assert file
                files[name], stamps[name] = file, stamp if status.st_ctime_ns < settled else None
                if len(files) > _MOST_FILES:
                    return
        except OSError:
            return
        self._files, self._stamps = files, stamps


def _merged(changes: list[Changes]) -> Files | None:
    """Parallel steps are reused in the order of their calls, but wrote in the order they ended."""
    files: dict[str, File | None] = {}
    for each in sorted(changes, key=attrgetter("ended")):
        if each.files is None:
            return None
        files |= each.files
    return files


def _listing(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """What a running command removes meanwhile is left out, and so are sockets and pipes."""
    for entry in folder.iterdir() if folder.is_dir() else ():
        try:
            status = entry.lstat()
        except FileNotFoundError:
            continue
        if stat.S_IFMT(status.st_mode) in {stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK}:
            yield prefix + entry.name, status
        if stat.S_ISDIR(status.st_mode):
            yield from _listing(entry, f"{prefix}{entry.name}/")


def _read(path: Path, status: os.stat_result) -> File:
    if stat.S_ISLNK(mode := status.st_mode):
        return File(mode, os.fsencode(path.readlink()))
    return File(mode, path.read_bytes(), status.st_mtime_ns) if stat.S_ISREG(mode) else File(mode)


def _write(folder: Path, name: str, file: File | None) -> None:
    path = folder / name
    if path.name == ".." or not path.parent.resolve().is_relative_to(folder.resolve()):
        if file is None:  # its folder has become a link
            return
        raise OptionError(f"The saved run has the file {name}, which is outside its workspace.")
    is_folder = path.is_dir() and not path.is_symlink()
    if is_folder and not (file and stat.S_ISDIR(file.mode)):
        shutil.rmtree(path)
    elif not is_folder and os.path.lexists(path):
        path.unlink()
    if file is None:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(file.mode):
        path.symlink_to(os.fsdecode(file.content))
    elif stat.S_ISDIR(file.mode):
        path.mkdir(exist_ok=True)
        path.chmod(file.mode & 0o777 | stat.S_IRWXU)
    else:
        path.write_bytes(file.content)
        path.chmod(file.mode & 0o777)
        os.utime(path, ns=(file.modified, file.modified))


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
