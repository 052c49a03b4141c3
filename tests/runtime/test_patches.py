"""What is changed in the process while a function runs is put back, however the function ends."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from multiprocessing.process import BaseProcess

import pytest

from gptmagic import GPTScriptError, ToolDef
from gptmagic.runtime.patches import losing_no_interrupt
from tests.support import calling


def patchable():
    return {
        "os.system": os.system,
        "imported system": sys.modules["__main__"].system,
        "Thread.start": threading.Thread.start,
        "submit": ThreadPoolExecutor.submit,
        "Popen": subprocess.Popen.__init__,
        "Process.start": BaseProcess.start,
        "stdout": sys.stdout,
        "stderr": sys.stderr,
        "unraisablehook": sys.unraisablehook,
        "SIGINT": signal.getsignal(signal.SIGINT),
    }


@pytest.mark.parametrize("ending", ["success", "failure", "abort", "overlap"])
def test_all_patches_hold_during_a_function_and_are_undone(client, scripted, monkeypatch, ending):
    monkeypatch.setattr(sys.modules["__main__"], "system", os.system, raising=False)
    usual, seen = patchable(), []
    other_began, work_began = threading.Event(), threading.Event()

    def changed():
        return {name for name, value in patchable().items() if value is not usual[name]}

    def other():
        other_began.set()
        assert work_began.wait(20)

    def work():
        work_began.set()
        if ending == "overlap":  # the function that began first also ends first
            overlapping.result(20)
        seen.append(changed())
        if ending == "failure":
            raise ValueError
        if ending == "abort":
            pool.submit(run.abort)
            time.sleep(300)

    model = scripted(calling(("work", {})), "Done.")
    with ThreadPoolExecutor() as pool, losing_no_interrupt():  # as in a magic
        if ending == "overlap":
            overlapping = pool.submit(client.plan(tools=[other], code="other()").text)
            assert other_began.wait(20)
        run = client.evaluate([ToolDef(tools=["work"], instructions="Go."), work])
        with suppress(GPTScriptError):
            run.text()
    assert seen == [set(usual)]
    assert changed() == set()
    assert run.calls[1].state == {"failure": "failed", "abort": "stopped"}.get(ending, "finished")
    assert len(model.requests) == (1 if ending == "abort" else 2)


def test_a_wrapper_that_another_library_adds_meanwhile_stays(client, monkeypatch):
    started, wrappers = [], []

    def instrument():
        inner = threading.Thread.start

        @wraps(inner)
        def start(thread):
            started.append(thread.name)
            inner(thread)

        threading.Thread.start = start
        wrappers.append(start)

    def spawn():
        threading.Thread(name="own").start()

    monkeypatch.setattr(threading.Thread, "start", threading.Thread.start)  # to undo `instrument`
    client.plan(tools=[instrument, spawn], code="instrument(); spawn()").text()
    assert [threading.Thread.start] == wrappers
    assert started.count("own") == 1
