"""A cache that cannot be written, or that is shared."""

import os
from pathlib import Path

from gptmagic.engine.trace import Trace
from tests.support import calling

# As on a full disk, a write fails part of the way through.
FILL_THE_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))"
ASK_MANY = """
from gptmagic import GPTScript
with GPTScript() as client:
    runs = [client.evaluate("Repeat.", input=str(n % 10)) for n in range(60)]
    assert [run.text() for run in runs] == [str(n % 10) * 5000 for n in range(60)]
"""


def test_a_cache_that_cannot_be_made_is_reported_once(scripted, client):
    scripted(calling(("timeNow", {})), "Done.")
    Path("file").touch()
    run = client.evaluate("Tools: sys.time.now\n\nGo.", cache_dir="file/cache")
    assert run.text() == "Done."
    (notice,) = Trace(run.events()).notices
    assert "--cache-dir" in notice


def test_two_kernels_share_a_cache_and_a_full_one_keeps_no_half_entry(scripted, start_kernel):
    model = scripted(lambda request: request["messages"][-1]["content"][:1] * 5000)
    folder = Path(os.environ["GPTMAGIC_CACHE_DIR"])
    kernels = [start_kernel(), start_kernel()]
    cells = [kernel.send(ASK_MANY) for kernel in kernels]
    assert [k.result(cell).error for k, cell in zip(kernels, cells, strict=True)] == [None, None]
    entries, asked = set(folder.iterdir()), len(model.requests)
    assert len(entries) == 10
    assert kernels[0].run(ASK_MANY).error is None
    assert len(model.requests) == asked

    assert kernels[0].run(FILL_THE_DISK).error is None
    result = kernels[0].run("%%gptscript\nSomething new.")
    assert result.error is None
    assert "Replies are not cached" in result.text
    assert set(folder.iterdir()) == entries
    long_output = "%%gptscript\n#!/usr/bin/env head -c 2000000 /dev/zero"
    assert "Cannot keep the output" in kernels[0].run(long_output).error
