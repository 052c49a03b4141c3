"""Stopping a run stops its Python functions, and ends what they started."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from gptmagic import ToolDef
from gptmagic.agentscript import execute
from gptmagic.errors import AbortError
from gptmagic.runtime.interrupts import losing_no_interrupt
from tests.runtime.jobs import assert_all_end, is_alive, job_processes, posix_only, write_job
from tests.support import calling, eventually

SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(300)"]


@pytest.fixture
def start(client, scripted):
    """Starts a run whose model calls `function`. `start.model` is the latest model."""

    def start(function):
        start.model = scripted(calling((function.__name__, {})), "Done.")
        entry = ToolDef(tools=[function.__name__], instructions="Go.")
        return client.evaluate([entry, function], cache=False)

    return start


@contextmanager
def stopping(run, once):
    """Stop `run` from another thread, as the Stop button does. Gives the result of `once`."""

    def stop():
        try:
            return once()
        finally:
            run.abort()

    with ThreadPoolExecutor() as pool:
        yield pool.submit(stop)


def assert_stopped(run, model):
    with pytest.raises(AbortError):
        run.text()
    assert len(model.requests) == 1
    assert [call.state for call in run.calls] == ["stopped", "stopped"]


def notices(run):
    return [e.text for e in run.events() if e.type == "callProgress" and e.channel == "notice"]


def with_subprocess(line):
    subprocess.run(line, shell=True)


def with_a_bare_except(line):
    with suppress(BaseException):
        subprocess.run(line, shell=True)


def with_system(line):
    os.system(line)
    os.system(line)


def in_a_thread(line):
    with ThreadPoolExecutor() as pool:
        pool.submit(with_subprocess, line).result()


@pytest.mark.parametrize("way", [with_subprocess, with_a_bare_except, with_system, in_a_thread])
def test_stop_ends_a_job_that_a_function_runs(start, way):
    line = write_job()

    def work():
        way(line)

    run = start(work)
    with stopping(run, job_processes) as processes:
        assert_stopped(run, start.model)
    assert_all_end(processes.result())
    assert not notices(run)


def test_stop_ends_a_job_that_an_async_function_runs(start):
    line = write_job()

    async def work():
        await asyncio.to_thread(os.system, line)

    run = start(work)
    with stopping(run, job_processes) as processes:
        assert_stopped(run, start.model)
    assert_all_end(processes.result())


def test_stop_ends_what_a_finished_function_left_and_spares_the_users_own(client, scripted):
    started, asleep = [], threading.Event()

    def launch():
        started.append(subprocess.Popen(SLEEPER, env={"SYSTEMROOT": os.getenv("SYSTEMROOT", "")}))

    def rest():
        asleep.set()
        time.sleep(300)

    scripted(calling(("launch", {})), calling(("rest", {})))
    with subprocess.Popen(SLEEPER) as own:
        run = client.evaluate([ToolDef(tools=["launch", "rest"], instructions="Go."), launch, rest])
        with stopping(run, asleep.wait), pytest.raises(AbortError):
            run.text()
        assert started[0].wait(20)
        assert own.poll() is None
        own.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells threads' children apart")
def test_stop_spares_the_job_of_another_run(start):
    line, waiting = write_job(), threading.Event()

    async def wait():
        waiting.set()
        await asyncio.sleep(300)

    def work():
        os.system(line)

    with ThreadPoolExecutor() as pool:
        first = start(wait)
        pool.submit(first.wait)
        waiting.wait()
        second = start(work)
        pool.submit(second.wait)
        job = job_processes()[0]
        first.abort()
        assert is_alive(job)
        second.abort()
    assert_all_end([job])


def test_stop_reaches_a_busy_function_on_any_thread_and_lets_it_clean_up(start):
    busy, cleaned = threading.Event(), []

    def spin():
        try:
            busy.set()
            while True:
                time.sleep(0.01)
        finally:
            cleaned.append(subprocess.run([sys.executable, "-S", "-c", ""]).returncode)

    run = start(spin)
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(assert_stopped, run, start.model)
        busy.wait()
        run.abort()
    waited.result()
    assert cleaned == [0]


def test_a_function_that_will_not_end_is_reported_and_its_later_jobs_end(start):
    busy = threading.Event()

    def stubborn():
        while not notices(run):
            with suppress(BaseException):
                busy.set()
                time.sleep(0.05)
        subprocess.run(SLEEPER)

    run = start(stubborn)
    with stopping(run, busy.wait):
        assert_stopped(run, start.model)
    assert ["stubborn did not end" in notice for notice in notices(run)] == [True]


def test_an_async_function_that_blocks_does_not_hold_up_later_ones(start):
    blocked, release, went_on = threading.Event(), threading.Event(), []

    async def stuck():
        went_on.append(threading.current_thread())
        blocked.set()
        release.wait()
        went_on.append("after the wait")

    async def fine():
        return await asyncio.sleep(0, "fine")

    run = start(stuck)
    with stopping(run, blocked.wait):
        assert_stopped(run, start.model)
    assert "stuck did not end" in notices(run)[0]
    assert notices(run)[0].endswith("restart Python.")
    assert start(fine).wait(20)
    release.set()
    eventually(lambda: not went_on[0].is_alive())
    assert len(went_on) == 1


def test_async_functions_keep_their_loop_after_an_orderly_stop(start):
    loops, waiting = [], threading.Event()

    async def wait():
        loops.append(asyncio.get_running_loop())
        waiting.set()
        await asyncio.sleep(300)

    for _ in range(2):
        waiting.clear()
        run = start(wait)
        with stopping(run, waiting.wait):
            assert_stopped(run, start.model)
    assert loops[0] is loops[1]


def test_abort_on_the_loop_of_an_async_function_does_not_call_it_stuck(start):
    async def main():
        waiting = asyncio.Event()

        async def wait():
            waiting.set()
            await asyncio.sleep(300)

        run = start(wait)
        await waiting.wait()
        run.abort()
        return run

    assert not notices(asyncio.run(main()))


def test_a_function_may_stop_its_own_run(start):
    def give_up():
        run.abort()

    run = start(give_up)
    assert_stopped(run, start.model)


def test_an_interrupt_in_a_plain_execute_ends_its_jobs():
    started = []

    def launch():
        started.append(psutil.Process(subprocess.Popen(SLEEPER).pid))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute("launch()", [launch])
    assert_all_end(started)


@posix_only
@pytest.mark.parametrize("line", ["true", "exit 3", "kill -TERM $$"])
def test_os_system_gives_a_function_its_usual_status(line):
    usual = os.system
    assert execute("result = f()", {"f": lambda: os.system(line)}).result == os.system(line)
    assert os.system is usual


def test_an_interrupt_that_falls_in_a_finalizer_comes_again():
    class Litter:
        def __del__(self):
            raise KeyboardInterrupt

    def drop_and_wait():
        Litter()
        eventually(lambda: False)

    with pytest.raises(KeyboardInterrupt), losing_no_interrupt():
        drop_and_wait()
