"""The `gptmagic` command."""

import argparse
import contextlib
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from gptmagic.cli import flags as parsers
from gptmagic.cli.asking import Asker
from gptmagic.cli.each import MASKED, run_each
from gptmagic.cli.usage import asks_for_help, describe
from gptmagic.errors import GPTScriptError, OptionError, ScriptError
from gptmagic.language.diagnostics import find_warnings
from gptmagic.language.parser import first_remark, parse
from gptmagic.language.printer import print_document, to_json
from gptmagic.language.sources import FOLDER_ENTRIES, SCRIPT_SUFFIXES, FileSource, InlineSource
from gptmagic.options import Options, is_on, variables
from gptmagic.runtime.masking import masked
from gptmagic.sdk import flags as shared
from gptmagic.sdk.answering import read_line
from gptmagic.sdk.chat_file import check_chat_file, read_chat, save_chat
from gptmagic.sdk.example_rows import ExampleRows
from gptmagic.sdk.flags import check_writable, read_text, write_text
from gptmagic.sdk.follower import Ask
from gptmagic.sdk.inputs import ParameterValues
from gptmagic.sdk.run import Run
from gptmagic.sdk.session import Session
from gptmagic.sdk.spec import AgentSpec
from gptmagic.tools.bodies import body_of
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.functions.module import import_file
from gptmagic.version import VERSION
from gptmagic.views.terminal import TerminalView
from gptmagic.wording import suggestion, visible

if TYPE_CHECKING:
    from gptmagic.sdk.schema import Schema

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        flags = parsers.main().parse(sys.argv[1:] if argv is None else argv)
        if flags.chdir and not Path(flags.chdir).is_dir():
            raise OptionError(f"There is no folder {flags.chdir}.")
        with (
            contextlib.chdir(flags.chdir or "."),
            contextlib.closing(Session(warns=False)) as session,
        ):
            return _dispatch(flags, session)
    except GPTScriptError as error:
        print(f"gptmagic: {visible(str(error)).removeprefix('gptmagic: ')}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # its reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the last flush
        return 1


def _dispatch(flags: argparse.Namespace, session: Session) -> int:
    if flags.version:
        print(f"gptmagic {VERSION}")
    elif flags.list_tools:
        for name, tool in BUILTINS.items():
            print(f"{name:20} {tool.definition.description}")
    elif flags.list_models:
        models = session.models(shared.run_options(flags))
        print(*session.wait_for(models.list_models()), sep="\n")
    elif not flags.words:
        raise OptionError("Name a program to run. gptmagic --help lists the flags.")
    elif command := _COMMANDS.get(flags.words[0]):
        if any(value for name, value in vars(flags).items() if name not in {"words", "chdir"}):
            raise OptionError(f"Put the flags of {flags.words[0]} after it, and see its --help.")
        name, *words = flags.words
        command(parsers.COMMANDS[name]().parse(words))
    else:
        return _run(flags, session)
    return 0


def _run(flags: argparse.Namespace, session: Session) -> int:
    _check_flags(flags)
    location, *words = flags.words
    options = shared.run_options(flags)
    limits = session.options(options)
    script = InlineSource(read_text("-", limits), Path.cwd()) if location == "-" else location
    if asks_for_help(words):
        print(visible(describe(location, AgentSpec(script, options=options).first_tool(session))))
        return 0
    options["input"] = read_text(flags.input, limits) if flags.input else " ".join(words)
    if flags.examples:
        options["examples"] = ExampleRows.of(flags.examples, limits)
    frame = read_chat(flags, limits)
    check_writable(_answer_file(flags))
    check_chat_file(_state_file(flags))
    schema = _schema(flags.schema, limits) if flags.schema else None
    values = ParameterValues(variables(flags.param or ()), answers=variables(flags.answer or ()))
    spec = AgentSpec(script, schema=schema, options=options, values=values)
    ask = Asker(flags)
    if flags.each:
        return run_each(spec, flags, session, ask)
    run = session.start(spec.turn(session, frame=frame), options)
    _follow_chat(
        run, flags, partial(_finish_turn, flags=flags, session=session, schema=schema, ask=ask)
    )
    return int(ask.has_refused)


def _check_flags(flags: argparse.Namespace) -> None:
    if [flags.words[0], flags.input, flags.each, flags.examples].count("-") > 1:
        raise OptionError(
            "Only one of the program, -f, --each and --examples can be standard input."
        )
    if flags.dry_run and not flags.each:
        raise OptionError("--dry-run goes with --each. To only load a program, use gptmagic check.")
    if (
        flags.examples
        and flags.output
        and Path(flags.output).resolve() == Path(flags.examples).resolve()
    ):
        raise OptionError(
            f"The output would replace the examples in {flags.output}. Name another file."
        )
    if flags.each and (flags.chat_state or flags.save_chat_state_file):
        raise OptionError("A chat cannot run for each row. Remove --each, or the chat's flags.")
    if not flags.each and (flags.param or flags.delimiter):
        raise OptionError(
            "-p and --delimiter go with --each. "
            """Give a single run its parameters as input: '{"NAME": "VALUE"}'."""
        )


def _schema(given: str, options: Options) -> "Schema":
    from gptmagic.sdk.schema import Schema  # pydantic is slow to import

    file, _, name = given.rpartition(":")
    if not (file.lower().endswith(".py") and name):
        raise OptionError(f"--schema takes FILE.py:NAME, such as types.py:Verdict. Not {given!r}.")
    text = read_text(file, options)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # which is for the answer alone
            names = vars(import_file(FileSource.at(file, Path.cwd()), text))
    except (Exception, SystemExit) as error:
        raise OptionError(
            masked(f"Cannot import {file}: {type(error).__name__}: {error}")
        ) from None
    if name not in names:
        raise OptionError(f"{file} has no {name!r}.{suggestion(name, names)}")
    return Schema(names[name])


def _follow_chat(run: Run, flags: argparse.Namespace, finish_turn: Callable[[Run], None]) -> None:
    """Finish the run and, if it is a chat, the turns that standard input has."""
    finish_turn(run)
    while run.chat_state and not flags.save_chat_state_file:
        try:
            message = read_line("> " if sys.stdin.isatty() else "", sys.stderr)
        except EOFError:
            return
        if message.strip():
            run = run.next_chat(message)
            try:
                finish_turn(run)
            except GPTScriptError as error:
                if not sys.stdin.isatty():
                    raise
                print(
                    f"{visible(str(error))}\nThe chat goes on from its last turn.", file=sys.stderr
                )


def _finish_turn(
    run: Run, flags: argparse.Namespace, session: Session, schema: "Schema | None", ask: Ask
) -> None:
    answer_file, state_file = _answer_file(flags), _state_file(flags)
    prints_state = flags.save_chat_state_file and not state_file
    TerminalView(
        run,
        ask,
        None if prints_state or answer_file or schema else sys.stdout,
        sys.stderr,
        quiet=bool(flags.quiet),
        stream=sys.stdout.isatty() and not flags.quiet,
    ).follow()
    answer = run.text()
    if session.secrets.found_in(answer):
        print(f"! {MASKED}", file=sys.stderr)
    if schema:
        data = session.secrets.hide(schema.as_data(schema.instance(answer)))
        answer = json.dumps(data, ensure_ascii=False)
    answer = session.secrets.hide(answer)
    if answer_file:
        write_text(answer_file, answer)
    elif schema and not prints_state:
        print(answer)
    if prints_state:
        state = json.loads(run.chat_state or "null")
        print(json.dumps({"done": state is None, "content": answer, "state": state}))
    elif state_file:
        save_chat(state_file, run)


def _answer_file(flags: argparse.Namespace) -> str | None:
    return None if flags.output == "-" else flags.output


def _state_file(flags: argparse.Namespace) -> str | None:
    return None if flags.save_chat_state_file in {"-", "stdout"} else flags.save_chat_state_file


def _parse(flags: argparse.Namespace) -> None:
    location = "" if flags.file == "-" else flags.file
    nodes = to_json(parse(read_text(flags.file), location), location)
    print(json.dumps(nodes, indent=2 if flags.pretty_print else None))


def _format(flags: argparse.Namespace) -> None:
    original = read_text(flags.file)
    text = print_document(parse(original, flags.file))
    if flags.write and flags.file != "-":
        if remark := first_remark(original):
            reason = "Rewriting the file would lose this line. Move it to a !markdown block."
            raise ScriptError(reason, remark.number, remark.text, flags.file)
        write_text(flags.file, text)
    else:
        print(text, end="")


def _check(flags: argparse.Namespace) -> None:
    for location in flags.files:
        files = [location, *(str(Path(location, name)) for name in FOLDER_ENTRIES)]
        file = next((file for file in files if Path(file).is_file()), None)
        if file and Path(file).suffix.lower() in SCRIPT_SUFFIXES:
            text = read_text(file)
            parse(text, file)
            for warning in find_warnings(text):
                print(visible(f"Warning: {file}, {warning}"))
        with contextlib.closing(Session(warns=False)) as session:
            entry = AgentSpec(location).load(session)
        for tool in entry.reachable():
            body_of(tool)  # which refuses a misspelt built-in
        print(f"{location} loads.")


def _record(flags: argparse.Namespace) -> None:
    if not (find_spec("nbclient") and find_spec("ipykernel")):
        raise OptionError('record needs the lab extra: run `pip install ".[lab]"` in a clone.')
    from gptmagic.cli.record import record

    replay = flags.replay or is_on(os.environ.get("GPTMAGIC_REPLAY", ""))
    record(flags.notebooks, lambda line: print(visible(line)), replay=replay, yes=flags.yes)


_COMMANDS: dict[str, Callable[[argparse.Namespace], None]] = {
    "parse": _parse,
    "fmt": _format,
    "check": _check,
    "record": _record,
}
