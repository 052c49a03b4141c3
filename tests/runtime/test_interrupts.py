"""An interrupt at any moment comes out as `KeyboardInterrupt`, and stops the run."""

import gc
import signal
import threading

import pytest

from gptmagic import Agent
from gptmagic.runtime.threads import engine_loop
from gptmagic.sdk.current import current_session
from tests.runtime.interrupting import (
    STOPPED,
    TOO_LATE,
    at_moment,
    call_then_answer,
    outcomes,
    ways,
)
from tests.runtime.jobs import posix_only


@pytest.mark.parametrize("way", ["agent", "each", "compare", "text"])
def test_at_seeded_moments(scripted, way):
    scripted(call_then_answer)
    gc.disable()  # the collector would add moments that no seed decides
    try:
        counts = outcomes(ways()[way], trials=150, seed=1)
    finally:
        gc.enable()
    assert counts.keys() <= {STOPPED, TOO_LATE}
    assert counts[STOPPED] > 100


def test_the_engine_is_not_taken_for_dead_and_replaced():
    loop = engine_loop()
    for moment in range(at_moment(engine_loop, -1)):
        with pytest.raises(KeyboardInterrupt):
            at_moment(engine_loop, moment)
        assert engine_loop() is loop


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_in_a_finalizer_that_drops_it(scripted):
    class Litter:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def rows():
        Litter()
        yield "a"

    scripted({"delay": 300})
    with pytest.raises(KeyboardInterrupt):
        Agent("Go.").each(rows())
    assert not current_session().running


@posix_only
def test_a_run_in_the_background_goes_on(scripted):
    main, go_on = threading.get_ident(), threading.Event()

    def answer(request):
        if request["messages"][-1]["content"] == "interrupted":
            signal.pthread_kill(main, signal.SIGINT)
        return go_on.wait(20) and "Done."

    scripted(answer)
    agent = Agent("Go.")
    background = agent.start("spared")
    with pytest.raises(KeyboardInterrupt):
        agent("interrupted")
    go_on.set()
    assert background.text() == "Done."


@pytest.mark.parametrize(
    "call",
    [
        "agent('a')",
        "agent.each(['a']).answers",
        "agent.start('a').text()",
        "compare(agent, ['a'], score=lambda answer: True)",
    ],
)
def test_a_notebook_shows_one_line(scripted, start_kernel, call):
    model = scripted(call_then_answer)
    kernel = start_kernel()
    kernel.run(
        "import signal\nfrom gptmagic import Agent, compare\n"
        "def look_up(): signal.raise_signal(signal.SIGINT)\n"
        "agent = Agent('Tools: look_up\\n\\nGo.')"
    )
    assert kernel.run(call).error == "KeyboardInterrupt: The run was stopped."
    assert len(model.requests) == 1
