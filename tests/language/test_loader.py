from pathlib import Path

import pytest

from gptmagic import GPTScriptError, ToolDef
from tests.support import serving


def test_an_unknown_name_gives_its_line_and_the_nearest_name(client):
    with pytest.raises(GPTScriptError) as caught:
        client.evaluate("Name: a\nTools: sys.ls,\n  helpr\n\nGo.\n---\nName: helper\nHelp.").text()
    assert str(caught.value) == (
        "line 3: There is no tool, function or file 'helpr'. Did you mean 'helper'?\n    helpr"
    )


def test_an_error_in_another_file_names_that_file(client):
    Path("lib.gpt").write_text("Name: lib\nTemperature: warm\n")
    with pytest.raises(GPTScriptError, match=r"lib\.gpt, line 2: Temperature must be a number"):
        client.evaluate("Tools: lib.gpt\nGo.").text()


def test_files_may_refer_to_each_other(client):
    Path("a.gpt").write_text("Tools: b.gpt\n#!sys.call b.gpt")
    Path("b.gpt").write_text("Tools: a.gpt\n#!sys.echo\nfrom b")
    assert client.run(Path("a.gpt")).text() == "from b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_read_the_same_however_they_were_saved(client, encoding, newline):
    Path("main.gpt").write_text("Context: note.txt\n", encoding, newline=newline)
    Path("note.txt").write_text("blåbær\nsyltetøy", encoding, newline=newline)
    assert client.run("main.gpt").text() == "blåbær\nsyltetøy"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_by_name(client, encoding):
    Path("note.txt").write_text("blåbær", encoding)
    with pytest.raises(GPTScriptError, match=r"note\.txt is not UTF-8"):
        client.evaluate("Context: note.txt").text()


@pytest.mark.parametrize("name", ["{folder}/secret.txt", "file://{folder}/secret.txt", "mine"])
def test_a_remote_program_cannot_name_local_things(client, tmp_path, name):
    def mine():
        return "private"

    Path("secret.txt").write_text("private")
    with serving({"/r.gpt": f"Context: {name.format(folder=tmp_path)}"}) as origin:
        run = client.evaluate([ToolDef(context=[f"{origin}/r.gpt"]), mine])
        with pytest.raises(GPTScriptError, match=r"404|cannot name"):
            run.text()


def test_a_remote_program_cannot_name_a_model_file(client):
    with (
        serving({"/r.gpt": "Model: local:/etc/x.gguf\nGo."}) as origin,
        pytest.raises(GPTScriptError, match="cannot name a model file"),
    ):
        client.run(f"{origin}/r.gpt").text()


def test_a_token_in_a_url_stays_out_of_errors(client):
    with serving({}) as origin, pytest.raises(GPTScriptError, match="404") as caught:
        client.run(f"{origin}/gone.gpt?token=hush").text()
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("program", "line"),
    [
        ("Description: rain\nTools: sys.ls as rain\nContext: rain\nGo.", 3),
        ("Tools: drain,\n  sys.ls\n# rain\nTools: sys.read,\n  rain\nGo.\n---\nName: drain\nA", 5),
        ("Name: rainy\rGlobal Tools: rain\rGo.", 2),
    ],
)
def test_an_unknown_name_is_reported_at_the_directive_that_names_it(client, program, line):
    with pytest.raises(GPTScriptError, match=f"^line {line}: There is no tool"):
        client.evaluate(program).text()


def test_from_with_a_tool_says_what_to_write(client):
    with pytest.raises(GPTScriptError, match=r'Name calc alone.*"allowedTools": \["add"\]'):
        client.evaluate("Tools: add from calc\nGo.\n---\nName: calc\n#!mcp\n{}").text()
