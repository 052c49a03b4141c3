"""Sends what a tool function displays to the row of its call, not to the end of the cell."""

import base64
import json
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.runtime.masking import map_texts, masked
from gptmagic.tools.functions.output import CallOutput

_WIDGET = "application/vnd.jupyter.widget-view+json"


class _Screen:
    """Stands between a shell's `display` and its front end."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell: Any = shell
        publisher: Any = shell.display_pub
        self._publish, self._clear_output = publisher.publish, publisher.clear_output
        publisher.publish, publisher.clear_output = self._route, self._clear
        self._masks_cell = False
        shell.events.register("pre_run_cell", self._start_cell)
        streams: list[Any] = [sys.stdout, sys.stderr]
        for stream in streams:
            if hasattr(stream, "register_hook"):  # a kernel's, whose hooks are kept by thread
                stream.pub_thread.schedule(partial(stream.register_hook, self._mask_printed))

    def rich_form(self, value: object) -> Mapping[str, str]:
        data, _ = self._shell.display_formatter.format(value, exclude=["text/plain"])
        return _as_text(data)

    def show(self, bundle: Mapping[str, str]) -> None:
        self._route(dict(bundle))

    def mask_cell(self) -> None:
        self._masks_cell = True

    def _start_cell(self, _: object) -> None:
        self._masks_cell = CallOutput.is_capturing()

    def _mask_printed(self, message: dict[str, Any]) -> dict[str, Any]:
        if self._masks_cell:
            message["content"]["text"] = masked(message["content"]["text"])
        return message

    def _route(self, data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        output = CallOutput.current()
        # A row is a record. What is meant to change or to be clicked needs the cell itself.
        if output is None:
            self._publish(data, *args, **kwargs)
        elif _WIDGET in data or kwargs.get("transient"):
            self._publish(map_texts(data, masked), *args, **kwargs)
        else:
            output.display(_as_text(data))

    def _clear(self, *args: Any, **kwargs: Any) -> None:
        if CallOutput.current() is None:  # a function would wipe out the trace of its own run
            self._clear_output(*args, **kwargs)


def capture_displays(shell: InteractiveShell) -> None:
    CallOutput.screen = _Screen(shell)


def _as_text(data: Mapping[str, object]) -> dict[str, str]:
    def text(content: object) -> str:
        if isinstance(content, bytes):
            return base64.b64encode(content).decode()
        return content if isinstance(content, str) else json.dumps(content, default=str)

    return {kind: text(content) for kind, content in data.items()}
