"""What a model's code commonly sets outside its names, and a new process must have again."""

import decimal
import os
import random
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any


class ProcessState:
    """Opening a pickle of it sets up the process as this one is now."""

    def __init__(self, values: Iterable[object]) -> None:
        self._packages = {value.__name__ for value in values if isinstance(value, ModuleType)}

    def __reduce__(self) -> tuple[object, tuple[dict[str, Any]]]:
        numpy = sys.modules.get("numpy.random")
        state = {
            "folder": "",
            "path": list(sys.path),
            "modules": [name for name in sys.modules if name.partition(".")[0] in self._packages],
            "random": random.getstate(),
            "numpy": numpy and numpy.get_state(),
            "decimal": decimal.getcontext(),
        }
        with suppress(OSError):  # the code has removed it
            state["folder"] = str(Path.cwd())
        return _set_up, (state,)


def _set_up(state: dict[str, Any]) -> None:
    with suppress(OSError):
        os.chdir(state["folder"])
    sys.path[:] = state["path"]
    for name in state["modules"]:  # a pickle of `xml` does not bring `xml.dom`
        with suppress(Exception):
            import_module(name)
    random.setstate(state["random"])
    decimal.setcontext(state["decimal"])
    if state["numpy"]:
        import_module("numpy.random").set_state(state["numpy"])
