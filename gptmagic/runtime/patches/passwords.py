"""Hears what is typed for `getpass`, so that it can be masked."""

import getpass
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from gptmagic.runtime.patches.patch import Patch
from gptmagic.runtime.patches.streams import inherited_recipient

kernels: list[object] = []  # whose `getpass` a notebook may have imported under any name


def _wrap(usual: Any, is_password: Callable[..., bool] = lambda *_, **__: True) -> object:
    if not callable(usual):  # the notebook has imported the module
        return usual

    @wraps(usual)
    def read(*args: Any, **kwargs: Any) -> object:
        typed = usual(*args, **kwargs)
        if is_password(*args, **kwargs) and (recipient := inherited_recipient()):
            recipient.keep_secret(typed)
        return typed

    return read


def _wrap_request(usual: Any) -> object:
    return _wrap(usual, lambda *_, password=False: password)


PASSWORDS = Patch(
    lambda: [
        (getpass, "getpass", _wrap),
        (getpass, "_raw_input", _wrap),  # for the modules that have imported `getpass` itself
        (sys.modules.get("__main__"), "getpass", _wrap),
        *((kernel, "_input_request", _wrap_request) for kernel in kernels),
    ]
)
