"""Interrupts calls at seeded moments, and counts how they end.

    python -m tests.runtime.interrupting TRIALS [SEED]

A moment is a place where Python looks for signals: the start of a function, or the return from one
that is written in C. `--timed` sends the signal from another thread instead, after a random delay.
"""

import asyncio
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from itertools import count

from gptmagic import Agent, compare
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.current import current_session
from gptmagic.testing import ScriptedModel
from gptmagic.tools.functions.output import CallOutput

STOPPED, TOO_LATE = "KeyboardInterrupt, and stopped", "ended before the interrupt"


def look_up() -> str:
    """Look something up."""
    return "found"


def call_then_answer(request):
    return "Done." if request["messages"][-1]["role"] == "tool" else {"calls": [("look_up", {})]}


def ways():
    """For each way to wait, a function that makes the call to be interrupted."""
    agent = Agent("Tools: look_up\n\nLook it up.", look_up)
    rows = [{"text": "a", "right": "Done."}, {"text": "b", "right": "Done."}]
    return {
        "agent": lambda: lambda: agent("a"),
        "each": lambda: lambda: agent.each(["a", "b"]).answers,
        "compare": lambda: lambda: compare(agent, rows, "right", lambda answer: True),
        "text": lambda: agent.start("a").text,
    }


def at_moment(call, moment):
    """Call it, with SIGINT at that `moment`. Gives the number of moments, if there were fewer."""
    numbers, own_frames = count(), (at_moment.__code__, getattr(call, "__code__", None))

    def step(frame, event, _):
        # Before the first step of a function that the test calls, no code of gptmagic has a say.
        is_entry = event == "call" and frame.f_back.f_code in own_frames
        is_moment = event in {"call", "c_return"} and frame.f_code is not at_moment.__code__
        if is_moment and not is_entry and next(numbers) == moment:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(step)
    try:
        call()
    finally:
        sys.setprofile(None)
    return next(numbers)


def by_moments(prepare, draw):
    moments = at_moment(prepare(), -1)

    def interrupt(call):
        moment = draw.randrange(moments)
        return at_moment(call, moment) > moment

    return interrupt


def by_time(prepare, draw):
    began = time.monotonic()
    prepare()()
    seconds = time.monotonic() - began

    def interrupt(call):
        target = [threading.get_ident(), signal.SIGINT]
        timer = threading.Timer(draw.uniform(0, seconds), signal.pthread_kill, target)
        has_begun, was_raised = [], []

        def handle(*_):
            if has_begun:
                was_raised.append(True)
                raise KeyboardInterrupt

        usual = signal.signal(signal.SIGINT, handle)
        try:
            timer.start()
            has_begun.append(True)
            call()
        finally:
            has_begun.clear()
            timer.cancel()
            timer.join()
            signal.signal(signal.SIGINT, usual)
        return bool(was_raised)

    return interrupt


def patchable():
    return signal.getsignal(signal.SIGINT), sys.stdout, os.system, CallOutput.is_capturing()


def outcome(interrupt, call):
    usual = patchable()
    try:
        return "lost" if interrupt(call) else TOO_LATE
    except KeyboardInterrupt:
        if current_session().running:
            return "KeyboardInterrupt, but left going"
        return STOPPED if patchable() == usual else "KeyboardInterrupt, but a patch stayed"
    except Exception as error:
        return type(error).__name__


def outcomes(prepare, trials, seed, method=by_moments):
    """How `trials` interrupted calls end. It gives up once the engine no longer answers."""
    prepare()()  # for the imports and the cache
    interrupt, counts = method(prepare, random.Random(seed)), Counter()
    for _ in range(trials):
        counts[outcome(interrupt, prepare())] += 1
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for execution in list(current_session().running):
            execution.abort()
        try:
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), engine_loop()).result(10)
        except TimeoutError:
            counts["the engine hung"] += 1
            break
    return counts


if __name__ == "__main__":
    method = by_time if "--timed" in sys.argv else by_moments
    trials, seed, *_ = [*(int(word) for word in sys.argv[1:] if word.isdigit()), 0]
    with ScriptedModel(call_then_answer):
        for name, prepare in ways().items():
            counts = outcomes(prepare, trials, seed, method)
            print(name, dict(counts), flush=True)
            if counts["the engine hung"]:
                os._exit(1)
