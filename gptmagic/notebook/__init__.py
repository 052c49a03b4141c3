"""Magics, the kernel bridge, completion, widgets and static views."""
