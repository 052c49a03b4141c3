"""The options as flags, for the cell and the command line alike."""

import argparse
import json
import os
import sys
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from gptmagic.errors import LimitError, OptionError
from gptmagic.language.directives import DIRECTIVES
from gptmagic.options import SPECS, Options, approvals, variables
from gptmagic.runtime.files import replacing
from gptmagic.wording import suggestion


class FlagParser(argparse.ArgumentParser):
    """A parser whose mistakes are `OptionError`s that name the nearest flag.

    `advice` has a sentence for each word that is no flag here, but means something elsewhere.
    """

    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **settings)
        self.advice: dict[str, str] = {}

    @property
    def flags(self) -> list[str]:
        return [flag for flag in self._option_string_actions if "=" not in flag]

    def add_switch(self, *flags: str, dest: str, help: str, default: bool = False) -> None:
        """A flag that reverses `default`. As in gptscript, it may end in `=true` or `=false`."""
        add = partial(self.add_argument, dest=dest, action="store_const")
        add(*flags, const=not default, help=help)
        add(f"{flags[0]}=true", const=not default, help=argparse.SUPPRESS)
        add(f"{flags[0]}=false", const=default, help=argparse.SUPPRESS)

    def advise_of_directives(self) -> None:
        """Answer `--tools` and its like with the line to write, unless a flag is all but that."""
        flags = {flag.removesuffix("s") for flag in self.flags}
        for directive in DIRECTIVES:
            label = directive.label
            for spelling in (label.lower().replace(" ", "-"), *directive.other_spellings.split()):
                if f"--{spelling}".removesuffix("s") not in flags:
                    advice = f"Write the line '{label}: ...' at the top of the program."
                    self.advice[f"--{spelling}"] = advice

    def parse(self, words: Iterable[str]) -> argparse.Namespace:
        flags, unknown = self.parse_known_args(list(words))
        if unknown:
            word = unknown[0].partition("=")[0]
            advice = self.advice.get(word) or suggestion(word, self.flags).strip()
            self.error(f"{word} is not an option. {advice}".strip())
        return flags

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{self.prog}: {message}")


def add_run_flags(parser: FlagParser, without: Collection[str] = ()) -> None:
    """Add a flag for each option but those named `without`."""
    add = parser.add_argument
    parser.advice["--no-cache"] = "Write --disable-cache."
    parser.add_switch("--confirm", dest="confirm", help="Ask before any code runs.")
    add("--yes", "-y", action="store_true", default=None, help="Allow everything without asking.")
    add("--answer", action="append", metavar="FIELD=VALUE", help="Fill in a form's field.")
    add("--env", action="append", metavar="NAME=VALUE", help="Set an environment variable.")
    for name, spec in SPECS.items():
        if name in without:
            continue
        if spec.kind is bool:
            default = getattr(Options, name)
            parser.add_switch(*spec.flags, dest=name, help=spec.help, default=default)
        else:
            action = "append" if spec.kind in {list, dict} else "store"
            add(*spec.flags, dest=name, help=spec.help, action=action, metavar=spec.metavar or "N")


def add_state_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--save-state", metavar="FILE", help="Save each step of the run as it ends.")
    add(
        "--resume",
        metavar="FILE_OR_RUN",
        help="Reuse an earlier run's unchanged steps. A file also gets the new steps.",
    )


def add_chat_flags(parser: argparse.ArgumentParser, *, resume: bool = True) -> None:
    """The flags of a turn, which a plan does not have."""
    add = parser.add_argument
    if resume:
        add("--chat-state", metavar="FILE", help="Resume the chat saved in this file.")
    add("--attach", action="append", metavar="FILE", help="Send an image or a PDF with the input.")
    add("--save-chat-state-file", metavar="FILE", help="Save the chat after each turn.")


def run_options(flags: argparse.Namespace) -> dict[str, Any]:
    """The options that `flags` set."""
    given = {
        name: getattr(flags, name, None) for name in (*SPECS, "save_state", "resume", "attach")
    }
    if isinstance(confirm := approvals(yes=bool(flags.yes), confirm=bool(flags.confirm)), bool):
        given["confirm"] = confirm  # or else nothing was asked for, and the session decides
    given |= {"prompt": True, "env": variables(flags.env or ())}
    return {name: value for name, value in given.items() if value is not None}


def read_text(name: str, options: Options | None = None) -> str:
    """The text of the file `name`, or of standard input for `-`."""
    options = options or Options.resolve({}, os.environ)
    try:
        with (
            nullcontext(sys.stdin) if name == "-" else Path(name).open(encoding="utf-8-sig") as file
        ):
            text = file.read(options.max_source_size + 1)
    except OSError as error:
        raise OptionError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OptionError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text.encode(errors="replace")) > options.max_source_size:
        label = "Standard input" if name == "-" else name
        raise LimitError(f"{label} is too large. {options.limit('max_source_size')}")
    return text


def check_writable(*names: str | None) -> None:
    """Refuse a file for a run's result before the run, whose work would otherwise be lost."""
    for path in map(Path, filter(None, names)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OptionError(f"Cannot write {path}. Name a file in a writable folder.")


def example_input(parameters: Iterable[str]) -> str:
    """The input of a command that has these `parameters`, with a placeholder for each value."""
    return json.dumps({name: name.upper() for name in parameters}, ensure_ascii=False)


def write_text(name: str, text: str) -> None:
    try:
        with replacing(Path(name)) as file:
            file.write_text(text, "utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise OptionError(f"Cannot write {name}: {error.strerror}.") from None
