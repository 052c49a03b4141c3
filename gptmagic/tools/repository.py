"""`github.com/OWNER/REPO[/PATH][@REF]` as a source: one commit, checked out in the cache."""

import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path

from gptmagic.errors import LoadError
from gptmagic.language.sources import FileSource, Source
from gptmagic.options import Options
from gptmagic.tools.git import pinned_checkout

_NAME = r"(?!\.+(?:[/@]|$))[\w.-]+"
_REFERENCE = re.compile(
    rf"(?P<repository>github\.com/{_NAME}/{_NAME})(?:/(?P<path>[^@]*))?(?:@(?P<ref>\w[\w./+-]*))?"
)


@dataclass(frozen=True)
class RepositorySource(Source):
    """A `path` in a `checkout`, whose folder is named for its commit."""

    repository: str
    checkout: Path
    path: str = "."

    @property
    def label(self) -> str:
        return f"{posixpath.normpath(f'{self.repository}/{self.path}')}@{self.checkout.name}"

    @property
    def publisher(self) -> str:
        return self.repository.lower()

    @property
    def suffix(self) -> str:
        return Path(self.path).suffix.lower()

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def folder(self) -> Path:
        return (self.checkout / self.path).parent

    def neighbour(self, path: str) -> Source:
        joined = posixpath.join(posixpath.dirname(self.path), path)
        return replace(self, path=_inside(joined, self.repository))

    async def read(self, options: Options) -> tuple[Source, bytes] | None:
        found = await FileSource(self.checkout / self.path).read(options)
        if found is None:
            return None
        file, content = found
        assert isinstance(file, FileSource)
        return replace(self, path=file.path.relative_to(self.checkout).as_posix()), content


async def locate_repository(name: str, options: Options) -> RepositorySource:
    match = _REFERENCE.fullmatch(name)
    if match is None:
        raise LoadError(f"{name} is not of the form github.com/OWNER/REPO[/PATH][@REF].")
    repository = match["repository"]
    path = _inside(match["path"] or "", repository)
    checkout = await pinned_checkout(repository, match["ref"] or "HEAD", options)
    return RepositorySource(repository, checkout, path)


def _inside(path: str, repository: str) -> str:
    normal = posixpath.normpath(path)
    if normal.split("/")[0] in {"", "..", "~"} or re.search(r"[\\:\0]", normal):
        raise LoadError(f"A remote program cannot name {path}, which is outside {repository}.")
    return normal
