"""The widget. It knows nothing of runs, and `browser/` holds its other half."""

import json
import threading
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from gptmagic.notebook.kernel import WIDGET_PREFIX
from gptmagic.notebook.widget.bundling import bundle
from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.views import page
from gptmagic.views.blocks import fold
from gptmagic.views.controls import BODY, FOOT, QUEUE, STATUS, place
from gptmagic.views.markup import element, escape

Handler = Callable[[str, Mapping[str, str]], object]

GREETING_SECONDS = 5.0
_PAINT_SECONDS = 0.1
_RESEND_AT = frozenset({2, 4, 8, 16, 32, 64})


class _Widget(anywidget.AnyWidget):
    _esm = bundle(Path(__file__).with_name("browser"))
    _css = page.STYLES + Path(__file__).with_name("surface.css").read_text("utf-8")
    # Pieces and what is typed travel as messages, so that saved widget state holds neither.
    comm_id = traitlets.Unicode().tag(sync=True)
    is_asking = traitlets.Bool().tag(sync=True)


class Surface:
    """Keyed pieces of trusted HTML in named places. A piece may hold more places.

    Change it while holding `lock`, and `flush` to send what has changed. Handlers and painters
    are called with the lock held, on any thread, and are followed by a flush. They must not block.
    One that is `for_visitors` must be sent no instructions, trace or editor.
    """

    def __init__(self, *, for_visitors: bool = False) -> None:
        self.for_visitors = for_visitors
        self.id = WIDGET_PREFIX + uuid.uuid4().hex
        self.lock = threading.RLock()
        self.opened: set[str] = set()
        self.on_first_greeting: Callable[[], None] = lambda: None
        self._places: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._changes: list[tuple[str, str, str]] = []
        self._handlers: dict[str, Handler] = {}
        self._folds: dict[str, Callable[[], Iterable[str]]] = {}
        self._stale: set[str] = set()
        self._asking: set[str] = set()
        self._flushes = self._greetings = 0
        self._greeted = threading.Event()
        self._patience = GREETING_SECONDS
        self._widget = _Widget(model_id=self.id, comm_id=self.id)
        self._widget.on_msg(self._receive)
        dock = element("div", place(STATUS) + place(QUEUE) + place(FOOT), f"gm-dock {self.id}")
        self.put("root", "layout", place(BODY) + dock)

    @property
    def is_greeted(self) -> bool:
        """Whether a page has drawn it and been heard, which proves that buttons work."""
        return self._greeted.is_set()

    @property
    def was_redrawn(self) -> bool:
        """Whether the widget was drawn again, as after a reload. Its page sees no output change."""
        return self._greetings > 1

    def wait_for_greeting(self) -> bool:
        """Give the page some seconds to greet, but only the first time."""
        seconds, self._patience = self._patience, 0
        return self._greeted.wait(seconds)

    def output(self, fallback: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The data and metadata that display it. `fallback` is for a page without widgets."""
        data, metadata = self._widget._repr_mimebundle_() or ({}, {})
        return data | {"text/plain": fallback}, metadata

    def if_gone(self, text: str) -> str:
        """Static HTML that shows `text` only where this widget is missing or has no kernel."""
        alive = f":root:has(:not(.jupyter-widgets-disconnected) > .gm-live .{self.id})"
        style = f"<style>{alive} .{self.id}-gone {{ display: none; }}</style>"
        return style + element("p", escape(text), f"gm-callout gm-if-gone {self.id}-gone")

    def put(self, place: str, key: str, html: str) -> None:
        """Add a piece at the end of `place`, or change it where it is. No `html` removes it."""
        pieces = self._places[place]
        if pieces.get(key, "") == html:
            return
        if html:
            pieces[key] = html
        else:
            del pieces[key]
        self._changes.append((place, key, html))

    def fill(self, place: str, pieces: Iterable[str] | Mapping[str, str]) -> None:
        """Make these the only pieces in `place`. Without keys, they are told apart by position."""
        if not isinstance(pieces, Mapping):
            pieces = {str(position): html for position, html in enumerate(filter(None, pieces))}
        for key, html in {**dict.fromkeys(self._places[place], ""), **pieces}.items():
            self.put(place, key, html)

    def fold(self, name: str, summary: str, render: Callable[[], Iterable[str]]) -> str:
        """The HTML of a line that opens to the pieces of `render`, which are not made until then.

        Call it again to have an open fold rendered again.
        """
        self._folds[name] = render
        self._stale.add(name)
        return fold(summary, place(name, "gm-body"))

    def on(self, target: str, handler: Handler) -> None:
        """Call `handler(action, values)` for the buttons of the `controls.form` of this target."""
        self._handlers[target] = handler

    def clear(self, prefix: str) -> None:
        """Forget the places, folds and handlers whose names start with `prefix`."""
        for name in {*self._places, *self._folds, *self._handlers}:
            if name.startswith(prefix):
                self.fill(name, ())
                self.opened.discard(name)
                for registry in (self._places, self._folds, self._handlers):
                    registry.pop(name, None)

    def set_asking(self, asker: str, is_asking: bool) -> None:
        """While anyone is asking, a page that shows no view of the widget floats one."""
        self._asking = self._asking | {asker} if is_asking else self._asking - {asker}
        self._widget.is_asking = bool(self._asking)

    @contextmanager
    def painting(self, paint: Callable[[], None]) -> Iterator[None]:
        """Keep calling `paint` on another thread, as this one may be in a user's function."""
        is_over = threading.Event()

        def repeat() -> None:
            while not is_over.wait(_PAINT_SECONDS):
                with self.lock:
                    paint()
                    self.flush()

        # The context tells the kernel which cell the thread's messages belong to.
        painter = threading.Thread(
            target=copy_context().run, args=(repeat,), name="gptmagic-painter", daemon=True
        )
        try:
            with uninterrupted():
                painter.start()
            yield
        finally:
            with uninterrupted():
                is_over.set()
                painter.join()

    def flush(self, *, whole: bool = False, handled: object = None) -> None:
        """Send the changes in one message. `handled` is the id of the action that they answer."""
        with self.lock:
            while stale := self._stale & self.opened:
                self._stale -= stale
                for name in stale:
                    self.fill(name, self._folds[name]())
            self._flushes += 1
            # A page misses what is sent before it has loaded, and may be unable to say so.
            whole = whole or (not self.is_greeted and self._flushes in _RESEND_AT)
            pieces, self._changes = self._changes, []
            if whole:
                pieces = [(name, *p) for name, held in self._places.items() for p in held.items()]
            if pieces or handled:
                packed = zlib.compress(json.dumps(pieces).encode())
                self._widget.send({"whole": whole, "handled": handled}, [packed])

    def close(self) -> None:
        self._widget.close()
        self._widget.layout.close()

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        action, target = message["action"], message.get("target", "")
        with self.lock:
            if action == "greet":
                self._greetings += 1
                self._greeted.set()
                if self._greetings == 1:
                    self.on_first_greeting()
            elif target in self._folds:
                (self.opened.add if action == "open" else self.opened.discard)(target)
            elif handler := self._handlers.get(target):
                handler(action, message.get("values", {}))
            self.flush(whole=action == "greet", handled=message.get("id"))
