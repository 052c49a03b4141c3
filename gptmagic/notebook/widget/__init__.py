"""The live view: one widget, on which Python places HTML and from which it gets actions."""
