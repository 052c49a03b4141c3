"""What one cell shows: its run, live and then static, and the later turns of its chat."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from gptmagic.engine.trace import Trace
from gptmagic.errors import GPTScriptError
from gptmagic.notebook.chat import Chat
from gptmagic.notebook.kernel import Kernel, uninterrupted
from gptmagic.notebook.widgets.kit import SETTLE_SECONDS, Kit, Widget
from gptmagic.notebook.widgets.live import LiveTurn
from gptmagic.notebook.widgets.message_box import HOW_TO_GO_ON, MessageBox
from gptmagic.notebook.widgets.slot import NOTHING, Slot, was_reloaded
from gptmagic.sdk.run import Run
from gptmagic.views import page
from gptmagic.views.blocks import note
from gptmagic.views.markup import element
from gptmagic.views.turn import TurnView

_UNFINISHED = "This run had not finished when it was shown."
_INSTANT_MILLISECONDS = 20


class CellView:
    """With no `kernel`, nothing can be clicked while the cell runs, and there is no message box.

    Finished turns are static HTML in the first output, so that the notebook saves them. A chat's
    message box, and the turn that is under way, are widgets in a second output.
    """

    def __init__(self, chat: Chat, publisher: Any, kernel: Kernel | None) -> None:
        self.chat = chat
        self._publisher = publisher
        self._kernel = kernel
        self._transcript = Slot(publisher)
        self._html: list[str] = []
        self._text: list[str] = []
        self._last_message = ""
        self._box: MessageBox | None = None
        self._leftovers: list[Kit] = []  # what a reloaded page shows in place of static HTML

    @property
    def is_live(self) -> bool:
        """Whether it still holds any widget."""
        return bool(self._box or self._leftovers)

    def follow(self) -> None:
        """Show the cell's own turn, until it has ended."""
        chat = self.chat
        with ExitStack() as cleanup:
            with uninterrupted():
                if trace := _trace_if_instant(chat.run):
                    self._add(TurnView(trace, chat.is_chat, chat.settings.quiet))
                    return
                kit = Kit()
                turn = LiveTurn(kit, chat, self._kernel)
                root = kit.root(turn.widget)
                cleanup.callback(self._make_static, kit, turn, root)
                self._transcript.show_widget(root, page.bundle(note(_UNFINISHED), _UNFINISHED))
            turn.follow()

    def offer_next_turn(self) -> None:
        if not self._kernel:
            self._save(HOW_TO_GO_ON)
            return
        later = partial(self._kernel.run_later, SETTLE_SECONDS)
        self._box = MessageBox(
            Slot(self._publisher), partial(later, self._send), partial(later, self._retry)
        )
        self._box.offer_retry(self.chat.run.error is not None)

    def withdraw(self) -> dict[str, str]:
        """Take what is shown off the page, and return it."""
        self._transcript.show(NOTHING)
        return self._bundle()

    def hand_over(self) -> None:
        self._save("The chat continues in another cell.")
        self._close_box()

    def close(self) -> None:
        self._close_box()
        while self._leftovers:
            self._leftovers.pop().close()

    def _make_static(self, kit: Kit, turn: LiveTurn, root: Widget) -> None:
        with uninterrupted():
            html = self._add(turn.record())
            if was_reloaded(root):
                root.children = (root.children[0], kit.html(html))
                kit.release(turn.widget)
                self._leftovers.append(kit)
            else:
                kit.close()

    def _send(self) -> None:
        if self._box and self.chat.is_open and (message := self._box.take_message()):
            self._take_turn(self._box, message)

    def _retry(self) -> None:
        if self._box and self._box.offers_retry:
            self._take_turn(self._box, self._last_message)

    def _take_turn(self, box: MessageBox, message: str) -> None:
        kit = Kit()
        try:
            with uninterrupted():
                self.chat.send(message)
                turn = LiveTurn(kit, self.chat, self._kernel)
                box.offer_retry(False)
                box.show_turn(turn)
            turn.follow()
        finally:
            with uninterrupted():
                self.chat.run.abort()
                box.end_turn(self._add(turn.record(self._settle())))
                kit.close()
                self._last_message = message  # the trace's copy has its secrets masked
                box.offer_retry(self.chat.run.error is not None)
                if not self.chat.is_open:
                    self._close_box()

    def _settle(self) -> str:
        """Bind the turn's variables. No cell is there to raise its error, so that is returned."""
        try:
            self.chat.settle()
        except GPTScriptError as error:
            return str(error)
        return ""

    def _add(self, turn: TurnView) -> str:
        self._html.append(turn.html())
        self._text.append(turn.text())
        self._last_message = turn.trace.input
        self._save()
        return self._html[-1]

    def _save(self, remark: str = "") -> None:
        self._transcript.show(self._bundle(remark))

    def _bundle(self, remark: str = "") -> dict[str, str]:
        css = "gm-open-chat" if self.chat.is_open else ""
        html = element("div", "\n".join(filter(None, [*self._html, note(remark)])), css)
        return page.bundle(html, "\n\n".join(filter(None, [*self._text, remark])))

    def _close_box(self) -> None:
        if self._box:
            self._leftovers += self._box.close()
            self._box = None


def _trace_if_instant(run: Run) -> Trace | None:
    """A cached run ends sooner than its widgets could be made, and they would only flicker."""
    trace = Trace()
    for _ in range(_INSTANT_MILLISECONDS):
        time.sleep(0.001)  # `run.wait` would start the user's functions before Stop is there
        trace.update(run.events(trace.position))
        if trace.finish:
            return trace
    return None
