"""The flags that compare, and the report that a notebook saves."""

import re

import pytest

from gptmagic import Agent, GPTScriptError, Report, compare, load_run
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
    assert "The cell would run 24 rows on each of 2 models." in capsys.readouterr().out
    with pytest.raises(GPTScriptError, match=r"^poor scored 0.50 .* below the required 0.9"):
        cell(f"{line} --min-score 0.9\nParam: team: unused\n{SORT}")
    assert isinstance(shell.user_ns["report"], Report)
    assert "good is better than poor on these 12 rows." in capsys.readouterr().out
    assert [list(asked(request)) for request in model.requests] == [["text"]] * 48


def test_a_cell_that_is_worse_fails_and_keeps_its_baseline(shell, cell, scripted):
    scripted(sorter)
    shell.user_ns.update(rows=ROWS)
    line = "%%gptscript --each rows --expect team --save-report last.jsonl"
    cell(f"{line} --model good --out first\n{SORT}")
    for baseline in ("last.jsonl", "first --save-report other.jsonl"):
        with pytest.raises(GPTScriptError, match="cell got worse on rows 1, 3"):
            cell(f"{line} --model poor --no-worse --baseline {baseline}\n{SORT}")
    assert list(load_run("last.jsonl").summary().score) == [1]
    assert list(load_run("other.jsonl").summary().score) == [0.5, 1]


def test_a_cell_expects_several_columns(shell, cell, scripted):
    scripted(lambda _: '{"team": "billing", "a,b": 1}')
    shell.user_ns.update(rows=[{**ROWS[0], "a,b": 2, "c": 3}])
    cell(
        f"%%gptscript --each rows --expect team,c --expect a,b --out r\nJSON Response: true\n{SORT}"
    )
    summary = shell.user_ns["r"].summary()
    assert summary[["measure", "score"]].values.tolist() == [["team", 1], ["c", 0], ["a,b", 0]]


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
    heads = "Billing Tech (other) rows recall precision F1"
    assert [matrix.split("→ · ")[1] for matrix in texts(html, "gm-matrix")] == [
        f"kappa 0.60 {heads} Billing 1 · 1 2 0.50 1.00 0.67 Tech · 2 · 2 1.00 1.00 1.00",
        f"kappa -0.20 {heads} Billing 1 · 1 2 0.50 0.33 0.40 Tech 2 · · 2 0.00 0.00 0.00",
    ]
    assert html.count("data-run=") == 8
    assert not re.search('<i>[xa"<]', html)


def test_with_nobody_there_a_cached_report_is_the_same(scripted):
    scripted(sorter)
    settings = {"models": ["good", "poor"], "prices": {"good": (1, 1)}, "repeat": 2}
    fresh, cached = (compare(Agent(SORT), ROWS, "team", **settings) for _ in range(2))
    assert render(fresh, repeatable=True) == render(cached, repeatable=True)
    assert "$0.000432" in render(fresh, repeatable=False)[0]
    assert "$0.000432" in (html := render(cached, repeatable=False)[0])
    assert "48 of 48 replies were cached, so this run spent $0.00" in html


def test_a_thousand_rows_save_little():
    rows = [{"text": f"{n} {'word ' * 100}", "team": str(n % 3)} for n in range(1000)]
    html, text = render(compare(Agent("#!sys.echo\n1"), rows, "team"), repeatable=False)
    assert "975 more rows" in html
    assert len(html + text) < 200_000
