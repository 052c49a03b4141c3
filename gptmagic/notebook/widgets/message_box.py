"""Where the next message of a chat is typed, and where its turn is shown while it goes."""

from collections.abc import Callable

from gptmagic.notebook.widgets.kit import Kit
from gptmagic.notebook.widgets.live import LiveTurn
from gptmagic.notebook.widgets.slot import NOTHING, Slot, was_reloaded
from gptmagic.views import page
from gptmagic.views.blocks import note

HOW_TO_GO_ON = "Continue this chat with %%gptchat."


class MessageBox:
    def __init__(self, slot: Slot, send: Callable[[], None], retry: Callable[[], None]) -> None:
        self._slot = slot
        self._kit = kit = Kit()
        self._retry = retry
        self._unsaved = kit.stack()
        self._turn = kit.stack()
        self._text = kit.text(send, placeholder="Message")
        self._controls = kit.strip(
            self._text, kit.button("Send", send, "gm-primary"), css="gm-composer"
        )
        self._root = kit.root(self._unsaved, self._turn, self._controls)
        slot.show_widget(self._root, page.bundle(note(HOW_TO_GO_ON), HOW_TO_GO_ON))

    @property
    def offers_retry(self) -> bool:
        return len(self._controls.children) > 2

    def offer_retry(self, is_offered: bool) -> None:
        text, send, *earlier = self._controls.children
        retry = [self._kit.button("Retry", self._retry)] if is_offered else []
        self._controls.children = (text, send, *retry)
        for button in earlier:
            self._kit.release(button)

    def take_message(self) -> str:
        message: str = self._text.value
        self._text.value = ""
        return message.strip()

    def show_turn(self, turn: LiveTurn) -> None:
        self._turn.children = (turn.widget,)

    def end_turn(self, html: str) -> None:
        self._turn.children = ()
        if was_reloaded(self._root):
            self._unsaved.children += (self._kit.html(html),)

    def close(self) -> list[Kit]:
        """Take no more messages. Returns what must stay, for turns that are nowhere else."""
        self._slot.show(NOTHING)
        if self._unsaved.children:
            self._root.children = self._root.children[:-1]
            self._kit.release(self._controls)
            return [self._kit]
        self._kit.close()
        return []
