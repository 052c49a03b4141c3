"""A `#!COMMAND` body."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gptmagic.errors import ToolError
from gptmagic.models.messages import Channel
from gptmagic.runtime.processes import running
from gptmagic.tools.base import Approval, Body, CallKind, ChatFinished, Invocation, provenance
from gptmagic.tools.capture import Capture
from gptmagic.tools.environment import command_environment, credentials_note, split_command
from gptmagic.tools.prompting import taking_prompts
from gptmagic.tools.requirements import with_requirements

_CHAT_FINISH = "CHAT FINISH: "
_PYTHON = {"python", "python3"}


class Command(Body):
    """Runs `first_line`, with `script` as a file in the last argument."""

    kind = CallKind.COMMAND

    def __init__(self, first_line: str, script: str) -> None:
        self.first_line = first_line
        self.script = script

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
            with self.command_line(env, python) as command:
                output = await run_command(command, call, env=env, folder=call.folder, stdin=stdin)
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

    @contextmanager
    def command_line(
        self, env: Mapping[str, str], python: str = sys.executable
    ) -> Iterator[list[str]]:
        """The words to run. The script's file lasts as long as the `with` block."""
        words = self._words(env)
        if words[0] in _PYTHON:
            words[:1] = [python, "-u"]
        if not self.script.strip():
            yield words
            return
        # A folder of its own, since Python would import a stranger's files beside the script.
        with tempfile.TemporaryDirectory(prefix="gptmagic-") as folder:
            path = Path(folder, "script")
            path.write_text(self.script, encoding="utf-8", newline="\n")
            yield [*words, str(path)]

    def _words(self, env: Mapping[str, str]) -> list[str]:
        try:
            words = split_command(self.first_line, env)
        except ValueError as error:
            raise ToolError(f"#!{self.first_line} is not quoted properly: {error}.") from None
        if not words:
            raise ToolError("A command must follow #!, as in #!/bin/sh or #!python3.")
        is_env_python = Path(words[0]).name == "env" and _PYTHON.intersection(words[1:2])
        return words[1:] if is_env_python else words


async def run_command(
    command: Sequence[str],
    call: Invocation,
    *,
    env: Mapping[str, str],
    folder: Path,
    stdin: str | None = None,
    merge_stderr: bool = False,
) -> str:
    """Run `command` to its end, streaming what it writes, and return its standard output."""
    stdout = Capture(call, Channel.OUTPUT)
    stderr = Capture(call, Channel.STDERR)

    def collect(pipe: int, data: bytes) -> bool:
        capture = stdout if pipe == 1 else stderr
        capture.add(data)
        return capture.is_full

    async with (
        call.services.slots("commands", call.options.max_parallel_commands),
        running(
            command,
            collect,
            env=env,
            folder=folder,
            stdin=stdin is not None,
            merge_stderr=merge_stderr,
        ) as process,
    ):
        if stdin is not None:
            process.send(stdin.encode(errors="replace"), close=True)
        await process.exited.wait()
    output = stdout.text()
    if process.exit_code and not stdout.is_full:
        said = "\n".join(filter(None, [output.rstrip(), stderr.text()]))
        failure = f"{call.tool.name} failed with exit status {process.exit_code}."
        raise ToolError(f"{failure}\n{said}".rstrip())
    return output
