"""What a run of 5,000 calls sends to the page, and how the page bears it."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jupyter_client.manager import run_kernel

from gptmagic.testing import Reply, ScriptedModel
from tests.notebook.lab import Notebook, chromium, serve
from tests.notebook.programs import STEPS, long_reply, running

CALLS, CALLS_IN_A_ROUND = 5_000, 500
MOST_BYTES_A_CALL, MOST_BYTES_A_REPLY = 1_000, 800_000
_WATCH_FOR_FREEZES = """() => {
    window.freezes = [0];
    const note = (list) => freezes.push(...list.getEntries().map((task) => task.duration));
    new PerformanceObserver(note).observe({type: "longtask"});
}"""


def many_calls() -> list[Reply]:
    rounds = (range(at, at + CALLS_IN_A_ROUND) for at in range(0, CALLS, CALLS_IN_A_ROUND))
    return [{"calls": [("step", {"n": str(n)}) for n in each], "delay": 1} for each in rounds]


def traffic(cell: str, replies: list[Reply]) -> list[int]:
    """The size of each message that one cell publishes, with its headers and buffers."""
    sizes = []
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(replies),
        run_kernel(cwd=folder) as kernel,
    ):

        def receive(message: dict[str, Any]) -> None:
            parts = [message[name] for name in ("header", "parent_header", "metadata", "content")]
            sizes.append(len(json.dumps(parts, default=str)) + sum(map(len, message["buffers"])))
            if message["msg_type"] == "comm_open" and "_esm" in message["content"]["data"]["state"]:
                greeting = {"method": "custom", "content": {"action": "greet"}}
                content = {"comm_id": message["content"]["comm_id"], "data": greeting}
                kernel.shell_channel.send(kernel.session.msg("comm_msg", content))

        kernel.execute_interactive("%load_ext gptmagic")
        reply = kernel.execute_interactive(cell, allow_stdin=True, output_hook=receive)
        assert reply["content"]["status"] == "ok", reply["content"]
    return sizes


def check_traffic() -> None:
    calls = traffic(STEPS, [*many_calls(), "Done."])
    reply = traffic("%%gptscript\nTalk.", [long_reply()])
    print(f"{CALLS:,} calls in {len(calls):,} messages, {sum(calls) / CALLS:,.0f} bytes a call")
    print(f"20,000 tokens in {len(reply):,} messages, {sum(reply) / 1e6:.2f} MB")
    if sum(calls) > MOST_BYTES_A_CALL * CALLS:
        sys.exit(f"A call costs more than {MOST_BYTES_A_CALL:,} bytes.")
    if sum(reply) > MOST_BYTES_A_REPLY:
        sys.exit(f"The reply costs more than {MOST_BYTES_A_REPLY:,} bytes.")


def time_the_page(home: Path) -> None:
    """The run waits on a question after its last call, so that every row is live."""
    cell = STEPS.replace("Tools: step", "Tools: step, sys.exec")
    replies = [*many_calls(), running("true")]
    with ScriptedModel(replies) as model, chromium() as browser, serve(home) as lab:
        notebook = Notebook(lab, browser.new_page())
        notebook.load([cell], model.env, home)
        page = notebook.page
        page.evaluate(_WATCH_FOR_FREEZES)
        notebook.run_all()
        rows = "document.querySelectorAll('.gm-live summary').length"
        expected = CALLS + 2 + len(replies)  # with the prompt, the question and each request
        page.wait_for_function(f"{rows} == {expected}", polling=500, timeout=300_000)
        freeze = page.evaluate("Math.max(...freezes)")
        start = time.perf_counter()
        page.evaluate("[...document.querySelectorAll('.gm-live summary')].at(-3).click()")
        page.wait_for_function("document.querySelector('.gm-live [open] .gm-part')")
        opening = (time.perf_counter() - start) * 1000
        print(f"Chromium: longest freeze {freeze:.0f} ms; the last row opens in {opening:.0f} ms")
        notebook.close()


if __name__ == "__main__":
    check_traffic()
    with tempfile.TemporaryDirectory() as scratch:
        time_the_page(Path(scratch))
