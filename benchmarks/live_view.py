"""What a live view sends to the page, for a run of many calls and for a long reply."""

import json
import tempfile
import time
from typing import Any

from jupyter_client.manager import run_kernel

from gptmagic.testing import ScriptedModel

CALLS, CALLS_IN_A_ROUND, TOKENS = 5_000, 500, 20_000
STEPS = (
    "%%gptscript --disable-cache\nTools: step\n\nGo.\n---\n"
    "Name: step\nParam: n: A number\n\n#!sys.echo\nok ${n}"
)


def many_calls() -> list[Any]:
    rounds = (range(at, at + CALLS_IN_A_ROUND) for at in range(0, CALLS, CALLS_IN_A_ROUND))
    replies = [{"calls": [("step", {"n": str(n)}) for n in each], "delay": 1} for each in rounds]
    return [*replies, "Done."]


def long_reply() -> list[Any]:
    words = [f"w{n}" + (" " if n % 80 else "\n\n") for n in range(1, TOKENS + 1)]
    return [{"deltas": [{"content": word} for word in words], "pace": 0.0001}]


def measure(cell: str, replies: list[Any]) -> tuple[int, int, float]:
    """The messages, their bytes with headers and buffers, and the seconds, for one cell."""
    sizes = []

    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(replies),
        run_kernel(cwd=folder) as kernel,
    ):

        def receive(message: dict[str, Any]) -> None:
            parts = [message[name] for name in ("header", "parent_header", "metadata", "content")]
            sizes.append(len(json.dumps(parts, default=str)) + sum(map(len, message["buffers"])))
            if message["msg_type"] == "display_data":
                view = message["content"]["data"].get("application/vnd.jupyter.widget-view+json")
                if view:
                    greeting = {"method": "custom", "content": {"action": "greet"}}
                    content = {"comm_id": view["model_id"], "data": greeting}
                    kernel.shell_channel.send(kernel.session.msg("comm_msg", content))

        kernel.execute_interactive("%load_ext gptmagic")
        start = time.perf_counter()
        reply = kernel.execute_interactive(cell, allow_stdin=True, output_hook=receive)
        assert reply["content"]["status"] == "ok", reply["content"]
        return len(sizes), sum(sizes), time.perf_counter() - start


def main() -> None:
    messages, size, seconds = measure(STEPS, many_calls())
    print(
        f"{CALLS:,} calls: {messages} messages, {size / CALLS:,.0f} bytes a call, {seconds:.1f} s"
    )
    messages, size, seconds = measure("%%gptscript --disable-cache\nTalk.", long_reply())
    print(f"{TOKENS:,} tokens: {messages} messages, {size / 1e6:.2f} MB, {seconds:.1f} s")


if __name__ == "__main__":
    main()
