"""A request that is cancelled or fails leaves no connection open, on which a model would go on."""

import asyncio
import gc
import os
from contextlib import aclosing, nullcontext
from itertools import count

import psutil
import pytest

from gptmagic.errors import GPTScriptError
from gptmagic.models.gateway import Connections
from gptmagic.models.messages import Message, Request, Text
from gptmagic.models.routing import choose_route
from gptmagic.options import Options
from tests.models.test_protocols import Unheard, under_each_protocol, vendors
from tests.models.vendors import Says

__all__ = ["vendors"]

REPLIES = {
    "whole": Says("It was a dark"),
    "error": Says("It was a dark", end="error"),
    "endless": Says("x" * 5000, end="stall"),
}


class CancellingLoop(asyncio.SelectorEventLoop):
    """Can cancel a task between any two steps of the loop, as a stop from another thread can."""

    _task, _steps_left = None, 0

    def cancel_after(self, steps, task):
        self._task, self._steps_left = task, steps

    def call_soon(self, *args, **kwargs):
        self._steps_left -= 1
        if self._steps_left == 0:
            super().call_soon(self._task.cancel)
        return super().call_soon(*args, **kwargs)


async def connections_to(server):
    for _ in range(10):  # a transport closes its socket in a later step
        await asyncio.sleep(0)
    own = psutil.Process().net_connections("tcp4")
    return [each for each in own if each.raddr == server.server_address]


@under_each_protocol
@pytest.mark.parametrize("reply", REPLIES.values(), ids=list(REPLIES))
def test_a_cancel_at_any_step_closes_the_connection(vendors, model, reply):
    options = Options.resolve({"max_reply": 3000}, os.environ)
    route, request = choose_route(model, options), Request((Message("user", (Text("Go."),)),))

    async def cancel_ever_later(loop):
        async with aclosing(Connections()) as connections:
            endpoint = connections.endpoint(route)
            for steps in count():  # the first request is left whole, and sets up the client
                vendors.replies.append(reply)  # a cancelled request may yet take its own
                asking = endpoint.complete(request, route.model, Unheard(), options, nullcontext)
                loop.cancel_after(steps, task := loop.create_task(asking))
                await asyncio.wait([task])
                assert not await connections_to(vendors), f"It is open after {steps} steps."
                if not task.cancelled():
                    assert not task.cancelling(), f"The cancel after {steps} steps was lost."
                    assert isinstance(task.exception(), GPTScriptError) == (reply.end != "stop")
                    if steps:
                        break
        return steps

    gc.disable()  # the collector would close what was left open
    try:
        with asyncio.Runner(loop_factory=CancellingLoop) as runner:
            assert runner.run(cancel_ever_later(runner.get_loop())) > 5
    finally:
        gc.enable()
