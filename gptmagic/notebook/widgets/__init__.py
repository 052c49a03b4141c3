"""Live views, made of stock ipywidgets.

A widget's callback may come on any chat, so it only answers a question or takes a note.
Painting is done ten times a second, by one chat, and sends only what has changed.
"""
