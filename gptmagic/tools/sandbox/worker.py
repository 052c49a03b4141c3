"""The confined process that runs a model's Python. It reads and writes lines of JSON."""

import builtins
import gc
import io
import json
import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from gptmagic.runtime.parcels import Courier, UnpackError, pack, unpack
from gptmagic.tools.evaluation import evaluate, traceback_text
from gptmagic.tools.functions.pictures import Pictures
from gptmagic.tools.sandbox.process_state import ProcessState

_STATE = "__process__"
_LOST = "[The code goes on in a new process, without the names {}, since it cannot open {}.]\n"


class _Worker:
    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what a subprocess writes must not pass for a reply
        self._sending = threading.Lock()
        self._courier = Courier()
        self._notice = ""
        self._pid = os.getpid()
        self._pandas_options: Mapping[str, object] = {}
        sys.modules["__main__"] = ModuleType("__main__")
        self._scope = vars(sys.modules["__main__"])
        vars(builtins)["display"] = self._display  # as in a notebook

    def send(self, kind: str, **fields: object) -> None:
        line = json.dumps({"kind": kind, **fields}).encode()
        with self._sending:
            self._replies.write(line + b"\n")
            self._replies.flush()

    def load(self, parcels: list[dict[str, list[str]]], pandas: Mapping[str, object]) -> None:
        self._pandas_options = pandas
        gc.disable()  # which would only slow the imports that a parcel needs
        *earlier, given = (self._courier.decode(data) for data in parcels)
        for parcel in earlier:
            try:
                self._scope.update(unpack(parcel))
            except UnpackError as error:
                self._scope.update(error.opened)
                self._notice = _LOST.format(", ".join(error.lost), error)
        self._scope.pop(_STATE, None)
        try:
            self._scope.update(unpack(given))
        except UnpackError as error:
            self.send("loaded", refusal=str(error))
        else:
            self.send("loaded", refusal="")
        gc.freeze()
        gc.enable()

    def run(self, code: str) -> None:
        sys.stdout, sys.stderr = _Stream(self, "stdout"), _Stream(self, "stderr")
        if notice := self._notice:
            self._notice = ""
            sys.stdout.write(notice)
        self._set_up_pandas(code)
        pictures, failure = Pictures(with_pdfs=True), None
        try:
            text, _ = evaluate(code, self._scope, pictures)
            self._show(pictures)
        except BaseException as error:
            failure, text = type(error).__name__, traceback_text(error, self._scope)
            with suppress(Exception):
                self._show(pictures)
        if os.getpid() != self._pid:  # the code has forked, and only its parent may answer
            os._exit(0)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")  # as the end of a cell does
        names = {name: value for name, value in self._scope.items() if not name.endswith("__")}
        parcel, refused = pack({_STATE: ProcessState(names.values()), **names}, self._scope)
        encoded = self._courier.encode(parcel)
        self.send("ended", text=text, failure=failure, names=encoded, left_out=list(refused))

    def _set_up_pandas(self, code: str) -> None:
        """A frame prints as it does for the user. pandas is too slow to import for all code."""
        if self._pandas_options and ("pandas" in sys.modules or "pandas" in code):
            options, self._pandas_options = self._pandas_options, {}
            with suppress(ImportError):
                for name, value in options.items():
                    import_module("pandas").set_option(name, value)

    def _show(self, pictures: Pictures) -> None:
        for bundle in pictures.render():
            self.send("display", bundle=bundle)

    def _display(self, *values: object) -> None:
        for value in values:
            if (pictures := Pictures(with_pdfs=False)).take(value):
                self._show(pictures)
            else:
                self.send("display", bundle={"text/plain": repr(value)})


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, worker: _Worker, name: str) -> None:
        self._worker = worker
        self._name = name

    def writable(self) -> bool:
        return True

    def write(self, text: Any) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._worker.send("printed", stream=self._name, text=text)
        return len(text)


def serve() -> None:
    worker = _Worker()
    for request in map(json.loads, worker.requests):
        (worker.run if "code" in request else worker.load)(**request)
