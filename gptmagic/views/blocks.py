"""The small parts that views are made of. Each is legible with its styles stripped."""

from gptmagic.models.messages import split_attachments
from gptmagic.runtime.attachments import attachments_in, without_data
from gptmagic.views.markup import code_block, element, escape, image
from gptmagic.wording import count

_LONGEST_TEXT = 200_000


def text_block(text: str, language: str = "") -> str:
    """`text` as it is, followed by the images that end it."""
    words, urls = split_attachments(text)
    words = without_data(words)
    block = code_block(words[:_LONGEST_TEXT].rstrip("\n"), language)
    if (excess := len(words) - _LONGEST_TEXT) > 0:
        block += note(f"{count(excess, 'more character')}: to read them, store the run with --run.")
    attached = attachments_in("\n".join(urls))
    return block + "".join(image(a._replace(name="").url) or note(a.label) for a in attached)


def labelled(label: str, html: str) -> str:
    """`html` below a small heading, or nothing if there is no `html`."""
    return html and element("div", element("small", escape(label), "gm-label") + html, "gm-part")


def note(text: str) -> str:
    return element("p", element("small", escape(text)), "gm-note")


def callout(text: str, css: str = "") -> str:
    """`text` set off from what is around it, with its lines kept apart."""
    return element("p", escape(text).replace("\n", "<br>"), f"gm-callout {css}".strip())


def fold(summary: str, body: str, *, is_open: bool = False, step: str = "") -> str:
    """A line of HTML that opens to `body`. One with the key of a `step` can be edited and rerun."""
    attributes = " open" * is_open + (step and f' data-step="{escape(step)}"')
    opening = f'<details class="gm-fold"{attributes}>'
    return f"{opening}<summary>{summary}</summary>{body}</details>"
