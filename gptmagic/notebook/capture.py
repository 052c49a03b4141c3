"""Sends what a tool function displays to the row of its call, not to the end of the cell."""

import base64
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from gptmagic.notebook.kernel import handling_events, real_publisher
from gptmagic.runtime.masking import map_texts, masked
from gptmagic.tools.functions.output import CallOutput

_WIDGET = "application/vnd.jupyter.widget-view+json"


class NotebookScreen:
    """Stands between a shell's `display` and its front end."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell: Any = shell
        self._publisher = real_publisher(shell)
        self._publish, self._clear_output = self._publisher.publish, self._publisher.clear_output
        self._streams: set[Any] = set()
        self._masks_cell = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        publisher = self._publisher
        publisher.publish, publisher.clear_output = self._route, self._clear
        CallOutput.screen = self
        self._start_cell(None)
        try:
            with handling_events(self._shell, pre_run_cell=self._start_cell):
                yield
        finally:
            if CallOutput.screen is self:  # and not that of a later shell
                CallOutput.screen = None
            for stream in self._streams:
                stream.pub_thread.schedule(partial(stream.unregister_hook, self._mask_printed))
            publisher.publish, publisher.clear_output = self._publish, self._clear_output

    def rich_form(self, value: object) -> Mapping[str, str]:
        data, _ = self._shell.display_formatter.format(value, exclude=["text/plain"])
        return _as_text(data)

    def show(self, bundle: Mapping[str, str]) -> None:
        self._route(dict(bundle))

    def mask_cell(self) -> None:
        self._masks_cell = True

    def _start_cell(self, _: object) -> None:
        """`%%capture` may have hidden the kernel's streams so far. They keep hooks by thread."""
        self._masks_cell = CallOutput.is_capturing()
        hooks = (getattr(stream, "register_hook", None) for stream in (sys.stdout, sys.stderr))
        for stream in {hook.__self__ for hook in hooks if hook} - self._streams:
            self._streams.add(stream)
            stream.pub_thread.schedule(partial(stream.register_hook, self._mask_printed))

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


def _as_text(data: Mapping[str, object]) -> dict[str, str]:
    def text(content: object) -> str:
        if isinstance(content, bytes):
            return base64.b64encode(content).decode()
        return content if isinstance(content, str) else json.dumps(content, default=str)

    return {kind: text(content) for kind, content in data.items()}
