"""Starts each local model's server when it is first needed, and shares it across the process."""

import asyncio
import secrets
import shutil
from dataclasses import dataclass, field
from importlib.util import find_spec

from gptmagic.errors import ModelError
from gptmagic.models.local.child import Child, Report
from gptmagic.models.local.weights import Weights, label, locate
from gptmagic.runtime.forking import abandon, in_forked_child
from gptmagic.runtime.machine import platform_without_embedded_model

_EXTRA_MODULES = ("gguf", "huggingface_hub", "xllamacpp")
_NOT_INSTALLED = """The embedded model is not installed. Do one of these:
  - use OpenAI: set OPENAI_API_KEY
  - use any OpenAI-compatible server: set OPENAI_BASE_URL
  - install the embedded model: run `pip install ".[local]"` in a clone of gptmagic"""
_NOT_AVAILABLE = """The embedded model has no build for {platform}. Do one of these:
  - install Ollama from ollama.com, and name one of its models: --model "NAME from ollama"
  - use OpenAI: set OPENAI_API_KEY
  - use any OpenAI-compatible server: set OPENAI_BASE_URL"""


@dataclass(frozen=True)
class Address:
    """Where a running model answers."""

    base_url: str
    api_key: str = field(repr=False)


class _Launch:
    """One start of a server, shared by its callers. It stops if all of them give up."""

    def __init__(self, name: str, weights: Weights) -> None:
        self._weights = weights
        self._reports: list[Report] = []
        self._task = asyncio.create_task(_start(name, weights, self._report))

    async def join(self, report: Report) -> Address:
        self._reports.append(report)
        try:
            return await asyncio.shield(self._task)
        finally:
            self._reports.remove(report)
            if not self._reports:
                del _launches[self._weights]
                self._task.cancel()
                await asyncio.gather(self._task, return_exceptions=True)

    def _report(self, status: str) -> None:
        for report in self._reports:
            report(status)


_launches: dict[Weights, _Launch] = {}
_servers: dict[Weights, tuple[Child, Address]] = {}


@in_forked_child
def _leave_to_parent() -> None:
    abandon(*_launches.values(), *_servers.values())
    _launches.clear()
    _servers.clear()


def is_installed() -> bool:
    """Whether the `local` extra is there. This does not import it."""
    return all(find_spec(module) for module in _EXTRA_MODULES)


async def serve(name: str, report: Report) -> Address:
    """The address of the model's server, which is downloaded and started first if need be.

    `report` gets one-line status texts, each of which replaces the one before.
    """
    weights = locate(name)
    if weights in _servers:
        server, address = _servers[weights]
        if server.is_alive:
            return address
    if weights not in _launches:
        _launches[weights] = _Launch(name, weights)
    return await _launches[weights].join(report)


async def prepare(weights: Weights, report: Report) -> None:
    """Make sure that the model can run: the extra is installed and the file is there."""
    if not is_installed():
        platform = platform_without_embedded_model()
        raise ModelError(_NOT_AVAILABLE.format(platform=platform) if platform else _NOT_INSTALLED)
    if weights.is_present:
        return
    scratch = weights.path.with_name(f"{weights.path.name}.{secrets.token_hex(4)}.partial")
    download = Child("download", str(weights.path), weights.repository, weights.file, str(scratch))
    try:
        await download.result(report)
    finally:
        await download.stop()
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)


async def _start(name: str, weights: Weights, report: Report) -> Address:
    if weights in _servers:
        dead, _ = _servers.pop(weights)
        await dead.stop()
    await prepare(weights, report)
    report(f"Loading {label(name)}")
    server = Child("server", str(weights.path), label(name))
    try:
        address = Address(*await server.result(report))
    except BaseException:
        await server.stop()
        raise
    _servers[weights] = server, address
    return address
