"""Where a program's texts come from: a cell, a file or a URL."""

import io
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from gptmagic.errors import AttachmentError, LimitError, LoadError
from gptmagic.options import Options
from gptmagic.runtime.attachments import attachments_of

SCRIPT_SUFFIXES = ("", ".gpt")
FOLDER_ENTRIES = ("agent.gpt", "tool.gpt")


class Source(ABC):
    """A place that holds text. Equal sources are read once."""

    @property
    @abstractmethod
    def label(self) -> str:
        """How messages and the trace name it."""

    @property
    def publisher(self) -> str:
        """The source or repository that the user is asked to trust."""
        return self.label

    @property
    def suffix(self) -> str:
        return ".gpt"

    @property
    def is_remote(self) -> bool:
        """Whether someone else wrote it. Such a source may name nothing on this machine."""
        return False

    @property
    def folder(self) -> Path | None:
        """The folder on this machine that holds it."""
        return None

    @property
    def is_folder(self) -> bool:
        return False

    @abstractmethod
    def neighbour(self, path: str) -> "Source":
        """The source that a path written in this one means."""

    @abstractmethod
    async def read(self, options: Options) -> "tuple[Source, bytes] | None":
        """The source that really holds the text (for a folder, its entry) and the content.

        Returns `None` if there is no such thing.
        """


@dataclass(frozen=True)
class InlineSource(Source):
    """Text that was handed over directly, such as a cell."""

    text: str
    directory: Path
    name: str = ""

    @property
    def label(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        return self.directory

    def neighbour(self, path: str) -> Source:
        return FileSource.at(path, self.directory)

    async def read(self, options: Options) -> tuple[Source, bytes]:
        return self, self.text.encode(errors="replace")


@dataclass(frozen=True)
class FileSource(Source):
    path: Path

    @staticmethod
    def at(path: str, directory: Path) -> "FileSource":
        return FileSource(Path(os.path.normpath(directory / os.path.expanduser(path))))  # noqa: PTH111

    @property
    def label(self) -> str:
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def is_folder(self) -> bool:
        return self.path.is_dir()

    def neighbour(self, path: str) -> Source:
        return FileSource.at(path, self.folder)

    async def read(self, options: Options) -> tuple[Source, bytes] | None:
        try:
            paths = [self.path / n for n in FOLDER_ENTRIES] if self.path.is_dir() else [self.path]
            for path in filter(Path.exists, paths):
                if path.is_fifo():
                    raise LoadError(f"{self.label} is a pipe. Save its content as a file.")
                with path.open("rb") as file:
                    return FileSource(path), file.read(options.max_source_size + 1)
        except OSError as error:
            raise LoadError(f"Cannot read {self.label}: {error.strerror}.") from None
        return None


@dataclass(frozen=True)
class UrlSource(Source):
    url: str

    @property
    def label(self) -> str:
        return public_url(self.url)

    @property
    def suffix(self) -> str:
        return Path(urlsplit(self.url).path).suffix.lower()

    @property
    def is_remote(self) -> bool:
        return True

    def neighbour(self, path: str) -> Source:
        url = urljoin(self.url, path)
        if not is_url(url):
            raise LoadError(f"A remote program cannot name {path}.")
        return UrlSource(url)

    async def read(self, options: Options) -> tuple[Source, bytes] | None:
        import httpx2

        entries = [] if self.suffix else [f"{self.url.rstrip('/')}/{n}" for n in FOLDER_ENTRIES]
        client = httpx2.AsyncClient(follow_redirects=True, timeout=options.service_timeout)
        try:
            async with client:
                for url in [*entries, self.url]:
                    async with client.stream("GET", url) as response:
                        if response.is_success:
                            content = bytearray()
                            async for chunk in response.aiter_bytes():
                                content += chunk
                                if len(content) > options.max_source_size:
                                    break
                            return UrlSource(url), bytes(content)
        except httpx2.TimeoutException:
            limit = options.limit("service_timeout")
            raise LoadError(f"{self.label} did not answer in time. {limit}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise LoadError(f"Cannot fetch {self.label}: {error}") from None
        raise LoadError(f"Cannot fetch {self.label}: HTTP {response.status_code}.")


def decode(source: Source, content: bytes, options: Options) -> str:
    """The text of a source. That of an image or a PDF is its `data:` URL."""
    name = source.label or "The script"
    if len(content) > options.max_source_size:
        raise LimitError(f"{name} is too large. {options.limit('max_source_size')}")
    try:
        if source.suffix not in SCRIPT_SUFFIXES and (
            attached := attachments_of(content, Path(name).name)
        ):
            return "\n".join(each.url for each in attached)
    except AttachmentError as error:
        raise LoadError(str(error)) from None
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise LoadError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return text


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """`url` without the parts that may hold a password or a token."""
    scheme, _, rest = url.partition("?")[0].rpartition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}{'://' if scheme else ''}{host.rpartition('@')[2]}{slash}{path}"
