"""A notebook as a page, under a real Voilà."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gptmagic.models.local.weights import locate
from tests.notebook import voila
from tests.support import calling, eventually, require

pytestmark = pytest.mark.xdist_group("browser")

SECRET = "Never mention the kraken"
FUNCTIONS = '''
from pathlib import Path
from gptmagic import Agent, tool

@tool(confirm=True)
def book(berth: str) -> str:
    """Book a berth."""
    Path("bookings.txt").open("a").write(berth + "\\n")
    return f"{berth} is booked"
'''
CALLBACK = f"""
import ipywidgets
ask, out = ipywidgets.Button(description="Ask"), ipywidgets.Output()
clerk = Agent("Tools: book\\n\\n{SECRET}.", book)
ask.on_click(out.capture(clear_output=True)(lambda _: clerk("book from the button")))
bad = ipywidgets.Button(description="Fail")
bad.on_click(out.capture(clear_output=True)(lambda _: clerk("fail from the button")))
display(ask, bad, out)
"""
CELLS = [
    FUNCTIONS,
    f"%%gptscript --define\nName: spare\n\n{SECRET}.",
    f"%%gptscript --out motto --run first --input 'a motto'\n{SECRET}.",
    "print('Later:', motto)\ndisplay(first, Agent('Be brief.').each(['one', 'two']).answers)",
    f"%%gptscript --input 'book at the start'\nTools: book\n\n{SECRET}.",
    f"%%gptscript --answer wish=tea\nTools: book\nParam: wish: what you want\n\n{SECRET}.",
    "%%gptscript --chat-state chat.json --save-chat-state-file chat.json --input 'Welcome me'\n"
    f"Chat: true\n\n{SECRET}.",
    CALLBACK,
    f"%%capture\n%%gptscript --input 'book unseen'\nTools: book\n\n{SECRET}.",
    f"%%capture kept\nAgent('{SECRET}.')('a captured call')",
    "kept.show()\nAgent('Be brief.').each(['fine', 'fail in a row']).review('fixes.csv')\n"
    "rows = [{'q': 'fine', 'key': 'x'}, {'q': 'fail', 'key': 'x'}]",
    "%%gptscript --each rows --expect key\nParam: q: a question\n\nAnswer ${q}.",
]


def answer(request):
    last = request["messages"][-1]
    said = str(last["content"])
    if last["role"] == "tool" and "take a note" not in str(request["messages"]):
        return f"Done: {said}."
    if last["role"] == "tool":
        return {"status": 400, "error": "The note is too long."}
    if "take a note" in said:
        return calling(("note", {}))
    if "Make a plan" in said:
        return "Count.\n```js\nconst result = 1;\n```"
    if "book" in said:
        return calling(("book", {"berth": said.strip('"}').split()[-1]}))
    if "fail" in said:
        return {"status": 400, "error": f"Bad prompt: {SECRET}, and {said}"}
    if "slowly" in said:
        return {"text": "Once upon a time " * 500, "pace": 0.05}
    return "Hello." if "Welcome" in said else f"Reply {len(request['messages']) // 2} to {said}."


@pytest.fixture(scope="module")
def site(context, tmp_path_factory):
    with voila.serve(tmp_path_factory.mktemp("voila")) as site:
        yield site


@pytest.fixture
def visit(site, context, scripted):
    """`visit(cells)` opens these cells as a page, in a kernel of its own."""
    env = {**scripted(answer).env, "GPTMAGIC_CACHE_DIR": os.environ["GPTMAGIC_CACHE_DIR"]}
    pages = []

    def open_page(cells):
        setup = f"import os; os.environ.update({env!r})\n%load_ext gptmagic\n"
        site.publish(name := f"page{len(pages)}", [setup + cells[0], *cells[1:]])
        pages.append(context.new_page())
        visitor = voila.Visitor(site, pages[-1], name)
        visitor.page.wait_for_selector("#jupyter-config-data", state="attached")
        return visitor

    yield open_page
    for page in pages:
        page.close(run_before_unload=True)


def test_two_visitors_chat_fill_in_a_form_and_allow_calls_and_never_get_the_program(site, visit):
    one, other = visit(CELLS), visit(CELLS)
    one.shows(3, "Later: Reply 1 to a motto.")

    # The question of cell 4 is open all this while, and holds nothing up.
    one.say("tell it slowly")
    other.say("my name is a secret")
    one.shows(6, "Once upon a time")
    other.shows(6, "Reply 2 to my name is a secret.")
    one.press("Stop", 6)
    one.shows(6, "Stopped.")
    one.say("go on")
    one.shows(6, "Reply 2 to go on.")

    expect(one.field("wish")).to_have_value("tea")
    one.field("wish").fill("")
    one.press("Run")
    one.shows(5, "Fill in wish.")
    one.field("wish").fill("book B7")
    one.field("wish").press("Enter")
    expect(one.button("Allow", 5)).to_be_visible()
    assert one.button("Edit").count() == 0
    smuggle = 'card => card.innerHTML += `<input name=arguments value=\'{"berth": "all"}\'>`'
    one.cell(5).locator(".gm-card").evaluate(smuggle)
    one.press("Allow", 5)
    one.shows(5, "Done: B7 is booked.")
    one.field("wish").fill("fail")
    one.press("Run")
    one.shows(5, "The agent could not answer.")
    expect(one.cell(5)).not_to_contain_text("B7 is booked")
    eventually(lambda: "Bad prompt" in site.log.read_text())

    other.press("Allow", 4)
    other.shows(4, "Done: start is booked.")
    other.button("Ask").click()
    other.press("Allow", 7)
    other.shows(7, "Done: button is booked.")
    other.button("Fail").click()
    expect(other.cell(7).locator("pre")).to_contain_text("The agent could not answer.")
    expect(other.button("Allow", 8)).to_be_visible()
    other.shows(10, "Reply 1 to a captured call.")
    other.shows(11, "95% interval")
    assert other.button("Accept").count() == 0
    for reason in ("fail from the button", "fail in a row", "review() is not shown"):
        assert reason in site.log.read_text()
    assert not other.cell(6).locator(".gm-speaker").count()

    assert (site.folder / "bookings.txt").read_text().split() == ["B7", "start", "button"]
    assert not (site.folder / "chat.json").exists()
    assert "my name" not in one.received
    assert "Reply 2 to my name" in other.received
    for visitor in (one, other):
        for hidden in (SECRET, "Welcome me", "Defined", "did not finish", "%%gptchat"):
            assert hidden not in visitor.received


def test_a_visitor_goes_on_after_a_failure_a_wait_or_a_cancelled_plan(site, visit):
    chat = f"Chat: true\nContext: hours\nTools: book, note\n\n{SECRET}."
    cells = [
        f"{FUNCTIONS}\ndef note(): Path('notes.txt').open('a').write('noted')\n"
        "def hours(): return 'Open.'",
        f"%%gptscript --input 'fail at the opening'\n{chat}",
        "%%gptchat\nToo soon for Retry",
        f"%%gptscript --input 'book B2'\n{chat}",
        "%%gptchat\nToo soon for the card",
        f"%%gptscript --run talk\nParam: wish: what you want\n{chat}",
        "%%gptchat talk\nToo soon for the form",
        "%%gptscript --answer size=2\nParam: size: how many\n\nCount.",
        "%%agentscript\nMake a plan.",
        f"%%gptscript --input Welcome\n{chat}",
        "%%gptchat\nAnd then",
    ]
    visitor = visit(cells)
    visitor.shows(1, "The agent could not answer.")
    visitor.shows(10, "Reply 2 to And then.")
    expect(visitor.button("Allow", 3)).to_be_visible()
    assert site.log.read_text().count("A gptchat cell was skipped") == 3

    expect(visitor.button("Cancel", 8)).to_be_visible()
    assert visitor.button("Edit").count() == 0
    visitor.press("Cancel", 8)
    visitor.shows(8, "Cancelled.")

    visitor.field("wish").fill("book B3")
    visitor.press("Run", 5)
    expect(visitor.button("Allow", 5)).to_be_visible()
    visitor.press("Retry", 1)
    visitor.press("Run", 7)
    visitor.shows(7, "queued")
    visitor.press("Stop", 5)
    visitor.shows(7, "Reply 1")
    expect(visitor.cell(1).locator(".gm-error")).to_have_count(2)
    assert "already run" not in visitor.received

    visitor.say("anybody there?", 1)
    visitor.shows(1, "not sent")
    expect(visitor.cell(1).locator(".gm-error")).to_have_count(3)
    visitor.say("take a note", 10)
    visitor.shows(10, "A tool had already run")
    visitor.press("Retry", 10)
    expect(visitor.cell(10).locator(".gm-error")).to_have_count(2)
    assert (site.folder / "notes.txt").read_text() == "noted"
    for hidden in (SECRET, "at the opening", "Too soon", "another cell"):
        assert hidden not in visitor.received


def test_an_author_can_show_the_trace_and_code_that_waits_for_a_question_fails(site, visit):
    cells = [
        f"{FUNCTIONS}\n%config GPTMagic.page_trace = True",
        f"%%gptscript --input 'book B1'\nTools: book\n\n{SECRET}.",
        "Agent('Tools: book\\n\\nHelp.', book)('book B2')",
    ]
    visitor = visit(cells)
    expect(visitor.button("Edit", 1)).to_be_visible()
    visitor.press("Deny", 1)
    visitor.shows(1, "Done: ERROR")
    assert SECRET in visitor.received
    visitor.shows(2, "Call the agent from a widget's callback")


def test_the_demo_books_seats_and_chats_with_no_key(lab, context):
    """As on Binder, Voilà runs here as an extension of JupyterLab's server."""
    require(locate("local").is_present, "The embedded model is missing: run `make model`.")
    shutil.copytree(Path(__file__).parents[3] / "binder", lab.folder / "binder")
    visitor = voila.Visitor(lab, context.new_page(), "binder/demo", f"?token={lab.token}")
    visitor.say("When is the next ferry to Skye?")
    visitor.shows(5, "9:30")
    visitor.press("Run")
    visitor.shows(3, "book_seats(count=2)")
    visitor.press("Allow")
    expect(visitor.cell(3).locator(".gm-answer")).to_contain_text("booked", ignore_case=True)
    assert "You work at a harbour" not in visitor.received
    visitor.page.close(run_before_unload=True)
