"""The HTML that only a live view has: places, forms, fields and buttons."""

import html
from collections.abc import Iterator, Mapping, Sequence

from gptmagic.views.markup import element, escape

# The places of every surface, from the top. All but the first stay on the screen.
BODY, STATUS, QUEUE, FOOT = "body", "status", "queue", "foot"
HEAD = "head"  # above the body's turns, where a page has its form
_MOST_EDITOR_ROWS = 30


def tag(name: str, content: str | None, attributes: Mapping[str, object]) -> str:
    """An element around the HTML `content`. Empty attributes are left out."""
    pairs = (f' {key}="{html.escape(str(value))}"' for key, value in attributes.items() if value)
    return f"<{name}{''.join(pairs)}>" + ("" if content is None else f"{content}</{name}>")


def place(name: str, css: str = "") -> str:
    """Where the pieces that are put in the place of this `name` appear."""
    return tag("div", "", {"class": css, "data-place": name})


def form(target: str, content: str, css: str = "", label: str = "") -> str:
    """A group whose buttons send their action, and its fields' values, to `target`.

    With the class `gm-card`, it takes a click only once it has been still long enough to be seen.
    """
    group = {"role": "group", "aria-label": label, "tabindex": -1} if label else {}
    return tag("div", content, {"class": css, "data-target": target, **group})


def button(label: str, action: str, css: str = "", hint: str = "") -> str:
    return tag("button", escape(label), {"class": css, "value": action, "title": hint})


def strip(*controls: str) -> str:
    return element("div", "".join(controls), "gm-strip")


def editor(name: str, label: str, text: str) -> str:
    """A field for several lines."""
    rows = min(text.count("\n") + len(text) // 100 + 2, _MOST_EDITOR_ROWS)
    attributes = {"name": name, "class": "gm-editor", "rows": rows, "spellcheck": "false"}
    # The page keeps what was typed in a field unless an attribute changes, as this one does.
    attributes |= {"aria-label": label, "data-length": len(text)}
    area = tag("textarea", f"\n{html.escape(text)}", attributes)  # HTML drops the first line break
    keys = tag("small", "Tab indents, Escape leaves", {"class": "gm-keys", "tabindex": -1})
    return element("label", escape(label) + area + keys, "gm-field")


def excerpt(content: str) -> str:
    """HTML of any length in a box that scrolls, so that the buttons below it stay near."""
    return element("div", content, "gm-excerpt")


def heading(text: str, name: str = "") -> str:
    """The first line of a card, which may end with the `name` of a tool."""
    after = name and f" <code>{escape(name)}</code>"
    return element("p", element("b", escape(text)) + after, "gm-ask")


def problem(text: str) -> str:
    return text and tag("p", escape(text), {"class": "gm-callout gm-error", "role": "alert"})


def status_bar(stop_target: str, state: str, facts: Sequence[str], is_waiting: bool) -> str:
    css = "gm-waiting" if is_waiting else "gm-busy"
    said = tag("span", escape(state), {"class": css, "role": "status"})
    line = element("small", " · ".join([said, *map(escape, filter(None, facts))]))
    stop = stop_target and button("Stop", "stop", "gm-small gm-stop")
    return form(stop_target, line + stop, "gm-strip gm-bar")


def message_box(chat: str) -> str:
    """The page carries a draft from one box to the next that has the same id of a `chat`."""
    names = {"name": "message", "placeholder": "Message", "aria-label": "Message"}
    marks = {"class": "gm-draft", "data-chat": chat, "data-enter": "send"}
    box = tag("textarea", "", {**names, "rows": 1, **marks})
    echo = element("template", _queued("", "queued"))
    return form("box", box + button("Send", "send", "gm-primary") + echo, "gm-strip gm-composer")


def queue(messages: Sequence[str], is_held: bool, offers_retry: bool) -> Iterator[str]:
    """The messages that wait for their turn. Those that are held wait for the user."""
    yield from (_queued(message, "not sent" if is_held else "queued") for message in messages)
    buttons = button("Retry", "retry") if offers_retry else ""
    if is_held and messages:
        buttons += button("Send anyway", "resume") + button("Discard", "discard")
    yield buttons and form("queue", buttons, "gm-strip")


def _queued(message: str, state: str) -> str:
    return element("blockquote", escape(message) + element("small", state), "gm-message gm-queued")
