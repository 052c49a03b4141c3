"""Forks and pauses, by buttons alone."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.evals.test_compare import ROWS, SORT, sorter
from tests.support import calling, tool_results

pytestmark = pytest.mark.xdist_group("browser")

TOOLS = '''
done = []
def open_case(title: str) -> str:
    """Open a support case."""
    done.append(title)
    return f"case {len(done)}"
def refund(amount: int) -> str:
    """Pay money back."""
    done.append(amount)
    return "refunded"
'''
PROMPT = "Tools: open_case, refund\n\nHelp the customer."
OPEN, REFUND = calling(("open_case", {"title": "Leak"})), calling(("refund", {"amount": 5}))


def edit(notebook, name, trace=0):
    row = notebook.page.locator("[data-run]").nth(trace).locator("summary", has_text=name).last
    row.get_by_role("button", name="Edit and rerun").click()


def field(notebook, label):
    return notebook.page.get_by_role("textbox", name=label)


def press(notebook, label):
    notebook.click(label)
    expect(notebook.page.locator(".gm-card button:focus")).to_have_count(0)


def test_a_run_is_forked_at_its_second_effect_and_neither_happens_again(notebook, run_all):
    cells = [TOOLS, f"%%gptscript --out answer\n{PROMPT}"]
    model = run_all(cells, OPEN, REFUND, "All is paid back.", "Nothing is paid back.")
    edit(notebook, "amount=5")
    field(notebook, "Arguments").fill("{oops")
    press(notebook, "Rerun")
    notebook.shows(1, "That is not JSON")
    field(notebook, "Arguments").fill('{"amount": 5}')
    field(notebook, "Result").fill("the bank <b>refused</b>")
    press(notebook, "Rerun")
    line = "fork1 = run1.fork(run1.steps[3], output='the bank <b>refused</b>')"
    notebook.saves(1, line)
    notebook.saves(1, "No cell defines run1. To run this line in a new kernel, add --run run1")
    assert tool_results(model) == ["case 1", "the bank <b>refused</b>"]
    expect(notebook.output(1).locator(".gm-ins")).to_have_text(["Nothing"])
    expect(notebook.output(1).locator(".gm-fork .gm-trace .gm-reused")).to_have_count(3)

    edit(notebook, "Request 3", trace=1)
    field(notebook, "Reply").fill("I wrote this.")
    press(notebook, "Rerun")
    notebook.saves(1, "fork2 = fork1.fork(fork1.steps[4], output='I wrote this.')")
    checks = "assert (done, answer) == (['Leak', 5], 'All is paid back.')"
    assert notebook.execute(f"{line}\n{checks}; assert fork1.text().startswith('Nothing')") == "ok"
    outputs = json.loads(notebook.save())["cells"][1]["outputs"]
    saved = "".join(outputs[0]["data"]["text/html"])
    assert "2 steps that the user edited" in saved
    assert "<button" not in saved


def test_a_breakpoint_is_edited_and_continued_under_run_all(notebook, run_all):
    cells = [TOOLS, f"%%gptscript --break open_case\n{PROMPT}", "print(done)"]
    title = 'A "leak"\nin the roof'
    run_all(cells, calling(("open_case", {"title": title})), REFUND, "Done.")
    expect(notebook.page.locator(".gm-card pre").last).to_have_text(title)
    press(notebook, "Edit")
    expect(field(notebook, "title")).to_have_value(title)
    field(notebook, "title").fill("Two\nlines")
    press(notebook, "Continue")
    notebook.shows(2, r"['Two\nlines', 5]")
    expect(notebook.output(1).locator(".gm-edited")).to_have_count(1)


def test_a_whole_run_is_played_by_hand(notebook, run_all):
    model = run_all([TOOLS, f"%%gptscript --step --out answer\n{PROMPT}", "print(answer, done)"])
    notebook.shows(1, "Help the customer.")
    press(notebook, "Answer myself")
    notebook.click("Call openCase")
    expect(field(notebook, "Calls")).to_have_value('openCase({"title": ""})')
    press(notebook, "Step")
    notebook.shows(1, "Run this call")
    press(notebook, "Answer myself")
    field(notebook, "Result").fill("case 99")
    press(notebook, "Step")
    expect(notebook.page.locator(".gm-card")).to_contain_text(
        re.compile("Send this.*case 99", re.S)
    )
    press(notebook, "Answer myself")
    field(notebook, "Reply").fill("Opened.")
    press(notebook, "Step")
    notebook.shows(2, "Opened. []")
    assert not model.requests


def test_a_confirm_card_edits_its_arguments_and_a_row_is_forked(notebook, run_all):
    cells = [f"{TOOLS}rows = ['a']", f"%%gptscript --confirm --each rows\n{PROMPT}"]
    model = run_all(cells, REFUND, "Done.", "Other.")
    press(notebook, "Edit")
    field(notebook, "Arguments").fill('{"amount": 1}')
    press(notebook, "Allow")
    notebook.output(1).locator(".jp-RenderedHTML summary").first.click()
    edit(notebook, "amount=1")
    field(notebook, "Result").fill("no")
    press(notebook, "Rerun")
    notebook.saves(1, "Other")
    assert tool_results(model) == ["no"]
    assert notebook.execute("assert done == [1]") == "ok"
    notebook.output(1).locator(".gm-fork").get_by_role("button", name="Edit and rerun").last.click()
    expect(notebook.page.locator(".gm-card")).to_contain_text("Row 0")


def test_a_cell_of_a_reports_grid_opens_its_trace_which_can_be_forked(notebook, run_all):
    setup = f"from gptmagic import Agent, compare\ntriage, rows = Agent({SORT!r}), {ROWS}"
    model = run_all([setup, "compare(triage, rows, 'team', models=['good', 'poor'])"], sorter)
    notebook.saves(1, "good is better than poor on these 12 rows.")
    expect(notebook.output(1).locator(".gm-report")).to_have_count(1)
    cell = notebook.output(1).locator(".gm-cell", has_text="✗ billing").first
    cell.locator("> summary").click()
    expect(cell.get_by_text("runs[13]")).to_be_visible()
    cell.get_by_role("button", name="Edit and rerun").click()
    notebook.page.get_by_role("textbox", name="Model").fill("good")
    notebook.click("Rerun")
    expect(notebook.output(1).locator(".gm-fork")).to_contain_text("TECH")
    assert len(model.requests) == 24  # the cache has that model's answer


LONG_ROWS = f"""
from gptmagic import Agent, compare, improve, load_run
triage = Agent({SORT!r} + " Take care." * 3000)
tickets = {ROWS}
rows = tickets[:6]
"""
NOT_SAVED = "This trace is not saved"


def test_a_row_whose_trace_is_not_saved_opens_and_its_fork_names_the_row(notebook, run_all):
    cells = [
        LONG_ROWS,
        "report = compare(triage, rows, 'team', models=['good', 'poor'])",
        "triage.using(model='broken').each(rows).wait();",
        "improve(triage, tickets, 'team');",
        "report.save('report.jsonl'); load_run('report.jsonl')",
        "for row in rows:\n    triage(row['text'])",
    ]
    run_all(cells, lambda request: "billing" if request["messages"][2:] else sorter(request))
    notebook.select(5)
    notebook.saves(5, "ticket 5")

    def saved():
        return [cell["outputs"] for cell in json.loads(notebook.save())["cells"]]

    before = saved()
    for index in (5, 4, 3, 2, 1):
        assert NOT_SAVED in json.dumps(before[index])
        notebook.select(index)
        row = notebook.output(index).locator("details", has_text=NOT_SAVED).last
        row.locator("> summary").click()
        expect(row.get_by_text("Request 1")).to_be_visible()
        expect(row.get_by_text(NOT_SAVED)).to_be_hidden()
    assert saved() == before

    row.get_by_role("button", name="Edit and rerun").click()
    expect(notebook.page.locator(".gm-card")).to_contain_text("Row 4 of poor")
    field(notebook, "Reply").fill("tech")
    press(notebook, "Rerun")
    notebook.saves(1, " = report.runs[10].fork(report.runs[10].steps[0], output='tech')")
    expect(notebook.output(1)).not_to_contain_text("No cell defines")


CHART = """
from PIL import Image
def draw(code: str, title: str):
    "Draw a chart."
    drawn.append(code)
    return Image.effect_noise((60, 60), 50)
drawn = []
"""


def test_the_editor_shows_code_as_code_and_a_chart_as_a_picture(notebook, run_all):
    code = 'x = "a"\nplot(x)'
    cells = [CHART, "%%gptscript --run run\nTools: draw\n\nDraw."]
    model = run_all(cells, calling(("draw", {"code": code, "title": "Tide"})), *["Seen."] * 3)
    edit(notebook, "title=")
    expect(notebook.page.locator(".gm-card img")).to_be_visible()
    label = field(notebook, "Result").input_value().splitlines()[-1]
    assert re.fullmatch(r"\[image 1, \d+ kB\]", label)
    field(notebook, "Result").fill(f"A chart.\n{label}")
    press(notebook, "Rerun")
    notebook.saves(1, "output='A chart.\\n' + run.steps[1].output[")
    assert "base64," in json.dumps(model.requests[-1])
    line = notebook.output(1).locator(".gm-fork > pre").inner_text()
    name = line.partition(" ")[0]
    same = f"first = {name}\n{line}\nassert {name}.steps[1].output == first.steps[1].output"
    assert notebook.execute(same.replace(".fork(", ".fork(quiet=True, step=")) == "ok"

    edit(notebook, "title=")
    expect(field(notebook, "code")).to_have_value(code)
    field(notebook, "code").fill('x = "b"\nplot(x)')
    press(notebook, "Rerun")
    expect(notebook.output(1).locator(".gm-fork")).to_have_count(2)
    assert notebook.execute(f"assert drawn == {[code, code.replace('a', 'b')]}") == "ok"


NOTES = """
notes = {}
def write(text: str) -> str:
    "Write the note."
    notes["text"] = text
    return "written"
def publish() -> str:
    "Publish the note."
    return "published"
@__import__("gptmagic").tool(read_only=True)
def read() -> str:
    "Read the note."
    return notes["text"]
"""


def test_a_write_is_corrected_and_the_read_after_it_shows_the_new_text(notebook, run_all):
    def reply(request):
        done = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        calls = [("write", {"text": "Teh tide"}), ("publish", {}), ("read", {})]
        return calling(calls[len(done)]) if len(done) < 3 else f"It says: {done[-1]}"

    run_all([NOTES, "%%gptscript\nTools: write, publish, read\n\nTake a note."], reply)
    edit(notebook, "text=")
    card = notebook.page.locator(".gm-card")
    expect(card).to_contain_text(re.compile(r"does not undo .*write\(.*publish\(\{\}\)\."))
    field(notebook, "Arguments").fill('{"text": "The tide"}')
    press(notebook, "Rerun")
    expect(card).to_contain_text("Run this call again? publish")
    press(notebook, "Reuse")
    notebook.saves(1, "It says: The tide")
    expect(notebook.output(1).locator(".gm-fork .gm-trace .gm-reused")).to_have_count(2)


def test_a_failed_row_is_retried_by_its_button(notebook, run_all):
    failures = [{"status": 400, "error": "The server is down."}]

    def reply(request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return calling(("openCase", {"title": last["content"]}))
        is_second = request["messages"][1]["content"] == "Rust"
        return failures.pop() if is_second and failures else "Opened."

    cells = [f"{TOOLS}rows = ['Leak', 'Rust']", f"%%gptscript --each rows --run batch\n{PROMPT}"]
    run_all(cells, reply)
    notebook.saves(1, "retry() runs only the failed rows")
    notebook.click("Retry 1 failed row")
    notebook.saves(1, "retry1 = batch.retry()")
    expect(notebook.page.get_by_role("button", name="Retry")).to_have_count(0)
    checks = "assert (retry1.answers, sorted(done)) == (['Opened.'] * 2, ['Leak', 'Rust'])"
    assert notebook.execute(checks) == "ok"


SHOP = """
from gptmagic import Agent

def refund(amount: int) -> str:
    "Pay money back."
    with open("paid.txt", "a") as file:
        print(amount, file=file)
    return "refunded"

clerk = Agent("Tools: refund\\n\\nHelp the customer.", refund)
mended = Agent("Tools: refund\\n\\nHelp the customer. Pay back a tenth.", refund)
"""


def test_a_wrong_run_is_kept_as_a_test_that_only_the_mended_prompt_passes(notebook, run_all):
    def reply(request):
        system, *_, last = request["messages"]
        amount = 20 if "a tenth" in system["content"] else 200
        return "Paid." if last["role"] == "tool" else calling(("refund", {"amount": amount}))

    run_all([SHOP, "clerk('My order of 200 came late.')"], reply)
    notebook.output(1).locator(".jp-RenderedHTML summary").first.wait_for()
    expect(notebook.button("Keep as a test")).to_have_count(0)
    edit(notebook, "amount=200")
    field(notebook, "Arguments").fill('{"amount": 20}')
    press(notebook, "Rerun")
    expect(field(notebook, "File of test cases")).to_have_value("cases.jsonl")
    field(notebook, "File of test cases").fill("paid.txt")
    notebook.click("Keep as a test")
    notebook.shows(1, "paid.txt holds something else")
    field(notebook, "File of test cases").fill("refunds.jsonl")
    notebook.click("Keep as a test")
    notebook.shows(
        1, "refunds.jsonl, line 1. The case has 1 turn, and expects the call refund(amount=20)."
    )

    shown = notebook.page.locator(".gm-keep pre").inner_text().strip().replace("\n", "; ")
    tests = (f"def test_{name}(): {shown.replace('clerk', name)}" for name in ("clerk", "mended"))
    Path("test_shop.py").write_text("\n".join([SHOP, *tests]))
    command = [sys.executable, "-m", "pytest", "-rA", "test_shop.py"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    said = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    assert "FAILED test_shop.py::test_clerk" in said
    assert "called refund(amount=200), but the case has refund(amount=20)" in said
    assert "PASSED test_shop.py::test_mended" in said
    assert Path("paid.txt").read_text().split() == ["200", "20"]  # the run, and its fork


def test_a_row_that_differs_from_its_case_is_not_offered_a_retry(notebook, run_all):
    case = "clerk.start('It came late.').save_case('cases.jsonl')"
    replies = [calling(("refund", {"amount": 20})), "Paid.", calling(("refund", {"amount": 200}))]
    run_all([SHOP, case, "import gptmagic\ngptmagic.compare(mended, 'cases.jsonl')"], *replies)
    notebook.saves(2, "but the case has refund(amount=20)")
    notebook.output(2).locator("template.gm-offer").wait_for(state="attached")
    expect(notebook.page.get_by_role("button", name="Retry")).to_have_count(0)
