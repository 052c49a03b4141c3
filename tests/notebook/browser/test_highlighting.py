"""The JupyterLab extension, as it is installed, in Chromium."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gptmagic.language.directives import SPELLINGS
from gptmagic.language.parser import directive_of, split_blocks, split_header
from tests.notebook.lab import Notebook
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("browser")

ROOT = Path(__file__).parents[3]
PROGRAM = """\
# Tides
Share tools: tide,
  Name: a continuation
Chat: true

It's low tide in ${harbour}, and that is all.
Tools: are prose here
---
Name: tide
Param: harbour: it's a name

#!/usr/bin/env python3
import os
---
Name: shout
===
#!/bin/sh
echo hello"""
COLOURED = {
    "comment": ["# Tides"],
    "keyword": ["Share tools:", "Chat:", "Name:", "Param:", "import", "Name:"],
    "number": ["true"],
    "string": ["${harbour}", "harbour"],
    "operator": ["---", "---", "==="],
    "def": ["tide", "shout"],
    "meta": ["#!/usr/bin/env python3", "#!/bin/sh"],
    "builtin": ["echo"],
}
CELLS = [
    f"%%gptscript --input 'a --b' -q\n{PROGRAM}",
    "\n%%gptchat\nName: it's in ${this}",
    "%%agentscript --tools tide\nIt's a task, and it is in prose.",
    "%%agentscript --code\nconst result = tide",
    "x is y",
]
# Each piece of text that has a colour, under the theme's name for that colour.
READ_COLOURS = """editor => {
  const rules = [...document.styleSheets].flatMap(sheet => [...sheet.cssRules]);
  const found = {};
  for (const token of editor.querySelectorAll(".cm-line span:not(:has(span))")) {
    const rule = rules.find(r => [...token.classList].some(c => r.selectorText === `.${c}`));
    const name = /--jp-mirror-editor-(.*)-color/.exec(rule?.style.color)?.[1];
    if (name) (found[name] ??= []).push(token.textContent.trim());
  }
  return found;
}"""
SET_TEXT = "text => jupyterapp.shell.currentWidget.content.model.sharedModel.setSource(text)"


@pytest.fixture(scope="module")
def notebook(lab, context):
    notebook = Notebook(lab, context.new_page())
    notebook.page.set_viewport_size({"width": 1200, "height": 1600})  # only what shows is coloured
    notebook.load(CELLS, {}, lab.folder)
    yield notebook
    notebook.close()


def cell(notebook, index):
    return notebook.cell(index).locator(".cm-content")


def open_file(notebook, name, text):
    (notebook.path.parent / name).write_text(text, "utf-8")
    notebook.command("docmanager:open", path=name)
    expect(notebook.page.locator(".lm-TabBar-tab.jp-mod-current")).to_have_text(name)
    return notebook.page.locator(".jp-FileEditor:visible .cm-content[data-language=gptscript]")


def has_colours(editor, expected):
    """The language of a command's body is loaded when it is first needed."""
    with suppress(AssertionError):  # the next line says what differs
        eventually(lambda: editor.evaluate(READ_COLOURS) == expected)
    assert editor.evaluate(READ_COLOURS) == expected


def test_the_extension_knows_every_directive():
    listed = json.loads((ROOT / "labextension/src/directives.json").read_text("utf-8"))
    values = {key: value for value, keys in listed.items() for key in keys.split()}
    assert values == {key: directive.value.name.lower() for key, directive in SPELLINGS.items()}


def test_each_magic_has_its_own_colours(notebook):
    magic = {"meta": ["%%gptscript", *COLOURED["meta"]], "attribute": ["--input", "-q"]}
    has_colours(cell(notebook, 0), COLOURED | magic)
    has_colours(cell(notebook, 1), {"meta": ["%%gptchat"]})
    has_colours(cell(notebook, 2), {"meta": ["%%agentscript"], "attribute": ["--tools"]})
    plan = {"meta": ["%%agentscript"], "attribute": ["--code"], "keyword": ["const"]}
    has_colours(cell(notebook, 3), plan | {"def": ["result"], "operator": ["="]})


def test_a_cell_is_python_only_while_it_has_no_magic(notebook):
    editor, keyboard = cell(notebook, 4), notebook.page.keyboard
    has_colours(editor, {"keyword": ["is"]})
    editor.click()
    keyboard.press("Home")
    keyboard.type("%%gptchat\n")
    has_colours(editor, {"meta": ["%%gptchat"]})
    keyboard.press("Shift+ArrowUp")
    keyboard.press("Delete")
    has_colours(editor, {"keyword": ["is"]})


def test_a_file_has_the_colours_of_a_cell(notebook):
    has_colours(open_file(notebook, "tide.gpt", PROGRAM), COLOURED)


def test_the_directives_are_those_that_the_parser_reads(notebook):
    editor = open_file(notebook, "program.gpt", "")
    for path in sorted((ROOT / "tests/conformance/programs").glob("*.gpt")):
        text = path.read_text("utf-8")
        headers = [split_header(b.lines)[0] for b in split_blocks(text) if not b.is_text]
        lines = [line.text for header in headers for line in header if directive_of(line.text)]
        notebook.page.evaluate(SET_TEXT, text)
        coloured = editor.evaluate(READ_COLOURS).get("keyword", [])
        keys = [line.partition(":")[0].lstrip() + ":" for line in lines]
        assert [word for word in coloured if word.endswith(":")] == keys, path.name
