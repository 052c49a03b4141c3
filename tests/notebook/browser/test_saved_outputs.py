"""Saved outputs as a colleague gets them: in a notebook that JupyterLab does not trust."""

import json

import pytest
from playwright.sync_api import expect

from tests.evals import test_compare, test_improving
from tests.notebook.lab import Notebook
from tests.support import calling

pytestmark = pytest.mark.xdist_group("browser")

ANSWER = r"""A third is $\frac{1}{3}$, and $x^2 \le \sqrt{y+1}$.

| Size | Sign |
|---|---|
| $|x|$ | plus |
"""
MODELS = [f"accounts/teachers/models/a-long-name-of-a-model-{size}" for size in ("8b", "70b")]
SETUP = f"""
from typing import Literal
from gptmagic import Agent, compare, improve
def look(word: str) -> str:
    "Look a word up."
    return "found"
rows, tickets = {test_compare.ROWS[:4]}, {test_improving.tickets(18)}
teams = Literal{list(test_improving.TEAMS)}
"""
CELLS = {
    "setup": SETUP,
    "answer": "%%gptscript --run run\nTools: look\n\nDo sums.",
    "fork": "run.fork(-1, output='A half is more.');",
    "plan": "%%agentscript --code --yes\nconst n = 1 + 2\nconst result = n * 2",
    "chances": "Agent('Choose.', schema=teams, request={'logprobs': True})('It broke.');",
    "batch": "Agent('Refuse.').each(['one', 'two']).wait();",
    "report": f"compare(Agent({test_compare.SORT!r}), rows, 'team', models={MODELS});",
    "improvement": f"improve(Agent({test_improving.SORT!r}, schema=teams), tickets, 'team');",
}


def reply(request):
    system, last = request["messages"][0]["content"], request["messages"][-1]
    if "Do sums." in system:
        return ANSWER if last["role"] == "tool" else calling(("look", {"word": "third"}))
    if "Choose." in system:
        return {"tokens": ['"', {"bug": 0.7, "bill": 0.3}, '"']}
    if "Refuse." in system:
        return {"status": 400, "error": f"No {last['content']}."}
    if "Sort it." in system:
        return test_compare.sorter({**request, "model": "good" * (request["model"] == MODELS[1])})
    return test_improving.learner(request)


def check_grid(output):
    """Each cell stands in its row, below the whole name of its model."""
    heads = output.locator(".gm-grid-head .gm-variant")
    expect(heads).to_have_text(MODELS)
    assert heads.evaluate_all(
        "heads => heads.flatMap(h => [h, ...h.children]).every(e => e.scrollWidth <= e.clientWidth)"
    )
    row = output.locator(".gm-grid-row").first
    cells = [cell.bounding_box() for cell in row.locator(".gm-cell > summary").all()]
    assert cells[0]["y"] == cells[1]["y"]
    for cell, head in zip(cells, heads.all(), strict=True):
        assert cell["x"] == pytest.approx(head.bounding_box()["x"], abs=10)


def test_every_kind_of_output_reads_rightly_after_the_sanitizer(lab, context, notebook, run_all):
    at = {name: index for index, name in enumerate(CELLS)}
    notebook.page.set_viewport_size({"width": 1200, "height": 6000})  # every cell is drawn
    run_all(list(CELLS.values()), reply)
    notebook.saves(at["improvement"], "Tested on the rows set aside")
    document = json.loads(notebook.save())
    document["metadata"] = {}  # which drops the widgets' styles, and breaks the signature
    copy = Notebook(lab, context.new_page(), text=json.dumps(document))
    copy.page.set_viewport_size({"width": 1200, "height": 6000})
    copy.saves(at["improvement"], "Tested on the rows set aside")
    expect(notebook.output(at["answer"]).locator("mfrac")).to_be_visible()
    expect(notebook.output(at["answer"]).get_by_text("1/3", exact=True)).to_be_hidden()
    check_grid(notebook.output(at["report"]))

    def check():
        expect(copy.page.locator(".jp-RenderedHTML :is(style, math)")).to_have_count(0)
        copy.shows(at["answer"], "A third is 1/3, and x2 ≤ √(y + 1).")
        expect(copy.output(at["answer"]).locator("sup")).to_have_text("2")
        expect(copy.output(at["answer"]).locator("td")).to_have_text(
            ["|x|", "plus"], use_inner_text=True
        )
        expect(copy.output(at["fork"]).locator("ins").first).to_have_text("half")
        copy.shows(at["fork"], "edited A half is more.")
        copy.shows(at["plan"], "n * 2")
        copy.shows(at["chances"], "70%")
        assert "\n" in copy.output(at["batch"]).locator(".gm-callout").last.inner_text()
        assert "00.51" not in copy.output(at["report"]).inner_text()
        check_grid(copy.output(at["report"]))
        right = copy.output(at["report"]).locator(".gm-matrix .gm-right").first
        expect(right).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")

    try:
        check()
        # A cell that the colleague runs brings styles, which reach the sanitized outputs too.
        for styles in notebook.page.locator(".jp-RenderedHTML style").all_text_contents():
            copy.page.add_style_tag(content=styles)
        check()
    finally:
        copy.close()
