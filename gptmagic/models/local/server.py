"""The child process that serves one GGUF file on loopback."""

import secrets
import sys
from functools import partial
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]

from gptmagic.errors import ModelError
from gptmagic.models.local.child import Report, work_for_parent
from gptmagic.runtime.machine import core_count, processor_count

CONTEXT_TOKENS = 8192
MAX_THREADS = 8
# The server notices an abandoned request only between batches. A batch's attention scores also
# take memory in proportion to its size.
BATCH_TOKENS = 64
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
    settings.cpuparams_batch.n_threads = reading_threads()
    settings.cpuparams.n_threads = writing_threads()
    settings.cache_ram_mib = 0
    settings.sleep_idle_seconds = IDLE_SECONDS
    # With one request at a time and no flash attention, llama.cpp rounds alike however a prompt is
    # split into batches. So a reply does not depend on which prefix an earlier request has left.
    settings.n_parallel = 1
    settings.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # Plain attention is fastest with 8-bit keys, and cannot use 8-bit values.
    settings.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    settings.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_F16
    try:
        _running.append(server := xllamacpp.Server(settings))
    except RuntimeError as error:
        raise ModelError(
            f"Cannot load {path}: it is damaged, too large for the free memory, or not a model "
            "that llama.cpp knows. If gptmagic downloaded it, delete it to get a new copy."
        ) from error
    return [f"{server.listening_address}/v1", key]


def reading_threads() -> int:
    """A thread for each core, since arithmetic limits how fast a prompt is read."""
    return min(core_count(), MAX_THREADS)


def writing_threads() -> int:
    """At most half of the processors.

    One token's steps are so short that waiting for a thread on a busy core is a net loss.
    """
    return max(min(reading_threads(), processor_count() // 2), 1)


if __name__ == "__main__":
    work_for_parent(partial(start, Path(sys.argv[1]), sys.argv[2]))
