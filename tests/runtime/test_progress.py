"""The progress of a download, in a pipe and on a terminal."""

import io

from gptmagic.runtime.progress import StatusLine

STATUSES = [f"{stage}: {n}%" for stage in ("Downloading", "Converting") for n in range(101)]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream):
    with StatusLine(stream) as line:
        for status in [*STATUSES, "Loading"]:
            line.show(status)
    return stream.getvalue().split("\n")


def test_a_pipe_gets_one_line_of_progress():
    steps = "0% 25% 50% 75% 100%"
    assert shown(io.StringIO()) == [f"Downloading: {steps}. Converting: {steps}", "Loading", ""]


def test_a_terminal_redraws_a_bar():
    lines, full = shown(Terminal()), f"[{'#' * 25}] 100%"
    left = [line.rpartition("\r")[2] for line in lines]

    assert left == ["Downloading", full, "Converting", full, "Loading", ""]
    assert lines[1].count("\r") == 101
