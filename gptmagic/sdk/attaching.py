"""Adds images and PDFs to a program's input: those of `attach=`, and files that parameters name."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gptmagic.engine.program import input_text
from gptmagic.engine.request import named_text
from gptmagic.errors import AttachmentError, LoadError, OptionError
from gptmagic.language.reference import json_fields
from gptmagic.language.sources import FileSource, decode
from gptmagic.options import Options
from gptmagic.runtime.attachments import (
    URL,
    check_sizes,
    is_attachable,
    is_named_like_attachment,
    read_urls,
)
from gptmagic.tools.functions.pictures import data_url
from gptmagic.wording import one_line

_FIELD = "attachments"
_TEXTS_FIELD = "files"
_KINDS = "a PDF, or a PNG, JPEG, GIF or WebP image"


def attachment_urls(given: object, options: Options) -> list[str]:
    """The `data:` URL of a file, an image, a figure or bytes, or of each of several."""
    if isinstance(given, str) and URL.fullmatch(given):
        url = given
    elif isinstance(given, str | os.PathLike):
        return _read(os.fspath(given), options)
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

    def url(value: object) -> str | list[str]:
        if isinstance(value, Path):
            pages = _read(str(value), options)
            return pages if len(pages) > 1 else pages[0]
        if not (found := data_url(value)):
            raise TypeError(type(value))
        return found

    if isinstance(input, Path) or data_url(input):
        return "\n".join(attachment_urls(input, options))
    with suppress(TypeError, ValueError):  # `input_text` then says what JSON cannot hold
        input = json.loads(json.dumps(input, default=url))
    return input_text(input)


def attach(text: str, urls: Sequence[str]) -> str:
    """The input `text` with `urls` as its last lines or, if it has fields, as one more of those."""
    if not urls:
        return text
    if not (fields := json_fields(text)):
        return "\n".join(urls if text.strip() in {"", "{}"} else [text, *urls])
    return input_text({**fields, _unused(_FIELD, fields): list(urls)})


def attach_files(
    text: str, paths: Iterable[Path], options: Options, *, has_tools: bool
) -> tuple[str, list[str]]:
    """A prompt's input `text` with the files at `paths`, and warnings on those that are left out.

    A prompt that `has_tools` may be meant to read or to write a file itself, so it gets only the
    images and PDFs. Any other prompt would invent what it is not sent.
    """
    urls: list[str] = []
    texts: dict[str, str] = {}
    unsent: list[Path] = []
    for given in dict.fromkeys(paths):
        path = Path(os.path.expanduser(given))  # noqa: PTH111
        if is_attachable(path) or (is_named_like_attachment(path) and not has_tools):
            urls += _read(str(given), options)
        elif has_tools or _is_hidden(path) or not os.path.isfile(path):  # noqa: PTH113
            unsent.append(given)
        else:
            texts[str(given)] = _read_text(path, options)
    warnings = [
        f"The model gets only the name of {path}, and not its content."
        for path in unsent
        if urls or is_named_like_attachment(path) or not has_tools
    ]
    if texts and (fields := json_fields(text)):
        text = input_text({**fields, _unused(_TEXTS_FIELD, fields): texts})
    else:
        text = "\n".join([text, *(named_text(*file) for file in texts.items())])
    return attach(text, urls), warnings


def _is_hidden(path: Path) -> bool:
    """Such files often hold keys, so naming one must not be enough to send it."""
    return path.suffix == ".env" or any(p.startswith(".") and p != ".." for p in path.parts)


def _unused(name: str, fields: Mapping[str, object]) -> str:
    while name in fields:
        name = f"more {name}"
    return name


def _read_text(path: Path, options: Options) -> str:
    advice = "To send only its name, give str(path)."
    try:
        with path.open("rb") as file:
            return decode(FileSource(path), file.read(options.max_source_size + 1), options)
    except OSError as error:
        raise AttachmentError(f"Cannot read {path}: {error.strerror}. {advice}") from None
    except LoadError:
        raise AttachmentError(
            f"Cannot attach {path}: it is not UTF-8 text, an image or a PDF. {advice}"
        ) from None


def _read(name: str, options: Options) -> list[str]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (which raises for an unknown user)
    if urls := read_urls(path, name, options):
        return urls
    if not os.path.isfile(path):  # noqa: PTH113 (which raises for a name that is too long)
        raise OptionError(f"Cannot attach {one_line(name, 200)}: there is no such file.")
    raise OptionError(
        f"Cannot attach {name}: it cannot be read as {_KINDS}. A text file goes under 'Context:'."
    )
