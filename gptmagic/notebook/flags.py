"""The flags of each magic."""

import argparse
import keyword
from collections.abc import Collection
from functools import cache

from gptmagic.errors import OptionError
from gptmagic.runtime.shell import split_words
from gptmagic.sdk.flags import FlagParser, add_chat_flags, add_run_flags, add_state_flags

CASES_SUFFIX = ".jsonl"
_NOT_FOR_A_PLAN = {"sub_tool", "shots", "votes", "temperature"}
COMMANDS = ("models", "tools", "login", "doctor", "cache", "clear", "credentials", "forget")
COMMAND_FORMS = (
    "models, tools, login [PROVIDER or URL], doctor [MODEL], cache [clear], credentials, "
    "or credentials forget [NAME ...]"
)


def parse(parser: FlagParser, line: str) -> argparse.Namespace:
    try:
        words = split_words(line)
    except ValueError as error:
        raise OptionError(f"{parser.prog}: the options are not quoted properly: {error}.") from None
    if any(word.startswith("--openai-api-key") for word in words):
        raise OptionError(
            "A key in a cell is saved with the notebook. Remove it, and set OPENAI_API_KEY "
            "or run %gptmagic login."
        )
    if "--input" in words[:-1]:  # argparse would take an input such as "-v" for a flag
        at = words.index("--input")
        words[at : at + 2] = ["=".join(words[at : at + 2])]
    if {"-h", "--help"}.intersection(words):
        raise OptionError(f"To list the options, run {parser.prog}? in a cell of its own.")
    return parser.parse(words)


@cache
def gptscript() -> FlagParser:
    parser = _running("%%gptscript", "%%%%gptscript [options]\n       %%gptscript [options] FILE")
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="The file, folder or URL that %%gptscript runs as a line magic.",
    )
    add("--input", metavar="TEXT", help="Give the program this text as its input.")
    add("-p", "--param", action="append", metavar="NAME=VALUE", help="Set a parameter.")
    add("--vars", action="append", metavar="X,Y", help="Give sys.python these notebook variables.")
    add("--schema", metavar="TYPE", help="Return this type, such as a pydantic model.")
    add("--examples", metavar="ROWS_OR_FILE", help="Show the model the nearest of these rows.")
    add(
        "--as",
        dest="agent",
        type=_variable,
        metavar="NAME",
        help="Store the cell as an Agent, without running it.",
    )
    add(
        "--each",
        metavar="ROWS",
        help="Run once for each row of a variable, or each test case in a .jsonl file.",
    )
    add(
        "--expect",
        action="append",
        metavar="A,B",
        help="With --each, score the answers against these columns.",
    )
    add("--score", metavar="NAME", help="With --each, score with this function or Agent.")
    add("--models", action="append", metavar="A,B", help="With --each, compare these models.")
    add("--repeat", type=int, metavar="N", help="With --each, run each row N times.")
    add("--min-score", type=float, metavar="X", help="With --each, fail if a score is below X.")
    add(
        "--baseline",
        metavar="REPORT_OR_FILE",
        help="With --each, compare with this earlier report.",
    )
    add(
        "--no-worse",
        action="store_true",
        default=None,
        help="Fail if the cell scores worse than --baseline.",
    )
    add("--save-report", metavar="FILE", help="With --each, write the report to this file.")
    add(
        "--define",
        action="store_true",
        help="Keep the cell's tools for later cells, without running them.",
    )
    add("--save", metavar="FILE.gpt", help="Write the cell and the tools that it uses to a file.")
    add(
        "--dry-run",
        action="store_true",
        help="Draw the program and show its first request, without running it.",
    )
    add_chat_flags(parser)
    add_state_flags(parser)
    parser.advice |= dict.fromkeys(agentscript().flags, "That flag belongs to %%agentscript.")
    parser.advise_of_directives()
    return parser


@cache
def gptchat() -> FlagParser:
    parser = _running("%%gptchat", "%%%%gptchat [RUN] [options]")
    parser.add_argument(
        "chat",
        nargs="?",
        metavar="RUN",
        help="A variable that holds the chat's Run. The default is the latest chat.",
    )
    add_chat_flags(parser, resume=False)
    parser.advise_of_directives()
    return parser


@cache
def agentscript() -> FlagParser:
    parser = _running("%%agentscript", "%%%%agentscript [options]", without=_NOT_FOR_A_PLAN)
    add = parser.add_argument
    add("--tools", action="append", metavar="A,B", help="The tools that the plan may call.")
    add("--vars", action="append", metavar="X,Y", help="The variables that the plan may read.")
    add(
        "--code",
        action="store_true",
        help="Run the cell as the plan, without asking a model to write one.",
    )
    add("--ast", action="store_true", help="Also show the program's syntax tree.")
    add_state_flags(parser)
    add("--limit", action="append", metavar="NAME=N", help="Change one of the plan's limits.")
    return parser


@cache
def gptmagic() -> FlagParser:
    parser = FlagParser("%gptmagic", usage="%%gptmagic [COMMAND ...]", add_help=False)
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help=f"{COMMAND_FORMS}.",
    )
    return parser


def _running(prog: str, usage: str, without: Collection[str] = ()) -> FlagParser:
    """A parser with the flags of every magic that starts a run."""
    parser = FlagParser(prog, usage=usage, add_help=False)
    parser.add_argument(
        "--out", type=_variable, metavar="NAME", help="Store the answer in this variable."
    )
    parser.add_argument(
        "--run", type=_variable, metavar="NAME", help="Store the Run in this variable."
    )
    add_run_flags(parser, without={"api_key", *without})
    return parser


def _variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise argparse.ArgumentTypeError(f"{name!r} is not a name for a Python variable.")
    return name
