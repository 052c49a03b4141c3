"""The files that the options `resume` and `save_state` name."""

from os import PathLike, fspath
from pathlib import Path

from gptmagic.engine.journal import Journal
from gptmagic.engine.journal_file import JournalFile, read_journal, read_saved
from gptmagic.errors import OptionError
from gptmagic.options import Options
from gptmagic.runtime.masking import Secrets
from gptmagic.sdk.flags import check_writable


def journal_to_resume(options: Options) -> Journal:
    match options.resume:
        case None | "":
            return Journal()
        case Journal() as journal:
            return journal
        case str() | PathLike() as file:
            return read_journal(read_saved(Path(file)))
    raise OptionError("resume takes a Run, or the file that save_state wrote.")


def file_to_keep(options: Options, journal: Journal, secrets: Secrets) -> JournalFile | None:
    """The file to save to, or else the one that is resumed."""
    resumed = options.resume if isinstance(options.resume, str | PathLike) else ""
    if not (name := fspath(options.save_state or resumed)):
        return None
    check_writable(name)
    return JournalFile(name, journal, secrets)
