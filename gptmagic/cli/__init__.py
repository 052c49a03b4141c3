"""The `gptmagic` command."""

from gptmagic.cli.commands import main

__all__ = ["main"]
