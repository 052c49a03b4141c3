"""The child process that serves one GGUF file on loopback."""

import secrets
import sys
from functools import partial
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]

from gptmagic.errors import ModelError
from gptmagic.models.local.child import Report, work_for_parent
from gptmagic.runtime.machine import processor_count

CONTEXT_TOKENS = 8192
MAX_THREADS = 8
# The server notices an abandoned request only between batches.
BATCH_TOKENS = 128
# Each open notebook has a server. One that is idle gives back its memory until it is next asked.
IDLE_SECONDS = 120

# A server stops when it is collected.
_running: list[xllamacpp.Server] = []


def start(path: Path, label: str, report: Report) -> list[str]:
    """Load the model, and return its server's base URL and key."""
    key = secrets.token_urlsafe()
    settings = xllamacpp.CommonParams()
    settings.model.path = str(path)
    settings.model_alias = {label}
    settings.hostnames = ["127.0.0.1"]
    settings.api_keys = [key]
    settings.ui = False
    settings.verbosity = 0
    settings.n_ctx = CONTEXT_TOKENS
    settings.n_batch = settings.n_ubatch = BATCH_TOKENS
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = thread_count()
    settings.cache_ram_mib = 0
    settings.sleep_idle_seconds = IDLE_SECONDS
    # With one request at a time and an 8-bit attention cache, llama.cpp rounds alike whether or
    # not it reuses an earlier request's prefix. So a reply depends on its own request alone.
    settings.n_parallel = 1
    settings.cache_type_k = settings.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    try:
        _running.append(server := xllamacpp.Server(settings))
    except RuntimeError as error:
        raise ModelError(
            f"Cannot load {path}: it is damaged, too large for the free memory, or not a model "
            "that llama.cpp knows. If gptmagic downloaded it, delete it to get a new copy."
        ) from error
    return [f"{server.listening_address}/v1", key]


def thread_count(cpu_limit: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Half of the processors, within a container's quota.

    llama.cpp's threads spin while they wait for each other, so one too many slows them all.
    """
    threads = min(processor_count() // 2, MAX_THREADS)
    if cpu_limit.exists():
        quota, period = cpu_limit.read_text("ascii").split()
        if quota != "max":
            threads = min(threads, int(quota) // int(period))
    return max(threads, 1)


if __name__ == "__main__":
    work_for_parent(partial(start, Path(sys.argv[1]), sys.argv[2]))
