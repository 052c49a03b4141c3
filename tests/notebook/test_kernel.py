"""The live view, through the messages of a real ipykernel 6 and 7."""

import json
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.kernel import TIMEOUT, Kernel
from tests.notebook import programs
from tests.notebook.lab import KERNEL_6
from tests.notebook.page import Page
from tests.notebook.programs import ASK, CHAT, EXEC, FORM, PASSWORD, gated, last_message, running
from tests.runtime import interrupting
from tests.support import eventually, require

pytestmark = pytest.mark.xdist_group("widgets")
_INSTALLED = version("ipykernel")[0]
INTERRUPTED_SENDS = f"""
import contextlib, queue, runpy, threading
at_moment = runpy.run_path({interrupting.__file__!r})["at_moment"]
schedule, writers = get_ipython().kernel.iopub_thread.schedule, queue.SimpleQueue()
send = lambda: schedule(lambda: None)
for moment in range(at_moment(send, -1)):
    with contextlib.suppress(KeyboardInterrupt):
        at_moment(send, moment)
schedule(lambda: writers.put(threading.current_thread().name))
print(writers.get())
"""


@pytest.fixture(scope="module", params=sorted({"6", _INSTALLED}))
def kernel(request, tmp_path_factory):
    python = [sys.executable]
    if request.param != _INSTALLED:
        require(KERNEL_6.exists(), "ipykernel 6 is missing: run `make test`.")
        python = ["env", f"PYTHONPATH={KERNEL_6}", *python]
    with Kernel(tmp_path_factory.mktemp("kernel"), python) as kernel:
        assert kernel.run("import ipykernel; print(ipykernel.__version__)").text[0] == request.param
        yield kernel


@pytest.fixture
def begin(kernel, scripted, tmp_path):
    """`begin(reply, ...)` gives a blank page, and the model that its cells will use."""

    def start(*replies):
        model = scripted(*replies)
        env = {**model.env, "GPTMAGIC_CACHE_DIR": os.environ["GPTMAGIC_CACHE_DIR"]}
        setup = f"import os; os.environ.update({env!r}); os.chdir({str(tmp_path)!r}); answer = None"
        setup += "\nimport gptmagic.notebook.widget.surface as s; s.GREETING_SECONDS = 60"
        setup += "\n%config GPTMagic.questions = 'auto'"
        eventually(lambda: kernel.run(setup).reply["status"] == "ok")  # past any aborted cells
        kernel.messages.clear()
        return Page(kernel), model

    yield start
    kernel.manager.interrupt_kernel()  # a test that failed may have left a cell waiting


def test_output_streams_and_an_opened_row_stays_open(begin):
    page, _ = begin({"text": "One moment.", "reasoning": "Hmm.", **running(gated("go"))}, "Done.")
    cell = page.start(EXEC)
    page.answer("Allow")
    page.until(lambda: "go-42" in page.live and "One moment." in page.live)
    assert "Hmm." not in page.live
    assert "Tool offered" not in page.live
    page.open("main")
    page.open("Request 1")
    page.open("Reasoning")
    page.until(lambda: "Tool offered · exec" in page.live and "Hmm." in page.live)
    Path("go").touch()
    assert page.result(cell).error is None
    output, *rest = page.outputs.values()
    assert not any(other["text/plain"] for other in rest)
    assert "One moment." in output["text/plain"]
    assert output.keys() == {"text/html", "text/plain"}
    assert " open><summary><b>main" in output["text/html"]
    assert output["text/html"].count('class="gm-fold" open') == 3
    page.until(page.is_static)


def test_a_cached_cell_goes_straight_to_its_static_view(begin):
    page, _ = begin("The Nile.")

    def runs_without_a_live_view():
        cell = page.start("%%gptscript\nName a river.")
        page.result(cell)
        sent = (m for m in page.kernel.messages if m["parent_header"].get("msg_id") == cell)
        first = next(m for m in sent if m["msg_type"] == "display_data")
        return "The Nile." in first["content"]["data"]["text/plain"]

    eventually(runs_without_a_live_view)  # on a busy machine, even a cached run can be slow
    assert "The Nile." in page.saved


def test_later_cells_wait_in_order_for_allow_and_deny(begin):
    page, model = begin(running("touch first", "touch second"), "Done.")
    cells = [page.start(code) for code in (EXEC, "seen = [answer]", "print([*seen, 3])")]
    page.until(lambda: len(page.buttons("Allow")) == 2)
    assert not Path("first").exists()
    page.answer("Allow")
    page.click("Deny", reason="Not that one.")
    assert [page.result(cell) for cell in cells][-1].text == "['Done.', 3]\n"
    assert [path.name for path in Path().iterdir()] == ["first"]
    assert "Not that one." in last_message(model)


def test_always_allow_covers_the_rest_of_the_run(begin):
    page, _ = begin(running("touch a", "touch b"), running("touch c"), "Done.")
    cell = page.start(EXEC)
    page.click("Always allow")
    assert page.result(cell).error is None
    assert len(list(Path().iterdir())) == 3


def test_a_password_reaches_the_model_and_nothing_else(begin):
    page, model = begin(ASK, running(f"echo {PASSWORD}"), "Welcome.")
    cell = page.start(FORM.replace("\n", " --answer user=pilot\n", 1))
    page.click("Submit", field0="pilot", field1=PASSWORD, field2="1")
    assert 'value=\\"pilot\\"' in page.traffic
    page.answer("Allow")
    assert page.result(cell).error is None
    values = json.loads(model.requests[1]["messages"][-1]["content"])
    assert values == {"user": "pilot", "password": PASSWORD, "port": "Oslo"}
    assert PASSWORD not in page.traffic


def test_a_form_can_be_cancelled(begin):
    page, model = begin(ASK, "Never mind.")
    cell = page.start(FORM)
    page.click("Cancel")
    assert page.result(cell).error is None
    assert "cancelled" in last_message(model)


def test_a_chat_goes_on_in_its_box_until_it_finishes(begin):
    finish = {"calls": [("chatFinish", {"return": "Farewell."})]}
    page, _ = begin("Ahoy.", running("touch made"), "Made it.", finish)
    assert page.run(CHAT).error is None
    page.say("Make it")
    page.click("Allow")
    page.until(lambda: "pilot: Made it." in page.saved)
    assert page.value("answer, run.state") == "Made it. continue"
    page.say("Bye")
    page.until(lambda: "The chat has finished." in page.saved and page.is_static())
    assert page.value("answer") == "Farewell."
    assert page.saved.index("Ahoy.") < page.saved.index("You: Make it")


def test_a_box_turn_is_saved_in_the_name_of_its_cell(begin):
    """VS Code drops an update that answers any other request."""
    page, _ = begin("Ahoy.", "Second.")
    cell = page.start(CHAT)
    page.result(cell)
    page.say("Go on")
    page.until(lambda: "Second." in page.saved)
    updates = [m for m in page.kernel.messages if m["msg_type"] == "update_display_data"]
    assert {update["parent_header"]["msg_id"] for update in updates} == {cell}


def test_a_failed_or_stopped_turn_is_retried_with_its_history(begin):
    page, model = begin("Ahoy.", {"status": 400, "error": "Bad day"}, {"delay": 60}, "At last.")
    page.run(CHAT)
    page.say("Well?")
    page.until(lambda: "Bad day" in page.saved)
    page.answer("Retry")
    page.until(lambda: len(model.requests) == 3)
    page.click("Stop")
    page.click("Retry")
    page.until(lambda: "At last." in page.saved)
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["Ahoy.", "Well?"]


def test_gptchat_takes_over_the_message_box(begin):
    page, _ = begin("Ahoy.", "Second.", "Third.")
    page.run(CHAT)
    [first] = page.buttons("Send")
    page.run("%%gptchat\nMore")
    [second] = page.buttons("Send")
    assert second != first
    page.say("And more")
    page.until(lambda: "Third." in page.saved)
    assert page.saved.index("continues in another cell") < page.saved.index("Second.")


@pytest.mark.parametrize("how", ["Stop", "Interrupt"])
def test_stop_does_what_interrupt_does_even_inside_a_function(begin, how):
    page, _ = begin({"calls": [("nap", {})]})
    page.run("import time\ndef nap():\n    print('dozing')\n    time.sleep(600)")
    cell, later = page.start("%%gptscript\nTools: nap\n\nRest."), page.start("answer = 'ran'")
    page.until(lambda: "dozing" in page.live)
    page.click("Stop") if how == "Stop" else page.kernel.manager.interrupt_kernel()
    assert page.result(cell).error == "KeyboardInterrupt: The run was stopped."
    assert page.result(later).reply["status"] == "aborted"
    assert "stopped" in page.saved
    page.until(page.is_static)


def test_after_an_interrupt_in_a_send_only_the_kernels_thread_writes_to_iopub(begin):
    page, _ = begin("The Nile.")
    page.run("%%gptscript\nName a river.")
    assert page.run(INTERRUPTED_SENDS).text == "IOPub\n"


def test_a_function_may_run_a_magic_that_asks(begin):
    page, _ = begin({"calls": [("inner", {})]}, running("touch deep"), "Inner.", "Outer.")
    page.run(f"def inner():\n    get_ipython().run_cell({EXEC!r})\n    return answer")
    cell, later = page.start("%%gptscript\nTools: inner\n\nGo."), page.start("print(answer)")
    page.click("Allow")
    assert page.result(cell).error is None
    assert page.result(later).text == "Inner.\n"
    assert Path("deep").exists()
    page.until(page.is_static)


def test_a_function_that_turns_the_loop_lets_no_cell_overtake(begin):
    page, _ = begin({"calls": [("spin", {})]}, running("true"), "Done.")
    page.run("%config GPTMagic.nest_asyncio = True")
    page.run("import asyncio\ndef spin():\n    return asyncio.run(asyncio.sleep(0.3, 'spun'))")
    cell = page.start(EXEC.replace("sys.exec", "sys.exec, spin"))
    later = page.start("print(answer)")
    page.click("Allow")
    assert page.result(cell).error is None
    assert page.result(later).text == "Done.\n"
    assert "→ spun" in page.saved


def test_what_a_function_displays_is_in_its_row(begin):
    page, _ = begin({"calls": [("draw", {})]}, "Done.")
    bundles = [{"image/png": "AAAA"}, {"text/html": "<b onclick='x()'>bold</b>"}]
    page.run(f"def draw():\n    display(*{bundles!r}, raw=True)")
    page.run("%%gptscript\nTools: draw\n\nGo.")
    output, *_ = page.outputs.values()
    assert '<img src="data:image/png;base64,AAAA"' in output["text/html"]
    assert "<b>bold</b>" in output["text/html"]


def test_a_question_is_not_hidden_by_capture(begin):
    page, _ = begin(running("true"), "Done.")
    cell = page.start(f"%%capture captured\n{EXEC}")
    page.click("Allow")
    assert page.result(cell).error is None
    assert page.saved == ""
    assert "Done." in page.value("captured.outputs[0].data['text/plain']")


def test_quiet_shows_only_questions_and_the_answer(begin):
    page, _ = begin(running("true"), "Done.")
    cell = page.start(EXEC.replace("\n", " --quiet\n", 1))
    page.until(lambda: page.buttons("Allow"))
    assert "main" not in page.live
    page.click("Allow")
    page.result(cell)
    assert page.saved == "Done."


@pytest.mark.parametrize(
    "cause",
    [
        "%config GPTMagic.questions = 'input'",
        "import ipykernel._version as v; v.version_info = (9,)",
        "import gptmagic.notebook.widget.surface as s; s.GREETING_SECONDS = 0.1",
    ],
    ids=["config", "unknown kernel", "no greeting"],
)
def test_questions_fall_back_to_input(begin, cause):
    page, _ = begin(running("touch typed"), "Done.")
    page.greets = "GREETING" not in cause
    page.run(cause)
    cell = page.start(EXEC)
    assert "Allow?" in page.kernel.client.get_stdin_msg(timeout=TIMEOUT)["content"]["prompt"]
    page.kernel.client.input("y")
    result = page.result(cell)
    page.run("ipykernel._version.version_info = ipykernel.version_info")
    assert "touch typed" in result.text
    assert Path("typed").exists()
    assert "<button" not in page.traffic


def test_a_batch_shows_progress_and_questions_and_then_goes(begin):
    page, _ = begin(lambda r: "Done." if r["messages"][-1]["role"] == "tool" else running("true"))
    page.run("rows = ['a', 'b']")
    cell = page.start(EXEC.replace("\n", " --each rows\n", 1))
    page.answer("Allow")
    page.until(lambda: "1 of 2 rows" in page.live)
    page.click("Allow")
    assert page.result(cell).error is None
    page.until(page.is_static)
    assert page.value("answer") == "['Done.', 'Done.']"


def test_a_batchs_live_table_has_failed_rows_first_and_opens_to_a_trace(begin):
    replies = {"bad": {"status": 400, "error": "Spoilt"}, "slow": running("true")}
    page, _ = begin(lambda request: replies.get(request["messages"][-1]["content"], "Fine."))
    page.run("rows = ['slow', *map(str, range(20)), 'bad']")
    cell = page.start(EXEC.replace("\n", " --each rows --run batch\n", 1))
    page.until(lambda: "21 of 22 rows" in page.live and "Spoilt" in page.live)
    page.open("0")
    page.until(lambda: "? waiting" in page.live)
    page.click("Stop")
    assert page.result(cell).error
    assert "row 21: " in page.saved
    assert page.value("batch.rows[1].answer") == "Fine."


@pytest.mark.parametrize(
    "calls",
    [
        "answer = [agent('a'), agent('b')]",
        "import asyncio; answer = await asyncio.gather(agent.start('a'), agent.start('b'))",
    ],
)
def test_the_agents_of_a_cell_ask_in_one_widget(begin, calls):
    page, _ = begin(lambda r: "Done." if r["messages"][-1]["role"] == "tool" else running("true"))
    page.run("%%gptscript --as agent\nTools: sys.exec\nGo.")
    cell = page.start(calls)
    page.answer("Allow")
    assert len({widget for widget, _ in page.pieces}) == 1
    page.click("Allow")
    assert page.result(cell).error is None
    assert "✓ agent('a') → Done.\n✓ agent('b') → Done." in page.saved
    assert page.value("answer") == "['Done.', 'Done.']"


def test_a_run_that_outlives_its_cell_still_asks_and_is_then_saved(begin):
    page, _ = begin(running("true"), "Done.")
    page.run("%%gptscript --as agent\nTools: sys.exec\nGo.")
    page.run("run = agent.start()")
    cell = page.start("answer = run.answer")
    page.click("Allow")
    assert page.result(cell).error is None
    page.until(lambda: "Done." in page.saved and page.is_static())


@pytest.mark.parametrize("call", ["agent()", "ThreadPoolExecutor().submit(agent).result()"])
def test_an_agent_within_a_function_asks_in_its_parents_view(begin, call):
    page, _ = begin({"calls": [("ask", {})]}, running("true"), "Inner.", "Outer.")
    page.run("%%gptscript --as agent\nTools: sys.exec\nGo.")
    page.run(f"from concurrent.futures import ThreadPoolExecutor\ndef ask(): return {call}")
    cell = page.start("%%gptscript\nTools: ask\nBegin.")
    page.click("Allow")
    assert page.result(cell).error is None
    assert "      ✓ sys.exec" in page.saved


def test_a_batch_says_what_a_reloaded_or_reopened_page_lacks(begin):
    page, _ = begin(running("true"), "Done.")
    page.run("rows = ['a']")
    cell = page.start(EXEC.replace("\n", " --each rows\n", 1))
    page.until(lambda: "-gone {" in str(page.outputs))
    page.redraw()
    page.click("Allow")
    page.result(cell)
    page.miss_saved()
    page.until(lambda: "Not saved in the notebook" in page.live)
    assert "Done." in page.live
    assert "-gone {" not in str(page.outputs)


def test_each_cell_of_a_chat_saves_each_message_once(begin):
    page, _ = begin(lambda request: f"Reply {len(request['messages'])}.")
    page.run(CHAT)
    for number in range(4):
        page.run(f"%%gptchat\nMessage {number}.")
    shown = [data["text/html"] for data in page.outputs.values() if "text/html" in data][-1]
    assert [f"Message {number}." in shown for number in range(4)] == [False, False, False, True]
    assert "7 messages of earlier turns" in shown


def test_a_message_never_takes_the_place_of_a_failed_openings_parameters(begin):
    page, model = begin({"status": 400, "error": "Bad"}, "Ahoy.", "Fine.")
    page.run("client = 'Harbour Ltd'")
    assert page.result(page.start("%%gptscript\nParam: client: who\nChat: true\nServe.")).error
    page.say("hi")
    page.until(lambda: "Fine." in page.saved)
    said = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ['{"client":"Harbour Ltd"}', "hi"]


def test_messages_typed_ahead_wait_after_a_failed_turn(begin):
    page, model = begin("Ahoy.", running("true"), {"status": 400, "error": "Bad"}, "One.", "Two.")
    page.run(CHAT)
    page.say("first")
    page.until(lambda: page.buttons("Allow"))  # or the kernel may hold the next until the turn ends
    page.say("second")
    page.answer("Allow")
    page.until(lambda: "secondnot sent" in page.live)
    page.click("Retry")
    page.until(lambda: "Two." in page.saved)
    assert "[built-in, reused]" in page.saved
    said = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ["first", "second"]


def test_input_in_a_function_gets_a_card_in_a_box_turn(begin):
    page, model = begin("Ahoy.", {"calls": [("ask", {})]}, "Thanks.")
    page.run("def ask():\n    return input('Which port? ').upper()")
    page.run(CHAT.replace("sys.exec", "ask"))
    page.say("Go")
    page.until(lambda: "Which port?" in page.live)
    page.click("Submit", field0="Oslo")
    page.until(lambda: "Thanks." in page.saved)
    assert last_message(model) == "OSLO"


def test_a_long_reply_is_not_sent_again_and_again(begin):
    page, _ = begin(programs.long_reply())
    page.run("%%gptscript\nTalk.")
    assert all(f"w{n}" in page.saved for n in (1, 10_000, 20_000))
    assert len(page.traffic) < 2_000_000
