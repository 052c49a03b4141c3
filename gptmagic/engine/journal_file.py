"""The file of a saved run, to which each step is appended as it ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gptmagic.engine.journal import Entry, Journal
from gptmagic.engine.journal_format import HEADER, LineWriter, read_journal
from gptmagic.engine.state import count_messages
from gptmagic.errors import OptionError
from gptmagic.runtime.files import FileGuard, replacing
from gptmagic.runtime.locking import lock_beside
from gptmagic.runtime.masking import Secrets


class _Length(NamedTuple):
    """How far a run has come. Of two turns of a chat the later is longer, whatever its steps."""

    messages: int
    with_sub_chats: int
    steps: int


class JournalFile:
    """Keeps the file `name` up to date with `journal`, from the run's first step on.

    If the file holds a run that is longer than this one gets, that is kept beside it. Once a write
    has failed, `on_failure` is called, and no further step may start.
    """

    def __init__(
        self,
        name: str,
        journal: Journal,
        secrets: Secrets,
        on_failure: Callable[[OptionError], None],
    ) -> None:
        self.name = name
        self._path = Path(name).absolute()
        self._journal = journal
        self._secrets = secrets
        self._on_failure = on_failure
        self._failure: OptionError | None = None
        self._guard = FileGuard(name, lambda text: _length(read_journal(text).earlier))
        self._writer: LineWriter | None = None
        self._unlock = lock_beside(self._path, name)
        journal.on_record = self._append

    def close(self) -> str | None:
        """Write the run whole, masking every secret that it came to know. Gives any notice."""
        self._journal.on_record = None
        try:
            if self._writer or not self._path.exists():
                self._rewrite()
            return self._guard.finish(_length(self._journal.known(self._journal.root)))
        finally:
            self._unlock()

    def _append(self, entry: Entry) -> None:
        has_news = (
            entry.under_way or entry.notes or entry.variables_left or entry.output is not None
        )
        if self._failure:
            if entry.under_way:
                raise OptionError(*self._failure.args)
        elif self._writer is None:
            if has_news:
                self._rewrite()
        elif has_news or entry.error or entry.place not in self._writer.places:
            with self._writing(), self._path.open("ab") as file:
                file.write(self._writer.line(entry))

    def _rewrite(self) -> None:
        entries, writer = (
            self._journal.known(self._journal.root),
            LineWriter(self._secrets, self._journal.state),
        )
        lines = map(writer.line, entries.values())
        with self._writing():
            self._guard.protect(_length(entries))
            with replacing(self._path) as partial:
                if not partial.exists():  # only its owner may read what the workspace held
                    partial.touch(0o600)
                partial.write_bytes(b"".join([HEADER, *lines]))
        self._writer = writer

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OptionError, OSError) as error:
            cause = (
                f"Cannot write {self.name}: {error.strerror}."
                if isinstance(error, OSError)
                else error
            )
            self._failure = OptionError(str(cause))
            self._on_failure(self._failure)
            raise OptionError(str(cause)) from None


def read_saved(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        advice = "Save a run with --save-state, or bind one with --run."
        raise OptionError(f"There is no file {path}. {advice}") from None
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from None


def _length(entries: dict[str, Entry]) -> _Length:
    root = entries[min(entries)]
    starts = (note["start"] for entry in entries.values() for note in entry.notes[:1])
    steps = sum(len(start.get("calls") or ()) for start in starts)  # from a state of version 1
    steps += sum(e.output is not None and e.place.count("/") > 1 for e in entries.values())
    return _Length(len(root.frame.messages) if root.frame else 0, count_messages(root.frame), steps)
