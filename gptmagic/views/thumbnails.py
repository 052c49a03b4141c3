"""Small pictures of what a model was sent, so that a notebook need not save the whole of each."""

import base64
import io
import re
from functools import lru_cache

from gptmagic.runtime.attachments import PDF, Attachment
from gptmagic.views.markup import element, escape, image

_SIDE = 160
_THUMBNAIL = re.compile(r'<span class="gm-thumbnail"><img [^>]*></span>')
_REPEAT = element("small", "[the same image]", "gm-attachment")


@lru_cache(maxsize=16)  # a live view draws a row many times
def thumbnail(attachment: Attachment) -> str:
    """A PDF, or an image that cannot be read, has only its label."""
    if attachment.media_type != PDF and (small := _shrunk(attachment.data)):
        return element("span", image(small.url, attachment.label), "gm-thumbnail")
    return element("small", escape(attachment.label), "gm-attachment")


def without_repeats(html: str) -> str:
    """`html` with each thumbnail only where it first appears."""
    seen: set[str] = set()

    def once(found: re.Match[str]) -> str:
        source = found[0].partition(" alt=")[0]
        is_repeat = source in seen
        seen.add(source)
        return _REPEAT if is_repeat else found[0]

    return _THUMBNAIL.sub(once, html)


def _shrunk(data: str) -> Attachment | None:
    from PIL import Image, ImageOps  # slow to import

    saved = io.BytesIO()
    try:
        with Image.open(io.BytesIO(base64.b64decode(data))) as whole:
            whole.thumbnail((_SIDE, _SIDE))
            small = ImageOps.exif_transpose(whole).convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small)
        flat.convert("RGB").save(saved, "JPEG", quality=70, optimize=True)
    except Exception:  # the decoders' errors have no common class
        return None
    return Attachment.of(saved.getvalue())
