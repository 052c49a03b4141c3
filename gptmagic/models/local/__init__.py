"""The embedded model: llama.cpp in a child process, behind an OpenAI-compatible loopback server.

This package imports without the `local` extra, which only the child processes use.
"""

from gptmagic.models.local.adaptation import adapt, adapt_reply
from gptmagic.models.local.choosing import first_request
from gptmagic.models.local.startup import Address, is_installed, serve
from gptmagic.models.local.weights import is_local, label

__all__ = [
    "Address",
    "adapt",
    "adapt_reply",
    "first_request",
    "is_installed",
    "is_local",
    "label",
    "serve",
]
