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

from gptmagic.errors import AttachmentError, LimitError
from gptmagic.options import Options
from gptmagic.runtime.images import encode_pages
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
HEAD_SIZE = 1024  # within which a PDF's header may stand
_TO_CONVERT = re.compile(
    rb"II[*+]\0|MM\0[*+]"  # TIFF
    rb"|BM.{4}\0{4}"
    rb"|.{4}ftyp(avi[fs]|hei[cx]|mif1)"
    rb"|\0\0\0\x0cjP  "  # JPEG 2000
    rb"|P[56]\s+(#[^\n]*\n)*\d+\s+\d+\s+\d+\s"  # Netpbm
    rb"|\x89PNG.{8}IHDR.{8}\x10\0",  # 16 bits of grey, which servers cut to white
    re.DOTALL,
)
_PADDED_PDF = re.compile(rb"(\xef\xbb\xbf)?[\s\0]*%PDF-")
_SUFFIXES = frozenset(
    {".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".avif"}
)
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


def is_picture_or_pdf(content: bytes, name: str = "") -> bool:
    head = content[:HEAD_SIZE]
    return bool(media_type(head) or _TO_CONVERT.match(head) or _pdf_start(head, name))


def attachments_of(content: bytes, name: str = "") -> list[Attachment]:
    """A PDF or an image in a form that models take: each page of a TIFF is a PNG of its own."""
    if not _TO_CONVERT.match(content):
        whole = Attachment.of(content[_pdf_start(content, name) :], name)
        return [whole] if whole else []
    try:
        return list(filter(None, (Attachment.of(page, name) for page in encode_pages(content))))
    except ValueError as error:
        raise AttachmentError(
            f"Cannot attach {name or 'the image'}: {error}. Save it as a PNG or a JPEG."
        ) from None


def is_named_like_attachment(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_attachable(path: Path) -> bool:
    try:
        if not path.is_file():  # opening a pipe would block
            return False
        with path.open("rb") as file:
            return is_picture_or_pdf(file.read(HEAD_SIZE), path.name)
    except (OSError, ValueError):
        return False


def read_urls(path: Path, name: str, options: Options) -> list[str]:
    """The URLs of the file under `name`, if it is an image or a PDF."""
    if not is_attachable(path):
        return []
    _check_size(path.stat().st_size, name, options)
    return [each.url for each in attachments_of(path.read_bytes(), name)]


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


def _pdf_start(content: bytes, name: str) -> int:
    """Readers skip what stands before a PDF's header, and providers do not."""
    head = content[:HEAD_SIZE]
    is_pdf = name.lower().endswith(".pdf") or _PADDED_PDF.match(head)
    return max(head.find(b"%PDF-"), 0) if is_pdf else 0


def _check_size(size: int, name: str, options: Options) -> None:
    if size > options.max_attachment:
        limit = options.limit("max_attachment")
        raise LimitError(f"{name} has {size:,} bytes, which is too many to send. {limit}")
