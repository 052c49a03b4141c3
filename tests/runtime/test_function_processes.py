"""A stop ends the processes that a run's functions and their threads started, and no others."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from gptmagic import Agent
from tests.runtime.jobs import assert_all_end, is_alive, posix_only
from tests.support import calling

SLEEPER = [sys.executable, "-S", "-c", "import time; time.sleep(300)"]
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def by_popen():
    return subprocess.Popen(SLEEPER).pid


def as_an_orphan():
    quiet = "stdout=subprocess.DEVNULL, start_new_session=True"
    middle = f"import subprocess; print(subprocess.Popen({SLEEPER!a}, {quiet}).pid)"
    return int(subprocess.check_output([sys.executable, "-S", "-c", middle]))


def by_multiprocessing():
    process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(300,))
    process.start()
    return process.pid


def by_posix_spawn():
    return os.posix_spawn(sys.executable, SLEEPER, os.environ)


WAYS = [
    by_popen,
    as_an_orphan,
    pytest.param(by_multiprocessing, marks=posix_only),
    pytest.param(by_posix_spawn, marks=posix_only),
]


@pytest.fixture
def started():
    processes = []
    yield processes
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def agent_of(scripted):
    """An agent whose model calls `work`, and then stays silent."""
    model = scripted(lambda r: {"delay": 300} if r["messages"][1:] else calling(("work", {})))

    def agent_of(work):
        return Agent("Tools: work\n\nGo.", work)

    agent_of.has_worked = lambda: len(model.requests) == 2
    return agent_of


def stop_after(work, agent_of):
    run = agent_of(work).start()
    while not (agent_of.has_worked() or run.done):
        run.wait(0.01)
    run.abort()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("lives_on", [True, False])
def test_the_process_of_an_unrelated_thread_is_spared(agent_of, started, way, lives_on):
    in_function, has_started, is_over = (threading.Event() for _ in range(3))

    def train():
        in_function.wait(20)
        started.append(psutil.Process(way()))
        has_started.set()
        is_over.wait(20 if lives_on else 0)

    def work():
        in_function.set()
        has_started.wait(20) if lives_on else unrelated.join()
        started.append(psutil.Process(way()))

    (unrelated := threading.Thread(target=train)).start()
    stop_after(work, agent_of)
    is_over.set()
    assert_all_end(started[1:])
    assert list(map(is_alive, started)) == [True, False]


@pytest.mark.parametrize("way", WAYS)
def test_those_of_the_functions_threads_and_jobs_end(agent_of, started, way):
    def launch():
        started.append(psutil.Process(way()))

    def in_a_thread(target, *args):
        (thread := threading.Thread(target=target, args=args)).start()
        thread.join()

    def work():
        in_a_thread(in_a_thread, launch)
        older_pool.submit(launch).result()

    with ThreadPoolExecutor(1) as older_pool:
        older_pool.submit(int).result()
        stop_after(work, agent_of)
        assert len(started) == 2
        assert_all_end(started)


def test_those_of_a_nested_run_that_has_finished_end(agent_of, started):
    def launch():
        started.append(psutil.Process(as_an_orphan()))

    def work():
        Agent("Tools: launch\n#!sys.call launch", launch)()

    stop_after(work, agent_of)
    assert len(started) == 1
    assert_all_end(started)


def test_the_process_of_another_task_on_the_functions_loop_is_spared(agent_of, started):
    async def main():
        in_function = asyncio.Event()

        async def work():
            started.append(psutil.Process(by_popen()))
            in_function.set()
            await asyncio.sleep(300)

        run = agent_of(work).start()
        await in_function.wait()
        started.append(psutil.Process(by_popen()))
        await asyncio.to_thread(run.abort)

    asyncio.run(main())
    assert_all_end(started[:1])
    assert is_alive(started[1])
