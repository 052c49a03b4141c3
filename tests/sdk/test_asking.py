"""The SDK and the command ask what a cell asks, and never wait for an answer that cannot come."""

import os
import selectors
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import gptmagic
from gptmagic import GPTScriptError, RunEventType, ToolDef
from tests.support import calling, eventually

WRITER = "Tools: sys.write\n\nWrite."
WRITE = calling(("write", {"filename": "made.txt", "content": "x"}))
ADVICE = r"needs approval.*--yes.*confirm=False"
IN_A_SCRIPT = f"import gptmagic; print(gptmagic.GPTScript().evaluate({WRITER!r}).text())"
SERVER = f"""
import socket, gptmagic
with socket.create_server(("127.0.0.1", 0)) as server:
    print("port", server.getsockname()[1], "is open", flush=True)
    connection, _ = server.accept()
    gptmagic.GPTScript().evaluate({WRITER!r}).text()
"""


def was_written():
    return Path("made.txt").exists()


@pytest.fixture(autouse=True)
def model(scripted):
    Path("main.gpt").write_text(WRITER)
    return scripted(lambda request: "Done." if request["messages"][-1]["role"] == "tool" else WRITE)


class Terminal:
    """Python, run with a pseudo-terminal as its three streams."""

    def __init__(self, stack, arguments):
        self._screen, device = os.openpty()
        stack.callback(os.close, self._screen)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], device)
        process = subprocess.Popen([sys.executable, *arguments], start_new_session=True, **streams)
        self.process = stack.enter_context(process)
        stack.callback(process.kill)
        os.close(device)
        self.shown = ""

    def wait_for(self, text):
        def is_shown():
            # OSError means that the process has closed its end.
            with suppress(OSError), selectors.DefaultSelector() as selector:
                selector.register(self._screen, selectors.EVENT_READ)
                if selector.select(0):
                    self.shown += os.read(self._screen, 65536).decode(errors="replace")
            return text in self.shown

        eventually(is_shown, 60)

    def type(self, line):
        os.write(self._screen, f"{line}\n".encode())


@pytest.fixture
def terminal():
    if not hasattr(os, "openpty"):
        pytest.skip("This platform has no pseudo-terminals.")
    with ExitStack() as stack:
        yield lambda *arguments: Terminal(stack, arguments)


@pytest.mark.parametrize("accept", [True, False])
@pytest.mark.parametrize("type", ["callConfirm", "event"])
def test_a_handler_is_asked(client, type, accept):
    run = client.evaluate(WRITER)
    run.on(type, lambda e: e.type == "callConfirm" and client.confirm(e.id, accept))
    assert (run.text(), was_written()) == ("Done.", accept)


def test_a_loop_over_the_events_is_asked(client):
    for event in (run := client.evaluate(WRITER)):
        if event.type == "callConfirm":
            client.confirm(event.id)
    assert (run.text(), was_written()) == ("Done.", True)


def test_always_covers_the_open_questions_before_a_loop_can_let_them_pass(client, scripted):
    scripted({"calls": WRITE["calls"] * 3}, "Done.")
    events = iter(run := client.evaluate(WRITER))
    first = next(event for event in events if event.type == "callConfirm")
    eventually(lambda: sum(call.state == "waiting" for call in run.calls) == 3)
    client.confirm(first.id, always=True)
    list(events)
    assert run.text() == "Done."


WAYS_NOT_TO_ANSWER = {
    "wait": lambda run: run.wait(),
    "poll": lambda run: eventually(lambda: run.wait(0.01)),
    "never wait": lambda run: eventually(lambda: run.done),
    "loop": list,
    "event handler": lambda run: (run.on("event", lambda _: None), run.wait()),
    "other handler": lambda run: (run.on("prompt", lambda _: None), run.wait()),
}


@pytest.mark.parametrize("way", WAYS_NOT_TO_ANSWER)
def test_a_question_that_nobody_answers_fails_the_run(client, way):
    run = client.evaluate(WRITER)
    WAYS_NOT_TO_ANSWER[way](run)
    assert run.done
    with pytest.raises(GPTScriptError, match=ADVICE):
        run.text()
    assert not was_written()


def test_the_handler_of_a_nested_run_is_not_waited_for_once_that_run_has_ended(client, scripted):
    def inner():
        run = client.evaluate("#!sys.echo\nhello")
        run.on(RunEventType.CALL_CONFIRM, lambda event: client.confirm(event.id))
        return run.text()

    scripted(calling(("inner", {})), WRITE)
    run = client.evaluate([ToolDef(tools=["inner", "sys.write"], instructions="Go."), inner])
    with pytest.raises(GPTScriptError, match=ADVICE):
        run.text()


def test_a_function_that_wants_approval_is_not_called_unasked(client, scripted):
    @gptmagic.tool(confirm=True)
    def make():
        Path("made.txt").touch()

    scripted(calling(("make", {})))
    with pytest.raises(GPTScriptError, match=ADVICE):
        client.evaluate([ToolDef(tools=["make"], instructions="Go."), make]).text()
    assert not was_written()


def test_the_advice_works(client, command):
    assert client.evaluate(WRITER, confirm=False).text() == "Done."
    Path("made.txt").unlink()
    assert command(["--yes", "main.gpt"])[0] == 0
    assert was_written()


@pytest.mark.parametrize("confirm", [True, "risky"])
def test_a_run_that_was_given_confirm_waits_for_a_late_answer(client, confirm):
    run = client.evaluate(WRITER, confirm=confirm)
    run.on("event", lambda _: None)
    question = next(event for event in run if event.type == "callConfirm")
    assert not run.wait(1.2)  # which outlasts the time to add a handler
    client.confirm(question.id)
    assert (run.text(), was_written()) == ("Done.", True)


def test_such_a_run_fails_if_it_is_waited_for_and_nothing_reads_its_events(client):
    with pytest.raises(GPTScriptError, match=ADVICE):
        client.evaluate(WRITER, confirm=True).text()


def test_a_pipe_approves_nothing_unless_the_command_has_confirm(command):
    status, _, errors = command(["main.gpt"], stdin="y\n")
    assert (status, "Add --yes" in errors, was_written()) == (1, True, False)
    assert command(["--confirm", "main.gpt"], stdin="y\n")[0] == 0
    assert was_written()


def test_a_piped_chat_keeps_its_messages_when_a_call_is_refused(command, model):
    Path("main.gpt").write_text(f"Chat: true\n{WRITER}")
    status, _, errors = command(["main.gpt", "First."], stdin="yes\n")
    said = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ["First.", "yes"]
    assert (status, "Add --yes" in errors, was_written()) == (1, True, False)


@pytest.mark.parametrize("typed", ["y", "n"])
@pytest.mark.parametrize(
    "arguments", [["-c", IN_A_SCRIPT], ["-m", "gptmagic", "main.gpt"]], ids=["sdk", "command"]
)
def test_a_terminal_is_asked(terminal, arguments, typed):
    screen = terminal(*arguments)
    screen.wait_for("[y]es")
    assert not was_written()
    screen.type(typed)
    screen.wait_for("Done.")
    assert (screen.process.wait(), was_written()) == (0, typed == "y")


def test_a_terminal_shows_the_form_of_a_command(terminal):
    Path("main.gpt").write_text(
        """#!/bin/sh\ngptscript sys.prompt '{"message": "Where to?", "fields": "harbour"}'"""
    )
    screen = terminal("-c", "import gptmagic; print(gptmagic.GPTScript().run('main.gpt').text())")
    screen.wait_for("Where to?")
    screen.type("Bergen")
    screen.wait_for('"Bergen"')


def test_a_server_does_not_prompt_on_its_terminal(terminal):
    screen = terminal("-c", SERVER)
    screen.wait_for("is open")
    with socket.create_connection(("127.0.0.1", int(screen.shown.split()[1]))):
        screen.wait_for("confirm=False")
    assert "[y]es" not in screen.shown
    assert not was_written()


def test_a_server_on_standard_input_keeps_its_requests():
    code = f"try: exec({IN_A_SCRIPT!r})\nfinally: print('left:', input())"
    done = subprocess.run([sys.executable, "-c", code], input="y\n", capture_output=True, text=True)
    assert (done.stdout, "confirm=False" in done.stderr) == ("left: y\n", True)
    assert not was_written()


def test_a_kernel_asks_in_the_cell_that_waits_and_not_while_it_is_idle(start_kernel):
    kernel = start_kernel()
    start = f"import gptmagic; g = gptmagic.GPTScript(); run = g.evaluate({WRITER!r})"
    kernel.run(start, attended=True)
    is_open = "print(any(event.type == 'callConfirm' for event in run.events()))"
    eventually(lambda: "True" in kernel.run(is_open, attended=True).text)
    waiting = kernel.send("print(run.text())", attended=True)
    assert kernel.client.get_stdin_msg(timeout=60)["parent_header"]["msg_id"] == waiting
    kernel.client.input("y")
    assert ("Done." in kernel.result(waiting).text, was_written()) == (True, True)
