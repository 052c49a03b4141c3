"""The Python API, for sync and async code."""
