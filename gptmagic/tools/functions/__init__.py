"""Python callables as tools, contexts and filters."""

from gptmagic.tools.functions.declaration import tool
from gptmagic.tools.functions.lookup import by_name, find_function

__all__ = ["by_name", "find_function", "tool"]
