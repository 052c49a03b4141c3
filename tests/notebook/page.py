"""A front end with no browser: it follows a kernel's widgets, and clicks and types in them."""

import json
import queue
import re
import time

from tests.kernel import TIMEOUT


class Page:
    """`widgets` has the state of each open widget, and `outputs` the latest of each output."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.widgets = {}
        self.outputs = {}
        self._position = 0

    def start(self, code):
        return self.kernel.send(code, attended=True)

    def run(self, code):
        return self.result(self.start(code))

    def result(self, cell):
        result = self.kernel.result(cell)
        self._catch_up()
        return result

    def value(self, expression):
        return self.run(f"print({expression})").text.strip()

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT / 4
        while not (self._catch_up() or (found := condition())):
            assert time.monotonic() < deadline, f"It never happened: {self.live}\n{self.saved}"
            try:
                self.kernel.messages.append(self.kernel.client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                continue
        return found

    @property
    def live(self):
        """The text of the HTML widgets."""
        shown = (s["value"] for s in self.widgets.values() if s["_model_name"] == "HTMLModel")
        return re.sub(r"<style>.*?</style>|<[^>]*>", "", " ".join(shown))

    @property
    def saved(self):
        return "\n".join(data.get("text/plain", "") for data in self.outputs.values())

    @property
    def traffic(self):
        """All that the kernel has published, as text."""
        return json.dumps([message["content"] for message in self.kernel.messages])

    def labelled(self, label):
        return [
            name
            for name, state in self.widgets.items()
            if label in (state.get("description"), state.get("placeholder"))
        ]

    def find(self, label):
        return self.until(lambda: self.labelled(label))[0]

    def click(self, label):
        button = self.find(label)
        self._send(button, method="custom", content={"event": "click"})
        return button

    def answer(self, label):
        """Click a button of a card, and wait for the card to go."""
        button = self.click(label)
        self.until(lambda: button not in self.widgets)

    def set(self, label, **state):
        self._send(self.find(label), method="update", state=state, buffer_paths=[])

    def enter(self, label, text):
        """A browser reports the key before the text."""
        self._send(self.find(label), method="custom", content={"event": "submit"})
        self.set(label, value=text)

    def _send(self, widget, **data):
        client = self.kernel.client
        client.shell_channel.send(client.session.msg("comm_msg", {"comm_id": widget, "data": data}))

    def _catch_up(self):
        for message in self.kernel.messages[self._position :]:
            self._position += 1
            content = message["content"]
            match message["msg_type"]:
                case "comm_open":
                    self.widgets[content["comm_id"]] = dict(content["data"]["state"])
                case "comm_msg":
                    changes = content["data"].get("state", {})
                    self.widgets.get(content["comm_id"], {}).update(changes)
                case "comm_close":
                    del self.widgets[content["comm_id"]]
                case "display_data" | "update_display_data":
                    key = content["transient"].get("display_id", self._position)
                    self.outputs[key] = content["data"]
