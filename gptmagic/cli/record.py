"""`gptmagic record`: runs notebooks, then saves their outputs and their recordings.

The kernels write to a draft, so nothing is changed until every notebook has run to its end.
"""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gptmagic.cli.lesson import Lesson, names_cache
from gptmagic.errors import GPTScriptError, OptionError
from gptmagic.models.cache import Cache, Places, entries_by_request
from gptmagic.models.replay import RecordingDraft, general_folder
from gptmagic.runtime.files import replacing
from gptmagic.wording import count

__all__ = ["record"]


def record(paths: Iterable[Path], say: Callable[[str], None], *, replay: bool, yes: bool) -> None:
    lessons = list({path.resolve(): Lesson(path) for path in paths}.values())
    with tempfile.TemporaryDirectory(prefix="gptmagic-record-") as root:
        draft = RecordingDraft(Path(root))
        env = {
            **os.environ,
            RecordingDraft.VARIABLE: root,
            "GPTMAGIC_REPLAY": "1" if replay else "",
        }
        if yes:
            env["GPTMAGIC_YES"] = "1"
        try:
            for lesson in lessons:
                say(f"Running {lesson.path}")
                lesson.run(env)
                lesson.requests = draft.take_notes()
            for lesson in lessons:
                lesson.check()
            recordings = _recordings(lessons, draft)
            for recording in recordings:
                recording.check()
        except GPTScriptError as error:
            raise GPTScriptError(f"{error}\nNo notebook or recording was changed.") from None
        try:
            _save(lessons, recordings, say)
        except OSError as error:
            raise GPTScriptError(f"Cannot write {error.filename}: {error.strerror}.") from None


class Recording:
    """The cache `folder`, with the new replies in `draft`, as `lessons` have just used it."""

    def __init__(self, folder: Path, draft: Path, lessons: list[Lesson]) -> None:
        self._folder = folder
        self._lessons = [lesson for lesson in lessons if folder in lesson.requests]
        self._asked = {digest for lesson in self._lessons for digest in lesson.requests[folder]}
        self._old, self._new = entries_by_request(folder), entries_by_request(draft)
        general = general_folder({}), general_folder(os.environ)
        self._is_general = folder in {path.resolve() for path in general}
        recorded = {lesson.file for lesson in lessons}
        self._needs = {
            path: set(self._old) if requests is None else requests
            for path, requests in _sharers(folder, self._lessons)
            if path not in recorded
        }

    def check(self) -> None:
        """Refuse to change a reply that another notebook's recording builds on."""
        changed = {
            digest
            for digest in self._old.keys() & self._new.keys()
            if _contents(self._old[digest]) != _contents(self._new[digest])
        }
        if others := [path for path, needs in self._needs.items() if needs & changed]:
            together = map(_shown, [*(lesson.path for lesson in self._lessons), *others])
            raise GPTScriptError(
                f"A reply in {_shown(self._folder)} would change, and {_shown(others[0])} may need "
                "the old one. Give each notebook its own folder, or record them together: "
                f"gptmagic record {shlex.join(together)}"
            )

    def add_replies(self) -> None:
        for files in self._new.values():
            self._folder.mkdir(parents=True, exist_ok=True)
            for file in files:
                with replacing(self._folder / file.name) as partial:
                    partial.write_bytes(file.read_bytes())

    def prune(self) -> str:
        """Remove the entries that nothing uses, if the folder is the lessons' own, and report."""
        answered = self._asked & (self._old.keys() | self._new.keys())
        report = f"{_shown(self._folder)}: {count(len(answered), 'request')} recorded"
        if models := self._models():
            report += f" from {', '.join(models)}"
        if self._is_own:
            unused = list(self._unused())
            for file in unused:
                file.unlink(missing_ok=True)
            report += f", {count(len(unused), 'unused file')} removed."
            if self._needs:
                report += f" Kept what {', '.join(map(_shown, self._needs))} may need."
        else:
            report += (
                ". Nothing was removed, as others may use this folder. For a recording, "
                'write %config GPTMagic.recording = "recordings/NAME" in the notebook.'
            )
        if missing := self._asked - answered:
            report += (
                f"\nWarning: --replay will fail at {count(len(missing), 'request')}. "
                "A reply is not stored if the cache is off, or if it failed or holds a secret."
            )
        return report

    def _models(self) -> list[str]:
        """The models that gave the lessons' replies, which may not be the expected models."""
        files = {**self._old, **self._new}
        names = {file.name for digest in self._asked for file in files.get(digest, ())}
        entries = Cache(self._folder, Places.of({})).entries()
        return sorted({entry.reply.model for entry in entries if entry.path.name in names})

    @property
    def _is_own(self) -> bool:
        """Whether the folder is used only by notebooks that `_sharers` can find."""
        return not self._is_general and all(
            self._folder.is_relative_to(lesson.folder.parent)
            and names_cache(lesson.code, lesson.folder, self._folder)
            for lesson in self._lessons
        )

    def _unused(self) -> Iterator[Path]:
        needed = self._asked.union(*self._needs.values())
        for digest, files in self._old.items():
            if digest in self._new:  # an earlier model's reply must not play in place of the new
                names = {file.name for file in self._new[digest]}
                yield from (file for file in files if file.name not in names)
            elif digest not in needed:
                yield from files


def _recordings(lessons: list[Lesson], draft: RecordingDraft) -> list[Recording]:
    folders = sorted({folder for lesson in lessons for folder in lesson.requests})
    return [Recording(f, draft.stand_in(f), lessons) for f in folders if not _is_throwaway(f)]


def _is_throwaway(folder: Path) -> bool:
    """Whether `folder` was the temporary cache of a `ScriptedModel` that has ended."""
    is_temporary = folder.parent == Path(tempfile.gettempdir()).resolve()
    return is_temporary and folder.name.startswith("gptmagic-") and not folder.exists()


def _save(lessons: list[Lesson], recordings: list[Recording], say: Callable[[str], None]) -> None:
    for recording in recordings:
        recording.add_replies()
    for lesson in lessons:
        lesson.save()
    for recording in recordings:
        say(recording.prune())


def _sharers(cache: Path, lessons: list[Lesson]) -> Iterator[tuple[Path, set[str] | None]]:
    """The notebooks around `lessons` that name `cache`, and their requests if those are known."""
    for path in sorted({path for lesson in lessons for path in _notebooks_near(lesson.folder)}):
        try:
            other = Lesson(path)
            code, requests = other.code, other.recorded_requests
        except OptionError:  # such as in the middle of a merge
            code, requests = path.read_text("utf-8", errors="replace"), None
        if names_cache(code, path.parent, cache):
            yield path, requests


def _notebooks_near(folder: Path) -> Iterator[Path]:
    """The notebooks in and below `folder`, one level above it, and in the folders beside it."""
    above = folder.parent
    for path in (*folder.rglob("*.ipynb"), *above.glob("*.ipynb"), *above.glob("*/*.ipynb")):
        if ".ipynb_checkpoints" not in path.parts and os.access(path, os.R_OK) and path.is_file():
            yield path.resolve()


def _contents(files: list[Path]) -> dict[str, list[bytes]]:
    """The lines of each file, without the line ends, which Git may have changed."""
    return {file.name: file.read_bytes().splitlines() for file in files}


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
