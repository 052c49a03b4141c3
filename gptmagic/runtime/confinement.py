"""Processes that reach only the files of their `Policy`, and no network.

Only this module knows nono, which uses Landlock on Linux and Seatbelt on macOS.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from gptmagic.errors import OptionError
from gptmagic.runtime import seccomp

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/fonts /etc/ld.so.cache /etc/localtime
    /etc/mime.types /etc/os-release /etc/matplotlibrc /dev/random /dev/urandom /dev/zero
    /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
    /System/Library /Library/Fonts /opt/homebrew/Cellar /opt/homebrew/lib /var/db/timezone
""".split()  # noqa: SIM905
_OF_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo")
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
_NO_LINKS_ON_MACOS = "(deny file-write-create (vnode-type SYMLINK))"
# Until it is confined, the process must import nothing that confined code could have written.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    f"from {__name__} import main; main(*sys.argv[1:])"
)
_is_known_to_work = False


@dataclass(frozen=True)
class Policy:
    """What a process may read and write, and its bytes of `memory`. `home` is for scratch files."""

    readable: list[str]
    workspace: str
    home: str
    memory: int

    @classmethod
    def of(cls, listed: Iterable[Path], workspace: Path, home: Path, memory: int) -> Self:
        """Python and the system's programs are readable too, but not the user's own folders."""
        private = {Path.home().resolve(), Path.cwd().resolve()}
        shared = [*map(Path, _SYSTEM), *_python_folders()]
        readable = {*(part for path in shared for part in _without(path, private)), *listed}
        return cls(sorted(map(str, readable)), str(workspace.resolve()), str(home), memory)

    def command(self, module: str = __name__, *arguments: str) -> list[str]:
        """The words that start a confined process, which calls `serve(*arguments)` of `module`."""
        places = (Path(entry).resolve() for entry in sys.path if entry)
        path = [str(place) for place in places if not place.is_relative_to(self.workspace)]
        settings = json.dumps(path), json.dumps(asdict(self))
        return [sys.executable, "-I", "-X", "utf8", "-c", _START, *settings, module, *arguments]

    def shell_command(self, line: str) -> list[str]:
        return self.command(__name__, "/bin/sh", "-c", line)

    @property
    def environment(self) -> dict[str, str]:
        return {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **dict.fromkeys(("HOME", "TMPDIR", "MPLCONFIGDIR"), self.home),
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "GPTSCRIPT_WORKSPACE_DIR": self.workspace,
            "MPLBACKEND": "agg",
            "OPENBLAS_NUM_THREADS": "1",  # the buffers of each thread would count as memory
        }


def new_home() -> tempfile.TemporaryDirectory[str]:
    """A folder for scratch files. It has matplotlib's list of fonts, which is slow to make."""
    home = tempfile.TemporaryDirectory(prefix="gptmagic-home-", ignore_cleanup_errors=True)
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    usual = Path.home() / ".matplotlib" if sys.platform == "darwin" else caches / "matplotlib"
    with suppress(OSError):
        for fonts in Path(os.environ.get("MPLCONFIGDIR") or usual).glob("fontlist-*.json"):
            shutil.copy(fonts, home.name)
    return home


def check_workspace(workspace: Path) -> None:
    """Refuse a workspace in which confined code could change what the next process starts from."""
    workspace = workspace.resolve()
    for folder in map(Path.resolve, _python_folders()):
        if folder.is_relative_to(workspace) or workspace.is_relative_to(folder):
            raise OptionError(
                f"The workspace {workspace} overlaps Python's own {folder}, which code in the "
                "sandbox must not change. Give --workspace a folder of its own."
            )


def has_sandbox() -> bool:
    """Whether `sandbox=True` works on this machine. If not, `%gptmagic doctor` says why."""
    return obstacle() is None


def obstacle() -> str | None:
    """Why this machine cannot confine a process, if it cannot. It finds out by trying."""
    global _is_known_to_work
    if sys.platform not in {"linux", "darwin"}:
        return "It needs Linux or macOS. On Windows, use WSL 2."
    if sys.platform == "linux" and platform.machine() not in seccomp.ARCHITECTURES:
        return f"It needs an x86-64 or ARM64 processor, and this is {platform.machine()}."
    if not (find_spec("nono_py") and find_spec("cloudpickle")):
        return "It needs an extra: pip install 'gptmagic[sandbox]'."
    if not _is_known_to_work:
        with new_home() as home:
            policy = Policy.of((), Path(home), Path(home), 1 << 30)
            command, env = policy.shell_command(":"), policy.environment
            tried = subprocess.run(command, env=env, cwd=home, input=b"", capture_output=True)
        if tried.returncode:
            said = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return said or f"A confined process ended with status {tried.returncode}."
        _is_known_to_work = True
    return None


def main(policy: str, module: str, *arguments: str) -> None:
    """In the new process."""
    try:
        _confine(Policy(**json.loads(policy)))
    except (OSError, RuntimeError) as error:
        needs = " It needs Linux 6.2 or newer, with Landlock on." * (sys.platform == "linux")
        sys.exit(f"The system refused to confine a process: {error}.{needs}")
    import_module(module).serve(*arguments)


def serve(program: str, *arguments: str) -> None:
    """Become `program`."""
    import signal

    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and would pass on
    os.execv(program, [program, *arguments])


def _confine(policy: Policy) -> None:
    if sys.platform == "win32":
        raise RuntimeError("Windows has no sandbox")
    import resource

    import nono_py as nono

    grants = nono.CapabilitySet()
    modes = dict.fromkeys(policy.readable, nono.AccessMode.READ)
    modes |= dict.fromkeys((policy.workspace, policy.home, os.devnull), nono.AccessMode.READ_WRITE)
    for path, mode in modes.items():
        (grants.allow_path if Path(path).is_dir() else grants.allow_file)(path, mode)
    grants.block_network()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        if not nono.detect_abi().has_truncate:
            raise RuntimeError("its Landlock cannot keep a file from being emptied")
        nono.apply_seccomp(grants)
        seccomp.restrict()
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        memory = policy.memory if most == resource.RLIM_INFINITY else min(policy.memory, most)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    else:
        grants.platform_rule(_NO_LINKS_ON_MACOS)
        nono.apply(grants)


def _python_folders() -> list[Path]:
    """Never a whole prefix or the source of an editable install, which may be the user's folder."""
    installed = (p for p in map(Path, sys.path) if p.name in {"site-packages", "dist-packages"})
    return [
        *(Path(prefix, part) for prefix in (sys.prefix, sys.base_prefix) for part in _OF_A_PREFIX),
        *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
        *installed,
        Path(__file__).parents[1],
    ]


def _without(path: Path, private: Collection[Path]) -> Iterator[Path]:
    """`path` or, if a `private` folder lies within it, as /usr/src/app does, all the rest of it."""
    with suppress(OSError):
        if (real := path.resolve(strict=True)) in private:
            return
        if not any(folder.is_relative_to(real) for folder in private):
            yield real
            return
        for child in real.iterdir():
            if not child.is_symlink():
                yield from _without(child, private)
