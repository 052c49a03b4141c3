"""Lets a command raise a form by running `gptscript sys.prompt JSON`."""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from gptmagic.errors import GPTScriptError, ToolError
from gptmagic.language.program import Link, Tool
from gptmagic.language.reference import json_fields
from gptmagic.runtime.shell import runnable
from gptmagic.tools.base import Invocation

_HERE = Path(__file__).parent


@asynccontextmanager
async def taking_prompts(call: Invocation, env: Mapping[str, str]) -> AsyncIterator[dict[str, str]]:
    """`env` for a command whose forms are shown as the call's own, during the `with` block."""
    forms = _FormServer(call)
    shim = runnable(_HERE / "shim_client.py", _HERE / "shim" / "gptscript")
    # Serving starts inside the block, since an interrupt at that point would leak the socket.
    server = await asyncio.start_server(forms.accept, "127.0.0.1", 0, start_serving=False)
    with closing(server):
        try:
            await server.start_serving()
            yield {
                **env,
                "PATH": f"{shim.parent}{os.pathsep}{env.get('PATH', os.defpath)}",
                "GPTSCRIPT_BIN": str(shim),
                "GPTMAGIC_PYTHON": sys.executable,
                "GPTMAGIC_PROMPT": f"{server.sockets[0].getsockname()[1]}:{forms.token}",
            }
        except ToolError:
            if not forms.failure:
                raise
        finally:
            await forms.close()
    if forms.failure:
        raise forms.failure


class _FormServer:
    """Answers those who know its `token`. A `failure` ends the run whatever the command does."""

    def __init__(self, call: Invocation) -> None:
        self._call = call
        self._visits: list[asyncio.Task[None]] = []
        self.token = secrets.token_hex(16)
        self.failure: GPTScriptError | None = None

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._visits.append(asyncio.create_task(self._serve(reader, writer)))

    async def close(self) -> None:
        for visit in self._visits:
            visit.cancel()
        await asyncio.gather(*self._visits, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            if secrets.compare_digest((await reader.readline()).strip(), self.token.encode()):
                reply = await self._answer(str(json.loads(await reader.readline())))
                writer.write(json.dumps(reply).encode())

    async def _answer(self, form: str) -> dict[str, str]:
        from gptmagic.tools.builtins.conversation import prompt  # the built-ins run commands

        if not json_fields(form):
            return {"error": 'Pass a JSON object, such as {"message": "Who?", "fields": "name"}.'}
        try:
            link = Link.to(Tool(prompt.definition, native=prompt))
            return {"output": await self._call.delegate(link, form)}
        except ToolError as error:
            return {"error": str(error)}
        except GPTScriptError as error:
            self.failure = error
            return {"error": str(error)}
