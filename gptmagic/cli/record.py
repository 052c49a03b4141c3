"""`gptmagic record`: runs notebooks, then saves their outputs and their recordings.

The kernels write to a draft, so nothing is changed until every notebook has run to its end.
"""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from gptmagic.cli.lesson import Lesson
from gptmagic.cli.recording import Recording
from gptmagic.errors import GPTScriptError
from gptmagic.models.replay import Draft

__all__ = ["record"]


def record(paths: Iterable[Path], say: Callable[[str], None], *, replay: bool, yes: bool) -> None:
    lessons = list({path.resolve(): Lesson(path) for path in paths}.values())
    with tempfile.TemporaryDirectory(prefix="gptmagic-record-") as root:
        draft = Draft(Path(root))
        env = {**os.environ, Draft.VARIABLE: root, "GPTMAGIC_REPLAY": "1" if replay else ""}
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


def _recordings(lessons: list[Lesson], draft: Draft) -> list[Recording]:
    folders = sorted({folder for lesson in lessons for folder in lesson.requests})
    return [Recording(f, draft.stand_in(f), lessons) for f in folders if not _is_throwaway(f)]


def _is_throwaway(folder: Path) -> bool:
    """Whether it was the cache of a `ScriptedModel`, which has removed it again."""
    is_temporary = folder.parent == Path(tempfile.gettempdir()).resolve()
    return is_temporary and folder.name.startswith("gptmagic-") and not folder.exists()


def _save(lessons: list[Lesson], recordings: list[Recording], say: Callable[[str], None]) -> None:
    for recording in recordings:
        recording.add_replies()
    for lesson in lessons:
        lesson.save()
    for recording in recordings:
        say(recording.prune())
