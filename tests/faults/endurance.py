"""Long sessions in a real kernel, which the suite runs in part and a benchmark in full."""

import json
import random
import tempfile
from ast import literal_eval
from collections import Counter
from itertools import count
from pathlib import Path

from tests.support import calling

_TOOLS = """Tools: mark, part

Work.
---
Name: part
Tools: mark

Do a part.
---
Name: mark
Parameter: tag: What to note

#!/bin/sh
echo "$TAG" >> marks; sleep 30 & sleep 0.02
"""
_PROGRAMS = {"stream": "Stream.", "command": "#!/bin/sh\nsleep 30 & sleep 0.1", "calls": _TOOLS}
# The signal is sent from within, so that it falls in the magic and not in the kernel's own code,
# which can lose a reply to it. A magic that swallowed the interrupt would wait here for ever.
_SETUP = f"""
import gc, os, psutil, signal, sys, threading, time, traceback
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.faults.leftovers import leftovers
session = get_ipython().magics_manager.registry["GPTMagic"].session
process = psutil.Process()

def interrupted(cell, delay):
    line, _, body = cell.removeprefix("%%").partition("\\n")
    name, _, flags = line.partition(" ")
    is_over = threading.Event()
    def interrupt():
        is_over.wait(delay)
        os.kill(os.getpid(), signal.SIGINT)
    sender = threading.Thread(target=interrupt)
    try:
        sender.start()
        get_ipython().run_cell_magic(name, flags, body)
        is_over.set()
        while True:
            time.sleep(0.001)
    except BaseException as error:
        sender.join()
        return None if is_over.is_set() else repr(error) + traceback.format_exc()
"""


def worker():
    """A model that calls every tool at once, with a new tag each time, and then streams."""
    tags = count()

    def answer(request):
        names = [tool["function"]["name"] for tool in request.get("tools", ())]
        if names and request["messages"][-1]["role"] != "tool":
            return calling(*[(name, {"tag": str(next(tags))}) for name in names * 2])
        return {"text": "Some **words**. " * 5, "pace": 0.001 if names else 0.005}

    return answer


def value_of(kernel, expression):
    result = kernel.run(f"print(repr({expression}))")
    assert result.error is None
    return literal_eval(result.text)


def interrupt_runs(kernel, model, runs, *, attended):
    """Interrupt each of `runs` at a seeded point, and give the number that it stopped."""
    assert kernel.run(_SETUP).error is None
    cells = [f"%%gptscript --disable-cache\n{program}" for program in _PROGRAMS.values()]
    chat = f"%%gptscript --disable-cache --workspace . --input 0\nChat: true\n{_TOOLS}"
    for cell in [*cells, chat]:
        assert kernel.run(cell, attended=attended).error is None
    held = f"leftovers({tempfile.gettempdir()!r})"
    before = _apart_from_pool(value_of(kernel, held), model)
    chance, stopped, good, sent = random.Random(7), 0, ["0"], ["0"]
    for number in range(1, runs + 1):
        cell = chance.choice([*cells, f"%%gptchat\n{number}"])
        # Squared, so that many fall within the first milliseconds, as the run starts.
        error = _interrupted(kernel, cell, chance.random() ** 2 * 0.2, attended)
        assert error is None or error.startswith("KeyboardInterrupt"), error
        stopped += error is not None
        if cell.startswith("%%gptchat"):
            sent.append(str(number))
            good += [] if error else [str(number)]
        assert value_of(kernel, "[len(session.running), len(process.children())]") == [0, 0]

    assert kernel.run("%%gptchat\nlast", attended=attended).error is None
    messages = next(r for r in reversed(model.requests) if "last" in json.dumps(r))["messages"]
    *turns, _ = [message["content"] for message in messages if message["role"] == "user"]
    # An interrupt may come after a turn has ended, but before its cell has.
    assert set(good) <= set(turns) <= set(sent)
    assert sum(m["role"] == "assistant" and not m.get("tool_calls") for m in messages) == len(turns)
    assert max(Counter(Path("marks").read_text().split()).values()) == 1
    left = _apart_from_pool(value_of(kernel, held), model) - before
    assert not left, left
    assert kernel.run("session.close(); gc.collect()").error is None  # now the pool goes too
    left = value_of(kernel, held) - before
    assert not left, left
    return stopped


def memory_growth(kernel, cells, *, attended):
    """The megabytes and the Python objects that a warm kernel gains in `cells` cells."""
    assert kernel.run(_SETUP).error is None
    measure = "(gc.collect(), process.memory_info().rss / 1e6, len(gc.get_objects()))"
    programs = ["Say hello.", "Tools: sys.time.now\n\nGo.", "#!/bin/sh\necho hi"]
    readings = []
    for batch in (30, cells):
        for number in range(batch):
            cell = f"%%gptscript --input {batch}-{number}\n{programs[number % len(programs)]}"
            assert kernel.run(cell, attended=attended).error is None
            kernel.messages.clear()
        readings.append(value_of(kernel, measure))
    (_, memory_before, objects_before), (_, memory, objects) = readings
    return memory - memory_before, objects - objects_before


def quick(request):
    """A model that calls its tool, if it has one, and answers at length."""
    is_first = "tools" in request and request["messages"][-1]["role"] != "tool"
    return calling(("timeNow", {})) if is_first else "Some **words**. " * 20


def _interrupted(kernel, cell, delay, attended):
    kernel.messages.clear()
    result = kernel.run(f"failure = interrupted({cell!r}, {delay})", attended=attended)
    assert result.error is None, result.error
    return value_of(kernel, "failure")


def _apart_from_pool(held, model):
    port = model.base_url.rpartition(":")[2].removesuffix("/v1")
    return {thing for thing in held if f"port={port})" not in thing}
