"""Passing status texts, such as those of a download, on a stream."""

import re
from typing import Self, TextIO

from gptmagic.wording import visible

_PROGRESS = re.compile(r"(?P<stage>.*): (?P<percent>\d{1,3})%")
_PERCENT_IN_A_STEP = 25
_BAR_WIDTH = 25


class StatusLine:
    """Writes each status as a line, but all that end as ": 40%" does on one line.

    A terminal redraws a bar in place. A pipe cannot take anything back, so its line grows.
    """

    def __init__(self, stream: TextIO, indent: str = "") -> None:
        self._stream = stream
        self._indent = indent
        self._stage: str | None = None  # of the line that is open
        self._step = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def show(self, status: str) -> None:
        if progress := _PROGRESS.fullmatch(status := visible(status)):
            draw = self._redraw if self._stream.isatty() else self._extend
            draw(progress["stage"], int(progress["percent"]))
            self._stage = progress["stage"]
        elif status:
            self.end()
            self._write(f"{self._indent}{status}\n")

    def end(self) -> None:
        """Finish the open line, so that something else can be written."""
        if self._stage is not None:
            self._stage = None
            self._write("\n")

    def _redraw(self, stage: str, percent: int) -> None:
        if stage != self._stage:  # it has a line of its own, as a line that wraps cannot be redrawn
            self.end()
            self._write(f"{self._indent}{stage}\n")
        bar = "#" * (percent * _BAR_WIDTH // 100)
        self._write(f"\r{self._indent}[{bar:{_BAR_WIDTH}}] {percent:3}%")

    def _extend(self, stage: str, percent: int) -> None:
        step = percent // _PERCENT_IN_A_STEP
        if stage != self._stage:
            self._write(f"{self._indent if self._stage is None else '. '}{stage}: {percent}%")
            self._step = step
        elif step > self._step:
            self._write(f" {percent}%")
            self._step = step

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
