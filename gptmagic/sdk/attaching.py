"""Adds images and PDFs to a program's input: those of `attach=`, and files that parameters name."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from gptmagic.engine.program import input_text
from gptmagic.errors import OptionError
from gptmagic.language.reference import json_fields
from gptmagic.options import Options
from gptmagic.runtime.attachments import URL, check_sizes, read_attachment
from gptmagic.tools.functions.pictures import data_url
from gptmagic.wording import one_line

_FIELD = "attachments"
_KINDS = "a PDF, or a PNG, JPEG, GIF or WebP image"


def attachment_urls(given: object, options: Options) -> list[str]:
    """The `data:` URL of a file, an image, a figure or bytes, or of each of several."""
    if isinstance(given, str) and URL.fullmatch(given):
        url = given
    elif isinstance(given, str | os.PathLike):
        url = _read(os.fspath(given), options)
    elif not (url := data_url(given)):
        if isinstance(given, bytes | bytearray) or not isinstance(given, Iterable):
            raise OptionError(
                f"Cannot attach this {type(given).__name__}. Give a PIL image, a matplotlib "
                f"figure, or the path or the bytes of {_KINDS}."
            )
        return [url for item in given for url in attachment_urls(item, options)]
    check_sizes(url, options)
    return [url]


def with_urls(input: object, options: Options) -> str:
    """The text of an `input=`, in which images, figures, bytes and paths are attachments."""

    def url(value: object) -> str:
        if isinstance(value, Path):
            return _read(str(value), options)
        if not (found := data_url(value)):
            raise TypeError(type(value))
        return found

    if isinstance(input, Path) or data_url(input):
        return url(input)
    with suppress(TypeError, ValueError):  # `input_text` then says what JSON cannot hold
        input = json.loads(json.dumps(input, default=url))
    return input_text(input)


def attach(text: str, urls: Sequence[str]) -> str:
    """The input `text` with `urls` as its last lines or, if it has fields, as one more of those."""
    if not urls:
        return text
    if not (fields := json_fields(text)):
        return "\n".join(urls if text.strip() in {"", "{}"} else [text, *urls])
    name = _FIELD
    while name in fields:
        name = f"more {name}"
    return input_text({**fields, name: list(urls)})


def _read(name: str, options: Options) -> str:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (which raises for an unknown user)
    if attachment := read_attachment(path, name, options):
        return attachment.url
    if not os.path.isfile(path):  # noqa: PTH113 (which raises for a name that is too long)
        raise OptionError(f"Cannot attach {one_line(name, 200)}: there is no such file.")
    raise OptionError(
        f"Cannot attach {name}: it cannot be read as {_KINDS}. A text file goes under 'Context:'."
    )
