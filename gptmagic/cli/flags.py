"""The flags of the `gptmagic` command, and of each of its commands."""

import argparse
from pathlib import Path

from gptmagic.sdk.flags import FlagParser, add_chat_flags, add_run_flags, add_state_flags


def main() -> FlagParser:
    parser = FlagParser(
        "gptmagic",
        usage="gptmagic [flags] FILE [INPUT...]\n       gptmagic FILE --help\n"
        "       gptmagic COMMAND ...",
        description="Run a GPTScript program from a file, folder or URL, or - for standard input.",
        epilog=f"Commands, each with its own --help: {', '.join(COMMANDS)}.",
    )
    add = parser.add_argument
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add(
        "-f", "--input", metavar="FILE", help="Read the input from a file, or - for standard input."
    )
    add("-o", "--output", metavar="FILE", help="Write the answer to a file.")
    add("-C", "--chdir", metavar="FOLDER", help="Work in this folder.")
    add("--schema", metavar="FILE.py:NAME", help="Answer with JSON of this Python type.")
    add(
        "--examples",
        metavar="FILE",
        help="Show the model the nearest rows of this CSV or JSON Lines file.",
    )
    add("--each", metavar="FILE", help="Run once for each row of a CSV or JSON Lines file.")
    add("--delimiter", metavar="CHARACTER", help="With --each, split CSV at this character.")
    add(
        "-p",
        "--param",
        action="append",
        metavar="NAME=VALUE",
        help="With --each, set a parameter for all rows.",
    )
    add("--dry-run", action="store_true", help="With --each, only print the likely cost.")
    add("--list-models", action="store_true", help="List the server's models.")
    add("--list-tools", action="store_true", help="List the built-in tools.")
    add("-v", "--version", action="store_true", help="Show the version.")
    add_chat_flags(parser)
    add_state_flags(parser)
    add_run_flags(parser)
    parser.advise_of_directives()
    return parser


def parse() -> FlagParser:
    parser = FlagParser("gptmagic parse", description="Print a program's blocks as JSON.")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("-p", "--pretty-print", action="store_true", help="Indent the JSON.")
    return parser


def fmt() -> FlagParser:
    parser = FlagParser("gptmagic fmt", description="Print a program in the standard layout.")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("-w", "--write", action="store_true", help="Rewrite the file itself.")
    return parser


def check() -> FlagParser:
    parser = FlagParser(
        "gptmagic check", description="Check programs for mistakes, without running them."
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    return parser


def record() -> FlagParser:
    parser = FlagParser(
        "gptmagic record",
        description="Run notebooks, ask the model afresh, and save their outputs and recordings.",
    )
    add = parser.add_argument
    add("notebooks", nargs="+", metavar="NOTEBOOK", type=Path)
    add("--yes", "-y", action="store_true", help="Allow every call without asking.")
    add("--replay", action="store_true", help="Use the recorded replies, and contact no model.")
    return parser


COMMANDS = {"parse": parse, "fmt": fmt, "check": check, "record": record}
