"""`github.com/OWNER/REPO[/PATH][@REF]` as a source: one commit, checked out in the cache.

Several kernels may share the cache. A repository's folder holds a checkout for each commit, and a
pin for each ref that names one. Both are moved in when they are complete.
"""

import hashlib
import os
import posixpath
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gptmagic.errors import LoadError, ToolError
from gptmagic.language.sources import FileSource, Source
from gptmagic.options import Options
from gptmagic.runtime.files import replacing
from gptmagic.tools.installation import run_quietly, storage_folder

_NAME = r"(?!\.+(?:[/@]|$))[\w.-]+"
_REFERENCE = re.compile(
    rf"(?P<repository>github\.com/{_NAME}/{_NAME})(?:/(?P<path>[^@]*))?(?:@(?P<ref>\w[\w./+-]*))?"
)
_COMMIT = re.compile(r"^[0-9a-f]{40,64}$", re.MULTILINE)
_GIT = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false"]
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# A kernel that was started from a git hook has these, which lead to the user's own repository.
_OTHER_REPOSITORY = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR)")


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


async def pinned_checkout(repository: str, ref: str, options: Options) -> Path:
    """The checkout that `ref` meant when it was first fetched or, with the cache off, means now."""
    try:
        home = storage_folder(options, "repositories") / repository.lower()
        pin = home / f"{hashlib.sha256(ref.encode()).hexdigest()[:20]}.pin"
        known = _checkout(home, pin.read_text() if pin.exists() else ref)
        if known and (options.cache or known.name == ref):
            return known
        try:
            return await _fetch(f"https://{repository}", ref, pin, options)
        except (ToolError, TimeoutError):
            if known:
                return known
            raise
    except TimeoutError:
        limit = options.limit("service_timeout")
        raise LoadError(f"{repository} did not answer in time. {limit}") from None
    except (ToolError, OSError) as error:
        raise LoadError(f"Cannot fetch {repository} with git. {error}") from None


def _checkout(home: Path, commit: str) -> Path | None:
    return home / commit if _COMMIT.fullmatch(commit) and (home / commit).is_dir() else None


async def _fetch(url: str, ref: str, pin: Path, options: Options) -> Path:
    home = pin.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=home) as name:
        scratch = Path(name)
        git = _Git(scratch, options)
        commit = await git.fetch(url, ref)
        if not (home / commit).is_dir():
            tree = await git.check_out(commit)
            _remove_links_that_leave(tree)
            try:
                tree.rename(home / commit)
            except OSError:
                if not (home / commit).is_dir():  # otherwise another kernel was quicker
                    raise
    with replacing(pin) as partial:
        partial.write_text(commit)
    return home / commit


def _remove_links_that_leave(tree: Path) -> None:
    root = tree.resolve()
    links = [path for path in tree.rglob("*") if path.is_symlink()]
    for link in [link for link in links if not _leads_into(link, root)]:
        link.unlink()


def _leads_into(link: Path, root: Path) -> bool:
    with suppress(OSError, RuntimeError):
        return link.resolve(strict=True).is_relative_to(root)
    return False


class _Git:
    """A bare repository in `scratch`, handled with the user's git configuration."""

    def __init__(self, scratch: Path, options: Options) -> None:
        self._scratch = scratch
        self._timeout = options.service_timeout
        env = {**os.environ, **options.env, **_NO_PROMPTS}
        self._env = {name: v for name, v in env.items() if not _OTHER_REPOSITORY.fullmatch(name)}

    async def fetch(self, url: str, ref: str) -> str:
        """Fetch `ref`, and return its commit."""
        await self._run("init", "--bare", "--template=")
        try:
            await self._run("fetch", "--progress", "--depth=1", "--no-tags", "--", url, ref)
            name = "FETCH_HEAD"
        except ToolError:  # an abbreviated commit, or a plain file server, needs the whole history
            shutil.rmtree(self._scratch / "git")
            await self._run("clone", "--progress", "--bare", "--template=", "--", url, "git")
            name = ref
        with suppress(ToolError):
            output = await self._run("rev-parse", "--verify", f"{name}^{{commit}}")
            if commit := _COMMIT.search(output):
                return commit[0]
        raise ToolError(f"It has no branch, tag or commit {ref!r}.")

    async def check_out(self, commit: str) -> Path:
        tree = self._scratch / "tree"
        tree.mkdir()
        await self._run(f"--work-tree={tree}", "checkout", "--progress", "--force", commit, "--")
        return tree

    async def _run(self, *arguments: str) -> str:
        command = [*_GIT, "--git-dir=git", *arguments]
        return await run_quietly(
            command, env=self._env, folder=self._scratch, timeout=self._timeout
        )
