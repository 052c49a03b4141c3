"""The flags that compare, and the report that a notebook saves."""

import re

import pytest

from gptmagic import Agent, GPTScriptError, Report, compare
from gptmagic.views.runs import render
from tests.evals.test_compare import ROWS, SORT, asked, sorter


def texts(html, css):
    found = re.findall(rf'<(\w+) class="{css}"[^>]*>(.*?)</\1>', html, re.DOTALL)
    return [" ".join(re.sub("<.*?>", " ", inner).split()) for _, inner in found]


def test_a_cell_compares_binds_its_report_and_then_fails(shell, cell, scripted, capsys):
    model = scripted(sorter)
    shell.user_ns.update(rows=ROWS, team="leftover")
    line = "%%gptscript --each rows --expect team --models good,poor --repeat 2 --out report"
    cell(f"{line} --dry-run\n{SORT}")
    assert "It would run 24 rows on each of 2 models." in capsys.readouterr().out
    with pytest.raises(GPTScriptError, match=r"^poor scored 0.50 .* below the required 0.9"):
        cell(f"{line} --min-score 0.9\nParam: team: unused\n{SORT}")
    assert isinstance(shell.user_ns["report"], Report)
    assert "good is better than poor on these 12 rows." in capsys.readouterr().out
    assert [list(asked(request)) for request in model.requests] == [["text"]] * 48


def test_a_cell_names_its_scorer(shell, cell, scripted):
    scripted(sorter)
    shell.user_ns.update(rows=["ticket 1"], brief=lambda answer: 1 / len(answer))
    cell(f"%%gptscript --each rows --score brief --out report --min-score 0.1\n{SORT}")
    assert shell.user_ns["report"].summary().score[0] == 1 / len("billing")
    with pytest.raises(GPTScriptError, match="--repeat needs --each"):
        cell(f"%%gptscript --repeat 2\n{SORT}")


def test_the_report_has_disagreements_first_a_matrix_and_no_markup_from_outside(scripted):
    scripted(lambda request: "<i>x" if "0" in asked(request)["text"] else sorter(request))
    rows = [{**row, "note": '"><i>'} for row in ROWS[:4]]
    report = compare({"<i>a": Agent(SORT, model="good"), "b": Agent(SORT)}, rows, "team")
    html, _ = render(report, repeatable=False)
    assert [lead.split()[0] for lead in texts(html, "gm-lead")] == ["Row", "1", "3", "0", "2"]
    assert [matrix.split("→ ")[1] for matrix in texts(html, "gm-matrix")] == [
        "Billing Tech (other) Billing 1 · 1 Tech · 2 ·",
        "Billing Tech (other) Billing 1 · 1 Tech 2 · ·",
    ]
    assert html.count("data-run=") == 8
    assert not re.search('<i>[xa"<]', html)


def test_with_nobody_there_a_cached_report_is_the_same(scripted):
    scripted(sorter)
    settings = {"models": ["good", "poor"], "prices": {"good": (1, 1)}, "repeat": 2}
    fresh, cached = (compare(Agent(SORT), ROWS, "team", **settings) for _ in range(2))
    assert render(fresh, repeatable=True) == render(cached, repeatable=True)
    assert "$0.000432" in render(fresh, repeatable=False)[0]
    assert "48 of 48 replies were cached" in render(cached, repeatable=False)[0]


def test_a_thousand_rows_save_little():
    rows = [{"text": f"{n} {'word ' * 100}", "team": str(n % 3)} for n in range(1000)]
    html, text = render(compare(Agent("#!sys.echo\n1"), rows, "team"), repeatable=False)
    assert "975 more rows" in html
    assert len(html + text) < 200_000
