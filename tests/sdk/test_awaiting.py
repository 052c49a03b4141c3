"""Outside a notebook, the sync functions of an awaited run leave the caller's loop free."""

import asyncio
import sqlite3
import threading
import time
from contextvars import ContextVar

import pytest

from gptmagic import Agent
from tests.support import calling, eventually


def agent_of(function):
    return Agent(f"Tools: {function.__name__}\n#!sys.call {function.__name__}", function)


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "gptmagic-worker"]


def test_four_runs_overlap_and_the_loop_goes_on_and_no_thread_stays():
    everyone, user = threading.Barrier(5, timeout=5), ContextVar("user")

    def meet():
        everyone.wait()
        return user.get()

    async def ask(name):
        user.set(name)
        return await agent_of(meet).start()

    async def main():
        answers = asyncio.gather(*map(ask, "abcd"))
        while everyone.n_waiting < 4 and not answers.done():
            await asyncio.sleep(0.01)
        everyone.wait()
        return await answers

    assert asyncio.run(main()) == [*"abcd"]
    eventually(lambda: not workers())


def test_one_runs_functions_share_a_thread_and_an_async_one_has_the_loops(scripted):
    mine, opened = sqlite3.connect(":memory:"), []

    def connect():
        opened.append(sqlite3.connect(":memory:"))

    def query():
        return opened[0].execute("select 6").fetchone()[0]

    async def query_mine():
        return mine.execute("select 7").fetchone()[0]

    async def main():
        run = Agent("Tools: connect, query, query_mine\nGo.", connect, query, query_mine).start()
        await run
        return [call.output for call in run.calls[2:]]

    scripted(*(calling((name, {})) for name in ("connect", "query", "queryMine")), "Done.")
    assert asyncio.run(main()) == ["6", "7"]


def test_a_time_limit_interrupts_the_function():
    began, interrupted = threading.Event(), threading.Event()

    def spin():
        try:
            began.set()
            for _ in range(500):
                time.sleep(0.01)
        except KeyboardInterrupt:
            interrupted.set()

    async def main():
        run = agent_of(spin).start()
        await asyncio.to_thread(began.wait, 5)
        await asyncio.wait_for(run, 0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert interrupted.is_set()


def test_a_notebook_keeps_functions_on_the_cells_thread(shell, cell):
    cell("import gptmagic, sqlite3\ndb = sqlite3.connect(':memory:')")
    cell("def f(): return db.execute('select 42').fetchone()[0]")
    cell("answer = await gptmagic.Agent('Tools: f\\n#!sys.call f').start()")
    assert shell.user_ns["answer"] == "42"
