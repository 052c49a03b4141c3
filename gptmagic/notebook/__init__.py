"""Magics, the kernel's private API, completion and the widget."""
