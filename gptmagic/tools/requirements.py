"""A Python tool's requirements, installed in an environment of their own."""

import hashlib
import importlib.util
import os
import secrets
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gptmagic.errors import ToolError
from gptmagic.language.program import Tool
from gptmagic.language.sources import FOLDER_ENTRIES, FileSource
from gptmagic.models.messages import Channel
from gptmagic.runtime.shell import VENV_PYTHON, without_folder
from gptmagic.tools.base import Approval, Invocation, provenance
from gptmagic.tools.installation import run_quietly, storage_folder

_FILE = "requirements.txt"
# These would send packages elsewhere, or make pip think that they are there already.
_MISLEADING = {"PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PYTHONPATH", "PYTHONHOME"}


@dataclass(frozen=True)
class Requirements:
    """The `text` of a requirements `file`, or of metadata. Its paths start at `folder`."""

    text: str
    folder: Path | None
    file: Path | None = None

    @property
    def digest(self) -> str:
        facts = (sys.base_prefix, sys.version, str(self.folder), self.text)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def requirements_of(tool: Tool) -> Requirements | None:
    """The tool's metadata, or else the file beside a tool that has a folder to itself.

    The file beside a cell or a loose script is the project's, whose packages the kernel has.
    """
    source = tool.source
    folder = source.folder if source else None
    if (text := tool.definition.metadata.get(_FILE)) is not None:
        return Requirements(text, folder) if text.strip() else None
    if not (source and folder and (folder / _FILE).is_file()):
        return None
    is_kit = isinstance(source, FileSource) and any((folder / n).exists() for n in FOLDER_ENTRIES)
    if not (is_kit or source.is_remote):
        return None
    text = (folder / _FILE).read_text(encoding="utf-8-sig", errors="replace")
    return Requirements(text, folder, folder / _FILE) if text.strip() else None


async def with_requirements(call: Invocation, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The Python that runs the call's tool, and `env` with that Python's environment active."""
    try:
        if (requirements := requirements_of(call.tool)) is None:
            return sys.executable, dict(env)
        async with call.services.slots(f"install {requirements.digest}", 1):
            environment = await _environment(call, requirements)
    except OSError as error:
        raise ToolError(f"Cannot install the requirements of {call.tool.name}: {error}") from None
    python = environment / VENV_PYTHON
    path = f"{python.parent}{os.pathsep}{env.get('PATH', os.defpath)}"
    return str(python), {**env, "PATH": path, "VIRTUAL_ENV": str(environment)}


async def _environment(call: Invocation, requirements: Requirements) -> Path:
    """Find or build the environment. A marker file shows that one is complete.

    Each attempt has a folder of its own, because a virtual environment cannot be moved.
    """
    home = storage_folder(call.options, "environments")
    for marker in sorted(home.glob(f"{requirements.digest}-*/complete")):
        if (marker.parent / VENV_PYTHON).exists():
            return marker.parent
    action = f"Install these requirements{provenance(call.tool)}"
    await call.approve(Approval(action, requirements.text.strip(), risky=call.tool.is_remote))
    call.report(f"Installing the requirements of {call.tool.name}", Channel.STATUS)
    environment = home / f"{requirements.digest}-{secrets.token_hex(4)}"
    try:
        await _install(call, requirements, environment)
    except BaseException:
        shutil.rmtree(environment, ignore_errors=True)
        raise
    (environment / "complete").touch()
    return environment


async def _install(call: Invocation, requirements: Requirements, environment: Path) -> None:
    env = {name: value for name, value in call.env.items() if name not in _MISLEADING}
    python = str(environment / VENV_PYTHON)
    create, pip = [sys.executable, "-P", "-m", "venv", str(environment)], [python, "-Pm", "pip"]
    if importlib.util.find_spec("pip"):  # borrowing it saves seconds
        create, pip = [*create, "--without-pip"], [sys.executable, "-Pm", "pip", "--python", python]
    timeouts = ["--timeout", str(call.options.service_timeout), "--retries", "1"]
    install = [*pip, "install", "--no-input", "--no-user", "--disable-pip-version-check", *timeouts]
    try:
        await run_quietly(create, env=env, folder=environment.parent)
        if (file := requirements.file) is None:
            file = environment / _FILE
            file.write_text(requirements.text, encoding="utf-8")
        folder = requirements.folder or environment
        await run_quietly([*install, "--requirement", str(file)], env=env, folder=folder)
    except ToolError as error:
        said = without_folder(str(error), environment)
        raise ToolError(f"Cannot install the requirements of {call.tool.name}.\n{said}") from None
