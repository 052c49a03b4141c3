"""The `sys.*` tools."""

from gptmagic.tools.builtins import conversation, files, system, web
from gptmagic.tools.builtins.builtin import Builtin
from gptmagic.tools.builtins.python import Python

_DECLARED: list[Builtin | Python] = [
    tool
    for module in (conversation, files, system, web)
    for tool in vars(module).values()
    if isinstance(tool, Builtin)
]
_DECLARED.append(Python({}))
BUILTINS = dict(sorted((tool.name, tool) for tool in _DECLARED))
