"""Python callables as tools, contexts and filters."""

from gptmagic.tools.functions.declaration import tool
from gptmagic.tools.functions.lookup import by_name, find_function, method_names, named_functions

__all__ = ["by_name", "find_function", "method_names", "named_functions", "tool"]
