"""A `#!COMMAND` body."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gptmagic.errors import ToolError
from gptmagic.models.messages import Channel
from gptmagic.runtime.processes import running
from gptmagic.runtime.shell import (
    plain_lines,
    split_words,
    variable_name,
    with_script,
    without_folder,
)
from gptmagic.tools.base import Approval, Body, CallKind, ChatFinished, Invocation, provenance
from gptmagic.tools.capture import Capture
from gptmagic.tools.environment import command_environment, credentials_note
from gptmagic.tools.prompting import taking_prompts
from gptmagic.tools.requirements import with_requirements
from gptmagic.tools.scripts import scripts_of

_CHAT_FINISH = "CHAT FINISH: "
_PYTHON = {"python", "python3"}


class Command(Body):
    """Runs `first_line`, with `script` as a file in the last argument."""

    kind = CallKind.COMMAND
    waits_its_turn = True

    def __init__(self, first_line: str, script: str) -> None:
        self.first_line = first_line
        self.script = script

    def uses(self, call: Invocation) -> dict[str, str]:
        return scripts_of(call, f"#!{self.first_line}\n{self.script}")

    def approval(self, call: Invocation) -> Approval:
        action = f"Run this code{provenance(call.tool)}{credentials_note(call)}"
        code = f"#!{self.first_line}\n{self.script}".strip()
        language = "python" if "python" in self.first_line else "bash"
        input = "" if call.input == "{}" else call.input
        return Approval(action, code, language, input, call.tool.is_remote)

    async def run(self, call: Invocation) -> str:
        python, env = await self.interpreter(call, command_environment(call))
        stdin = call.input if call.tool.definition.stdin else None
        async with taking_prompts(call, env) as env:
            with with_script(self.words(env, python), self.script) as (command, scratch):
                output = await run_command(
                    command, call, env=env, folder=call.folder, stdin=stdin, scratch=scratch
                )
        if output.startswith(_CHAT_FINISH):
            raise ChatFinished(output.removeprefix(_CHAT_FINISH))
        return output

    async def interpreter(
        self, call: Invocation, env: dict[str, str]
    ) -> tuple[str, dict[str, str]]:
        """What `python` means to this tool, and the environment that goes with that."""
        if self._words(env)[0] in _PYTHON:
            return await with_requirements(call, env)
        return sys.executable, env

    def words(self, env: Mapping[str, str], python: str) -> list[str]:
        """What to run, but for the script's file."""
        program, *arguments = self._words(env)
        return [python, "-u", *arguments] if program in _PYTHON else [program, *arguments]

    def _words(self, env: Mapping[str, str]) -> list[str]:
        known = {variable_name(name): value for name, value in env.items()}
        try:
            words = split_words(self.first_line, lambda name: known.get(variable_name(name), ""))
        except ValueError as error:
            raise ToolError(f"#!{self.first_line} is not quoted properly: {error}.") from None
        if not words:
            raise ToolError("A command must follow #!, as in #!/bin/sh or #!python3.")
        is_env_python = Path(words[0]).name == "env" and _PYTHON.intersection(words[1:2])
        return words[1:] if is_env_python else words


async def run_command(
    command: Sequence[str] | str,
    call: Invocation,
    *,
    env: Mapping[str, str],
    folder: Path,
    stdin: str | None = None,
    merge_stderr: bool = False,
    scratch: Path | None = None,
) -> str:
    """Run `command` to its end, streaming what it writes, and return its standard output.

    The temporary folder `scratch` is left out of the result, so that a recording replays.
    """
    call.secrets.add_dotenv_files(folder, f"{call.tool.definition.instructions} {call.input}")
    limit = "sandbox_timeout" if call.is_confined else "command_timeout"
    stdout = Capture(call, Channel.OUTPUT)
    stderr = Capture(call, Channel.STDERR)

    def collect(pipe: int, data: bytes) -> bool:
        capture = stdout if pipe == 1 else stderr
        capture.add(data)
        return capture.is_full

    def text(capture: Capture) -> str:
        return without_folder(plain_lines(capture.text()), scratch)

    async with call.services.slots("commands", call.options.max_parallel_commands):
        call.begin()
        async with running(
            command,
            collect,
            env=env,
            folder=folder,
            stdin=stdin is not None,
            merge_stderr=merge_stderr,
        ) as process:
            if stdin is not None:
                process.send(stdin.encode(errors="replace"), close=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(getattr(call.options, limit)):
                    await process.exited.wait()
            is_late = not process.exited.is_set()
    output = text(stdout)
    if is_late:
        failure = f"took too long, and was stopped. {call.options.limit(limit)}"
    elif process.exit_code and not stdout.is_full:
        failure = f"failed with exit status {process.exit_code}."
    else:
        return output
    said = "\n".join(filter(None, [output.rstrip(), text(stderr)]))
    raise ToolError(f"{call.tool.name} {failure}\n{said}".rstrip())
