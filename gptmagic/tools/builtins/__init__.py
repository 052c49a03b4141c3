"""The `sys.*` tools."""

from gptmagic.tools.builtins import conversation, files, system, web
from gptmagic.tools.builtins.builtin import Builtin

BUILTINS: dict[str, Builtin] = dict(
    sorted(
        (tool.name, tool)
        for module in (conversation, files, system, web)
        for tool in vars(module).values()
        if isinstance(tool, Builtin)
    )
)
