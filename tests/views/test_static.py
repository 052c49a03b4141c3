"""What a notebook saves: with nobody there, and as other readers show it."""

import json
import re
from html.parser import HTMLParser

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbconvert import HTMLExporter

from gptmagic.engine.trace import Trace
from gptmagic.views import markup
from gptmagic.views.turn import TurnView
from tests.notebook.programs import ASK, CHAT, EXEC, FORM, running

HOSTILE = [
    "<script>alert(1)</script>",
    '<img src=x onerror="alert(1)">',
    '<a href="jav&#x61;script:alert(1)">a</a> <a href="data:text/html,x">b</a>',
    "[a](javascript:alert(1)) <javascript:alert(1)> [b](data:text/html,x)",
    "![a](http://127.0.0.1/a.png) ![b](//127.0.0.1/b.png) ![c](c.png)",
    '![a" onerror="alert(1)](data:image/png;base64,AAAA)',
    '```"><script>alert(1)</script>\nx\n```',
    '<p style="background:url(http://127.0.0.1/)" class="gm-card"><iframe src="x"></iframe>',
    '<svg onload="alert(1)"></svg><style>*{}</style><img src="http://127.0.0.1/a.png">',
]


class Inspector(HTMLParser):
    """Fails on anything that could run code or fetch. `text` is what is left to read."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        assert tag not in {"script", "style", "iframe", "svg", "object", "link", "form"}
        for name, value in attributes:
            if name in {"style", "data-run", "data-step"}:  # those of our bars and rows
                assert re.fullmatch(r"((left|width):\d+%;?)+|[0-9a-f.]+", value)
                continue
            assert name in {"class", "href", "src", "alt", "rel", "target", "open", "start"}
            assert name != "href" or value.startswith(("http://", "https://"))
            assert name != "src" or value.startswith("data:image/png")

    def handle_data(self, data):
        self.text += data


def shown(run):
    run.wait()
    return TurnView(Trace(run.events())).html()


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_is_inert_wherever_it_stands(text, scripted, client):
    calls = [("echo", {text: text}), (text, text)]
    scripted({"text": text, "reasoning": text, "calls": calls}, text)
    html = shown(client.evaluate(f"Tools: echo\n\n{text}\n---\nName: echo\n\n#!sys.echo\n{text}"))
    assert text in Inspector(html).text
    for kind in ("text/html", "text/markdown", "text/plain", "image/png"):
        Inspector(markup.rich_output({kind: text}))


@given(st.text("ab \n\t'\"#<&\\$(+-\ufeff"), st.sampled_from(["bash", "diff", "python", "none"]))
def test_highlighting_never_changes_the_code(code, language):
    assert Inspector(markup.code_block(code, language)).text == code


def test_characters_that_disguise_a_command_are_spelled_out():
    assert Inspector(markup.code_block("rm \u202ex\rls", "bash")).text == r"rm \u202ex\rls"


def test_an_answer_has_tables_and_highlighted_code():
    html = markup.markdown("|a|b|\n|-|-|\n|1|2|\n\n```python\ndef f(): ...\n```")
    assert "<td>2</td>" in html
    assert '<span class="gm-k">def</span>' in html


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (r"So \(a*b*c\).", "<mi>a</mi><mo>*</mo><mi>b</mi><mo>*</mo><mi>c</mi>"),
        (r"\[ \frac{a}{b} \]", '<math display="block"><semantics><mrow><mfrac>'),
        ("Sum:\n$$\na\n=\n- b\n$$\nDone", "<mi>a</mi><mo>=</mo>"),
        (r"\[\begin{aligned} a &= b \\ c &= d \end{aligned}\]", "</mtr><mtr>"),
        (r"$$a = b \\ c = d$$", "</mtr><mtr>"),
        ("Let $x^2$ be", "<msup>"),
        ("$5 and $7, or $5-$7 in $HOME/$USER", "<p>$5 and $7, or $5-$7 in $HOME/$USER</p>"),
        (r"`\(a\)` and \(a^*^b\)", r"<code>\(a\)</code> and \(a^*^b\)"),
    ],
)
def test_maths_is_typeset_and_the_rest_stays_as_typed(text, part):
    assert part in markup.markdown(text)


@pytest.mark.parametrize(
    ("tex", "plain"),
    [
        (r"\frac{a+b}{2} = -\frac13", "(a + b)/2 = -1/3"),
        (r"2\frac{1}{3}", "2(1/3)"),
        (r"\frac{1}{2}x", "(1/2)x"),
        (r"1 \div \frac{1}{3}", "1 ÷ (1/3)"),
        (r"\frac{1}{2x}", "1/(2x)"),
        (r"\frac{1}{2}^2", "(1/2)<sup>2</sup>"),
        (r"(a+b)^2", "(a + b)<sup>2</sup>"),
        (r"\sqrt{2}x_i^2", "(√2)x<sub>i</sub><sup>2</sup>"),
        (r"\sin x", "sin x"),
        (r"\binom{n}{k}", r"<code>\binom{n}{k}</code>"),
        (r"\sqrt[3]{8}", r"<code>\sqrt[3]{8}</code>"),
        (r"\bar{x}", r"<code>\bar{x}</code>"),
    ],
)
def test_maths_has_a_plain_form_that_cannot_be_misread(tex, plain):
    shown = markup.markdown(f"${tex}$").replace("\N{MINUS SIGN}", "-")
    assert shown.endswith(f"</math></span><span>{plain}</span></p>")


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| $|x|$ | b |", ["|x|", "b"]),
        (r"| \(P(a|b)\) | `a | b` |", ["P(a|b)", "a | b"]),
        ("|$5|6$|", ["$5", "6$"]),
        ("| $|x|$ | $5 |", ["|x|", "$5"]),
        (r"| a \| b | c |", ["a | b", "c"]),
    ],
)
@pytest.mark.parametrize("margin", ["", "> "])
def test_a_bar_within_maths_or_code_does_not_end_a_cell(row, cells, margin):
    html = markup.markdown("\n".join(margin + line for line in (row, "|-|-|", row)))
    found = re.findall(r"<t[hd]>(.*?)</t[hd]>", re.sub("<math.*?</math>", "", html))
    assert [re.sub("<.*?>", "", cell) for cell in found] == cells * 2


def test_maths_cannot_link_or_style():
    tex = r"\(\href{javascript:x}{a} \style{color:red}{b} \text{<img src=x>}\)"
    assert not re.search(r"<img|<[^>]*(href|style=)", markup.markdown(tex))


def test_a_filter_shows_before_and_after(scripted, client):
    scripted("quiet")
    loud = "Name: loud\nParam: output: Text\n\n#!/bin/sh\necho $OUTPUT!"
    program = f"Output Filters: loud\n\nSpeak.\n---\n{loud}"
    text = Inspector(shown(client.evaluate(program))).text
    assert re.search(r"Before\s*quiet\s*After\s*quiet!", text)


def test_every_message_and_tool_that_was_sent_is_shown(scripted, client):
    model = scripted(running("echo one"), running("echo two"), "Done.")
    text = Inspector(shown(client.evaluate("Tools: sys.exec\n\nGo.", input="Now."))).text
    request = model.requests[-1]
    assert all((message["content"] or "").strip() in text for message in request["messages"])
    assert json.dumps(request["tools"][0]["function"]["parameters"]) in text


def test_a_second_run_says_that_it_was_cached(scripted, client):
    scripted("Once.")
    assert ["cached" in shown(client.evaluate("Say it.")) for _ in range(2)] == [False, True]


def test_output_with_nobody_there_is_the_same_each_time(scripted, start_kernel):
    command = running("echo $GPTSCRIPT_WORKSPACE_DIR; pwd")
    scripted(command, "Done.", command, "Done.")
    kernel = start_kernel()
    flags = ["--yes", "--yes", "--yes --disable-cache"]
    results = [kernel.run(EXEC.replace("\n", f" {each}\n", 1)) for each in flags]
    [first], second, third = (result.of_type("display_data") for result in results)
    assert [first] == second == third
    assert not any(r.of_type("comm_open", "update_display_data", "stream") for r in results)

    output = nbformat.v4.new_output("display_data", first["data"])
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    assert "<summary><b>sys.exec</b>" in HTMLExporter().from_notebook_node(notebook)[0]


def test_a_question_with_nobody_there_names_the_flag(scripted, start_kernel):
    scripted(running("true"), ASK, "In.", "Ahoy.")
    kernel = start_kernel()
    assert "--yes" in kernel.run(EXEC).error
    assert "--answer user=VALUE" in kernel.run(FORM).error
    answers = " --answer user=me --answer password=sesame --answer port=Oslo\n"
    result = kernel.run(FORM.replace("\n", answers, 1))
    assert "In." in result.text
    assert "sesame" not in json.dumps(result.of_type("display_data"))
    assert not kernel.run(CHAT).of_type("comm_open")


def test_a_terminal_gets_text_and_is_asked_with_input(scripted, cell, capsys, monkeypatch):
    scripted(running("echo hi"), "Done.")
    monkeypatch.setattr("builtins.input", lambda _: "y")
    cell(EXEC)
    assert "< sys.exec: hi\nDone.\n" in capsys.readouterr().out
