"""Runs as HTML and plain text. Nothing here needs a kernel or a widget."""
