"""The JSON under `#!mcp`, and the server that it describes."""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gptmagic.errors import OptionError, ToolError
from gptmagic.language.sources import is_url
from gptmagic.models.messages import Json
from gptmagic.options import variables
from gptmagic.runtime.masking import is_secret_name
from gptmagic.tools.base import Invocation
from gptmagic.tools.environment import command_environment, credential_variables

_EXAMPLE = '{"command": "python", "args": ["server.py"]} or {"url": "https://HOST/mcp"}'
_VARIABLE = re.compile(r"\$\{(\w+)\}")

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, repr=False)
class Program:
    """A server to start. `inherited` may change from cell to cell without making it another."""

    command: tuple[str, ...]
    folder: Path
    env: Pairs
    inherited: dict[str, str] = field(compare=False)


@dataclass(frozen=True, repr=False)
class HttpConfig:
    """A server that speaks streamable HTTP."""

    url: str
    headers: Pairs
    variables: tuple[str, ...] = ()  # the values that were written into those two


Address = Program | HttpConfig


def read_settings(text: str) -> Json:
    """The settings of the one server in `text`."""
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"What follows #!mcp is not JSON: {error}. Write {_EXAMPLE}.") from None
    if isinstance(settings, dict) and isinstance(servers := settings.get("mcpServers"), dict):
        if len(servers) != 1:
            raise ToolError("mcpServers must hold one server. Give each a #!mcp tool of its own.")
        [settings] = servers.values()
    if not isinstance(settings, dict) or bool(settings.get("command")) == bool(settings.get("url")):
        raise ToolError(f'#!mcp needs either a "command" or a "url". Write {_EXAMPLE}.')
    return settings


def allowed_tools(settings: Json) -> list[str]:
    return ["*"] if settings.get("allowedTools") is None else _words(settings, "allowedTools")


def address_of(settings: Json, call: Invocation) -> Address:
    known, used = command_environment(call), list[str]()

    def value_of(match: re.Match[str]) -> str:
        name = match[1]
        if name not in known:
            raise ToolError(f"#!mcp uses ${{{name}}}, which is not set. Set it, or a Credential.")
        if is_secret_name(name):
            call.secrets.add(known[name])
        used.append(known[name])
        return known[name]

    def expand(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    if settings.get("url"):
        if not is_url(url := expand(str(settings["url"]))):
            raise ToolError('The "url" under #!mcp must start with http:// or https://.')
        headers = tuple((k, expand(v).strip()) for k, v in _pairs(settings, "headers"))
        return HttpConfig(url, headers, tuple(used))
    if not isinstance(settings["command"], str):
        raise ToolError('The "command" under #!mcp is one word. Put the others in "args".')
    command, *arguments = map(expand, [settings["command"], *_words(settings, "args")])
    credentials = credential_variables(call).items()
    env = (*credentials, *((k, expand(v)) for k, v in _pairs(settings, "env")))
    program = sys.executable if command in {"python", "python3"} else command
    return Program((program, *arguments), call.folder, env, dict(call.options.env))


def _words(settings: Json, key: str) -> list[str]:
    words = settings.get(key) or []
    if not isinstance(words, list):
        raise ToolError(f'"{key}" under #!mcp must be a list of strings.')
    return [str(word) for word in words]


def _pairs(settings: Json, key: str) -> list[tuple[str, str]]:
    given: Any = settings.get(key) or {}
    try:
        return list(variables(given).items())
    except (OptionError, AttributeError, TypeError):
        raise ToolError(f'"{key}" under #!mcp must be an object or a list of NAME=VALUE.') from None
