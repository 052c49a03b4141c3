"""Rewrites the manual's tables of flags and limits from the options and the parsers."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path

from gptmagic.cli import flags as command
from gptmagic.notebook import flags as magics
from gptmagic.notebook.config import Config
from gptmagic.options import SPECS, Options

PAGES = [Path(__file__).with_name(name) for name in ("options.md", "limits.md")]
# The page that explains each flag. A flag that is not here has no link.
EXPLAINED = {
    "agents.md": "--as",
    "batches.md": "--each",
    "cells.md": "--out --run --param --schema --define --dry-run",
    "command-line.md#leaving-the-notebook": "--save",
    "comparing.md": "--expect --score --models --repeat --min-score",
    "credentials.md#without-a-form": "--credential-override",
    "debugging.md#saving-a-run": "--save-state --resume",
    "debugging.md#step-and-break": "--step --break",
    "images-and-pdfs.md": "--attach",
    "labelling.md#examples": "--examples --shots",
    "labelling.md#votes": "--votes --temperature",
    "models.md": "--default-model --default-model-provider --openai-base-url --openai-api-key",
    "models.md#cost": "--price",
    "models.md#the-cache": "--disable-cache --cache-dir",
    "opentelemetry.md": "--otel --otel-content",
    "plan-mode.md": "--tools --code",
    "protocols.md#reasoning-and-other-fields": "--reasoning --request",
    "safety.md#what-asks-first": "--confirm --yes",
    "teaching.md#recordings": "--recording --replay",
    "widgets.md#saving-a-chat": "--chat-state --save-chat-state-file",
}
_LINKS = {flag: page for page, flags in EXPLAINED.items() for flag in flags.split()}
_NO_LIMITS = {"temperature", "votes", "shots"}
_LIMITS = {
    n: spec for n, spec in SPECS.items() if spec.kind in {int, float} and n not in _NO_LIMITS
}
_MAGICS = [magics.gptscript(), magics.gptchat(), magics.agentscript()]
_BLOCK = re.compile(r"(<!-- make reference: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

Rows = Iterator[Sequence[str]]


def options() -> Rows:
    """The flags that are options of a run, whether a cell or the command starts it."""
    yield "Flag", "SDK and `%config`", "Variable", "Meaning"
    for flag in sorted(_flags(command.main()), key=lambda flag: flag.dest not in SPECS):
        if _is_option(flag) and flag.dest not in _LIMITS:
            variable = SPECS[flag.dest].variable if flag.dest in SPECS else None
            lacking = [magic.prog for magic in _MAGICS if not _has(magic, flag)]
            note = f" Not for {_code(*lacking)}." if lacking else ""
            yield _linked(flag), _keyword(flag), _code(variable), f"{flag.help}{note}"


def limits() -> Rows:
    yield "Option", "Flag", "Variable", "Default", "What it limits"
    for name, spec in _LIMITS.items():
        default = f"{value:,.0f}" if (value := getattr(Options, name)) else "none"
        yield _code(name), _code(*spec.flags), _code(spec.variable), default, spec.help


def settings() -> Rows:
    yield "Only in `%config`", "Meaning"
    flags = {flag.dest for flag in _flags(command.main())}
    for name, trait in Config.class_own_traits().items():
        if name not in flags:
            yield _code(name), trait.help


def cells() -> Rows:
    yield "Flag", "Magic", "Meaning"
    flags = {_identity(flag): flag for magic in _MAGICS for flag in _flags(magic)}
    for flag in flags.values():
        if not _is_option(flag):
            having = [magic.prog for magic in _MAGICS if _has(magic, flag)]
            where = "All" if len(having) == len(_MAGICS) else _code(*having)
            yield _linked(flag), where, str(flag.help)


def commands() -> Rows:
    yield "Flag or command", "Meaning"
    for flag in _flags(command.main()):
        if not _is_option(flag):
            yield _spelling(flag), str(flag.help)
    for name, make_parser in command.COMMANDS.items():
        parser = make_parser()
        operands = [
            f"{action.metavar}{'...' if action.nargs == '+' else ''}"
            for action in parser._actions
            if not action.option_strings
        ]
        flags = [f"{_spelling(flag)}: {flag.help}" for flag in _flags(parser)]
        yield _code(" ".join([name, *operands])), " ".join([str(parser.description), *flags])


TABLES = {table.__name__: table for table in (options, limits, settings, cells, commands)}


def rewritten(page: Path) -> str:
    """The text of `page`, with each of its marked tables made anew."""
    return _BLOCK.sub(
        lambda block: f"{block[1]}\n{_markdown(TABLES[block[2]]())}\n{block[3]}",
        page.read_text("utf-8"),
    )


def _markdown(table: Iterable[Sequence[str]]) -> str:
    header, *rows = table
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines, ""])


def _flags(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    return [
        action
        for action in parser._actions
        if action.option_strings and action.dest != "help" and action.help != argparse.SUPPRESS
    ]


def _identity(flag: argparse.Action) -> tuple[object, ...]:
    """Two parsers may give one spelling different meanings, as they do `--input`."""
    return *flag.option_strings, flag.help


def _has(parser: argparse.ArgumentParser, flag: argparse.Action) -> bool:
    return _identity(flag) in map(_identity, _flags(parser))


def _is_option(flag: argparse.Action) -> bool:
    return flag.dest in SPECS or (_has(command.main(), flag) and _has(magics.gptscript(), flag))


def _keyword(flag: argparse.Action) -> str:
    name = _code(f"{flag.dest}=False" if flag.const is False else flag.dest)
    in_sdk = flag.dest in {field.name for field in fields(Options)}
    if flag.dest in Config.class_trait_names():
        return name if in_sdk else f"{name} (`%config` only)"
    return f"{name} (SDK only)" if in_sdk else ""


def _spelling(flag: argparse.Action) -> str:
    *others, last = flag.option_strings
    return _code(*others, f"{last} {flag.metavar}" if flag.metavar else last)


def _linked(flag: argparse.Action) -> str:
    page = next(filter(None, map(_LINKS.get, flag.option_strings)), None)
    return f"[{_spelling(flag)}]({page})" if page else _spelling(flag)


def _code(*words: str | None) -> str:
    return ", ".join(f"`{word}`" for word in words if word)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rewritten(page), "utf-8", newline="\n")
