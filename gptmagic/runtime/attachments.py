"""Images and PDFs as the `data:` URLs in which they travel through inputs and results.

A URL may name its file, as in `data:application/pdf;name=bill.pdf;base64,...`.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

from gptmagic.errors import LimitError
from gptmagic.options import Options
from gptmagic.runtime.masking import map_texts

T = TypeVar("T")
PDF = "application/pdf"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    PDF: rb"%PDF-",
}
MEDIA_TYPES = tuple(_SIGNATURES)
_LONGEST_SIGNATURE = 12
URL = re.compile(
    rf"data:(?P<type>{'|'.join(MEDIA_TYPES)})(?:;name=(?P<name>[\w.~%/-]*))?"
    r";base64,(?P<data>[A-Za-z0-9+/=]+)"
)
_REFERENCE = re.compile(r";base64,<([0-9a-f]{16})>")


class Attachment(NamedTuple):
    """An image or a PDF, with its `data` in base64."""

    media_type: str
    data: str
    name: str = ""

    @classmethod
    def of(cls, content: bytes, name: str = "") -> "Attachment | None":
        kind = media_type(content)
        return cls(kind, base64.b64encode(content).decode(), name) if kind else None

    @classmethod
    def matched(cls, url: re.Match[str]) -> "Attachment":
        return cls(url["type"], url["data"], unquote(url["name"] or ""))

    @property
    def url(self) -> str:
        named = self.name and f";name={quote(self.name, errors='replace')}"
        return f"data:{self.media_type}{named};base64,{self.data}"

    @property
    def kind(self) -> str:
        return "PDF" if self.media_type == PDF else "image"

    @property
    def size(self) -> int:
        return len(self.data) * 3 // 4 - self.data[-2:].count("=")

    @property
    def label(self) -> str:
        """What stands for it where a person reads."""
        size = f"{-(-self.size // 1000):,} kB"
        return f"[{', '.join(filter(None, [self.kind, self.name, size]))}]"


def media_type(content: bytes) -> str | None:
    """The type that `content` starts like, if it is one that models take."""
    return next((kind for kind, s in _SIGNATURES.items() if re.match(s, content, re.DOTALL)), None)


def is_attachable(path: Path) -> bool:
    try:
        if not path.is_file():  # opening a pipe would block
            return False
        with path.open("rb") as file:
            return media_type(file.read(_LONGEST_SIGNATURE)) is not None
    except (OSError, ValueError):
        return False


def read_attachment(path: Path, name: str, options: Options) -> Attachment | None:
    """The file as an attachment called `name`, if it is an image or a PDF."""
    if not is_attachable(path):
        return None
    _check_size(path.stat().st_size, name, options)
    return Attachment.of(path.read_bytes(), name)


def attachments_in(text: str) -> list[Attachment]:
    return list(map(Attachment.matched, URL.finditer(text)))


def check_sizes(text: str, options: Options) -> None:
    for each in attachments_in(text) if len(text) > options.max_attachment else ():
        _check_size(each.size, each.name or f"The {each.kind}", options)


def without_data(text: str) -> str:
    """`text` with a label in place of each attachment."""
    return URL.sub(lambda url: Attachment.matched(url).label, text)


def pack(value: T, table: dict[str, str]) -> T:
    """`value` with the data of its attachments moved to `table`, which holds each once."""

    def move(url: re.Match[str]) -> str:
        digest = hashlib.sha256(url["data"].encode()).hexdigest()[:16]
        table.setdefault(digest, url["data"])
        return f"{url[0].removesuffix(url['data'])}<{digest}>"

    packed: T = map_texts(value, lambda text: URL.sub(move, text))
    return packed


def unpack(value: T, table: Mapping[str, str]) -> T:
    """The reverse of `pack`."""

    def restore(reference: re.Match[str]) -> str:
        return f";base64,{table[reference[1]]}" if reference[1] in table else reference[0]

    return map_texts(value, lambda text: _REFERENCE.sub(restore, text)) if table else value


def _check_size(size: int, name: str, options: Options) -> None:
    if size > options.max_attachment:
        limit = options.limit("max_attachment")
        raise LimitError(f"{name} has {size:,} bytes, which is too many to send. {limit}")
