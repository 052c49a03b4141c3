"""The engine's thread, seen from sync or async code."""
