"""A front end with no browser: it follows a kernel's widgets, and presses their buttons."""

import json
import queue
import re
import time
import zlib

from tests.kernel import TIMEOUT

_WIDGET = "application/vnd.jupyter.widget-view+json"


class Page:
    """`widgets` has the pieces of each open widget, and `outputs` the latest of each output."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.widgets = {}
        self.outputs = {}
        self.greets = True
        self.traffic = ""
        self._position = 0
        self._greeted = set()

    def start(self, code):
        return self.kernel.send(code, attended=True)

    def run(self, code):
        result = self.kernel.run(code, attended=True)
        self._catch_up()
        return result

    def result(self, cell):
        result = self.kernel.result(cell)
        self._catch_up()
        return result

    def value(self, expression):
        return self.run(f"print({expression})").text.strip()

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT / 2
        while not (self._catch_up() or (found := condition())):
            assert time.monotonic() < deadline, f"It never happened: {self.live}\n{self.saved}"
            try:
                self.kernel.messages.append(self.kernel.client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                continue
        return found

    @property
    def pieces(self):
        return [(name, html) for name, held in self.widgets.items() for html in held.values()]

    def is_static(self):
        """Whether the only widgets that are left are those that offer Edit and rerun."""
        return all(("body", "offer") in held for held in self.widgets.values())

    @property
    def live(self):
        """The text of the widgets."""
        return re.sub(r"<[^>]*>", "", " ".join(html for _, html in self.pieces))

    @property
    def saved(self):
        return "\n".join(data.get("text/plain", "") for data in self.outputs.values()).strip()

    def buttons(self, label):
        """The widget, target and action of each button with this label."""
        pattern = rf'data-target="([^"]+)".*<button[^>]* value="(\w+)"[^>]*>{label}</button>'
        found = ((name, re.search(pattern, html, re.DOTALL)) for name, html in self.pieces)
        return [(name, *match.groups()) for name, match in found if match]

    def click(self, label, **values):
        name, target, action = button = self.until(lambda: self.buttons(label))[0]
        self._send(name, action=action, target=target, values=values)
        return button

    def answer(self, label, **values):
        """Click a button, and wait for it to go."""
        button = self.click(label, **values)
        self.until(lambda: button not in self.buttons(label))

    def say(self, message):
        self.click("Send", message=message)

    def open(self, title):
        pattern = rf'<summary><b[^>]*>{title}</b>.*?data-place="([^"]+)"'
        found = ((name, re.search(pattern, html)) for name, html in self.pieces)
        name, match = next(each for each in found if each[1])
        self._send(name, action="open", target=match[1])

    def redraw(self):
        """Greet again, as a page does after a reload."""
        for name in self.widgets:
            self._send(name, action="greet")

    def miss_saved(self):
        """Say of everything that was saved that the output lacks it, as a reloaded page does."""
        copies = self.until(
            lambda: [(name, html) for name, html in self.pieces if "gm-copy" in html]
        )
        for name, html in copies:
            self._send(name, action="missing", target=re.search(r'data-target="([^"]+)"', html)[1])

    def _send(self, widget, **content):
        client, data = self.kernel.client, {"method": "custom", "content": content}
        client.shell_channel.send(client.session.msg("comm_msg", {"comm_id": widget, "data": data}))

    def _catch_up(self):
        for message in self.kernel.messages[self._position :]:
            self._position += 1
            content = message["content"]
            self.traffic += json.dumps(content)
            match message["msg_type"]:
                case "comm_msg" if message["buffers"] and content["comm_id"] in self.widgets:
                    self._apply(content["comm_id"], message["buffers"][0])
                case "comm_open" if content["comm_id"].startswith("gptmagic-"):
                    self.widgets[content["comm_id"]] = {}
                case "comm_close":
                    self.widgets.pop(content["comm_id"], None)
                case "display_data" | "update_display_data":
                    key = content["transient"].get("display_id", self._position)
                    self.outputs[key] = content["data"]
                    name = content["data"].get(_WIDGET, {}).get("model_id")
                    if name and self.greets and name not in self._greeted:
                        self._greeted.add(name)
                        self._send(name, action="greet")

    def _apply(self, widget, packed):
        pieces, text = self.widgets[widget], zlib.decompress(packed).decode()
        had_box = "gm-draft" in pieces.get(("foot", "0"), "")
        self.traffic += text
        for place, key, html in json.loads(text):
            pieces[place, key] = html
        if had_box and "gm-draft" not in pieces["foot", "0"]:
            self._send(widget, action="leave", target="box", values={"message": ""})
