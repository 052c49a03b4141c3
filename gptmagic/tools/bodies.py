"""Chooses the body that a tool's first line asks for."""

from gptmagic.errors import GPTScriptError
from gptmagic.language.program import Tool
from gptmagic.language.sources import is_url
from gptmagic.tools.base import Body
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.command import Command
from gptmagic.tools.simple import Forward, Text
from gptmagic.wording import suggestion


def body_of(tool: Tool) -> Body | None:
    """The body of `tool`, or `None` for a prompt, which the engine itself runs."""
    if isinstance(tool.native, Body):
        return tool.native
    if tool.is_prompt:
        return None
    first_line, _, rest = tool.definition.instructions.removeprefix("#!").partition("\n")
    word, _, arguments = first_line.strip().partition(" ")
    if word == "sys.echo":
        return Text(f"{arguments}\n{rest}".rstrip() if arguments else rest)
    if word == "sys.call":
        return Forward(f"{arguments} {rest}".strip())
    if word.partition("(")[0] == "sys.daemon" or is_url(word):
        from gptmagic.tools.webhook import DaemonWebhook, Webhook

        return Webhook(first_line.strip()) if is_url(word) else DaemonWebhook()
    if word == "mcp":
        from gptmagic.tools.mcp.bodies import Discovery

        return Discovery(f"{arguments}\n{rest}")
    if word in BUILTINS:
        return BUILTINS[word]
    if word.startswith("sys."):
        hint = suggestion(word, [*BUILTINS, "sys.echo", "sys.call", "sys.daemon"])
        raise GPTScriptError(f"{tool.name}: there is no built-in {word}.{hint}")
    return Command(first_line.strip(), rest)
