import json
import pickle
from pathlib import Path

import pytest

from gptmagic import Agent, GPTScriptError
from tests.support import calling, serving, tool_results

MODULE = '''from __future__ import annotations
import dataclasses, functools, pathlib
import gptmagic

with pathlib.Path("log").open("a") as log:
    log.write("imported ")

@dataclasses.dataclass
class Order:
    number: int

def lookup(order: Order) -> str:
    """Find an order."""
    return f"order {order.number + 1}"

async def mood(level: int = 1):
    return "calm" * level

@gptmagic.tool(name="shout", confirm=False)
def _loud(words: str):
    return words.upper()

tense = functools.partial(mood, level=2)
'''
LOOKUP = calling(("lookup", {"order": {"number": "6"}}))


@pytest.fixture(autouse=True)
def _module(monkeypatch):
    monkeypatch.syspath_prepend("restored-afterwards")
    Path("tools.py").write_text(MODULE, "utf-8-sig", newline="\r\n")


def imports():
    return len(Path("log").read_text().split()) if Path("log").exists() else 0


def program(text):
    Path("main.gpt").write_text(text)
    return "main.gpt"


def test_a_function_of_a_file_is_a_tool_like_one_of_the_notebook(client, scripted):
    model = scripted(LOOKUP, "Found.")
    assert client.evaluate("Tools: lookup from tools.py\nGo.").text() == "Found."
    offered = model.requests[0]["tools"][0]["function"]
    assert offered["description"] == "Find an order."
    assert "integer" in json.dumps(offered["parameters"])
    assert tool_results(model) == ["order 7"]


def test_contexts_and_filters_come_from_one_import(client, scripted):
    model = scripted("done")
    header = "Input Filter: shout from tools.py\nOutput Filter: shout from ./tools.py\n"
    contexts = "Context: mood from tools.py with 3 as level, tense from tools.py\n"
    run = client.evaluate(f"{header}{contexts}Go.", input="hi")
    assert (run.text(), imports()) == ("DONE", 1)
    system, user = (message["content"] for message in model.requests[0]["messages"])
    assert (system.split()[-3:], user) == (["calm" * 3, "calm" * 2, "Go."], "HI")


def test_a_pattern_offers_only_the_public_functions(client, scripted):
    model = scripted("done")
    client.evaluate("Tools: * from tools.py\nGo.").text()
    assert [t["function"]["name"] for t in model.requests[0]["tools"]] == [
        *("lookup", "mood", "shout")
    ]


def test_a_plan_knows_the_functions_types(cell, shell):
    cell("%%agentscript --code --out r --tools 'mood from tools.py'\nconst result = mood(2);")
    assert shell.user_ns["r"] == "calmcalm"


def test_an_agent_of_a_file_serves_all_rows_after_one_import(scripted):
    scripted(lambda r: calling(("judge", {})) if "tools" in r and len(r["messages"]) < 3 else "Ok.")
    Path("tools.py").write_text(f"{MODULE}judge = gptmagic.Agent('#!sys.echo\\nguilty')")
    batch = Agent("Tools: judge from tools.py\nGo.").each(["a", "b", "c"])
    assert (batch.answers, imports()) == (["Ok."] * 3, 1)
    assert [call.output for call in batch.calls if call.name == "judge"] == ["guilty"] * 3


def test_a_chat_asks_once_to_import(command, scripted):
    scripted("One.", "Two.")
    chat = program("Chat: true\nTools: mood from tools.py\nTalk.")
    _, out, err = command(["--confirm", chat], "yes\nhello\n")
    assert (out, err.count("Import this Python module")) == ("One.\nTwo.\n", 1)


def test_a_file_is_imported_again_only_after_an_edit(client):
    text = "Context: mood from tools.py"
    assert [client.evaluate(text).text() for _ in range(2)] == ["calm", "calm"]
    assert imports() == 1
    Path("tools.py").write_text(MODULE.replace("calm", "wild"))
    assert (client.evaluate(text).text(), imports()) == ("wild", 2)


def test_a_file_imports_its_neighbours_and_hides_no_other_module(client):
    Path("lib").mkdir()
    Path("lib/its_neighbour.py").write_text("WORD = 'near'")
    Path("lib/json.py").write_text(
        "def word():\n import its_neighbour as n, json\n return json.dumps(n.WORD)"
    )
    assert client.evaluate("Context: word from lib/json.py").text() == '"near"'


def test_checking_and_previewing_import_nothing(cell, command, capsys):
    text = "Tools: lookup from tools.py\nContext: mood from tools.py\nGo."
    cell(f"%%gptscript --dry-run\n{text}")
    assert "Find an order." in capsys.readouterr().out
    assert command(["check", program(text)])[0] == 0
    agent = pickle.loads(pickle.dumps(Agent(text)))
    assert (agent.__name__, imports()) == ("agent", 0)


def test_a_python_file_alone_is_still_text(client):
    Path("sample.py").write_text("print 'swagger'")
    assert client.evaluate("Context: sample.py").text() == "print 'swagger'"
    assert (client.evaluate("Context: tools.py").text(), imports()) == (MODULE, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def lookups(): pass", "has no function 'lookup'. Did you mean"),
        ("def lookup(:", r"tools.py is not valid Python: .*line 1"),
        ("lookup = 3", "lookup in tools.py is not a function"),
        ("import absent\ndef lookup(): pass", "The import tools.py stopped.*No module named"),
        ("def lookup(): pass\nraise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_bad_file_fails_before_any_request(client, scripted, text, message):
    model = scripted()
    Path("tools.py").write_text(text)
    with pytest.raises(GPTScriptError, match=message):
        client.evaluate("Tools: lookup from tools.py\nGo.").text()
    assert model.requests == []


def test_a_local_file_asks_before_its_import_under_confirm(command):
    status, _, err = command(["--confirm", program("Context: mood from tools.py")], "no\n")
    assert (status, "Import this Python module" in err, imports()) == (1, True, 0)


@pytest.mark.parametrize("allows", [False, True])
def test_a_remote_file_asks_before_its_import_and_each_call(client, scripted, allows):
    model, asked = scripted(calling(("shout", {"words": "hey"})), "Done."), []
    with serving({"/a.gpt": "Tools: shout from tools.py\nGo.", "/tools.py": MODULE}) as origin:
        run = client.run(f"{origin}/a.gpt", confirm="risky")
        for event in run:
            if event.type == "callConfirm":
                asked.append((event.approval.action, imports()))
                assert imports() or event.approval.detail == MODULE
                client.confirm(event.id, allows)
    questions = [
        (f"Import this Python module from {origin}/tools.py", 0),
        (f"Call a Python function from {origin}/tools.py", 1),
    ]
    assert (asked, imports()) == (questions[: 1 + allows], allows)
    assert tool_results(model) == ["HEY"] if allows else "denied" in str(run.error)


def test_a_resumed_run_calls_again_only_a_function_that_was_edited(client, scripted):
    scripted(lambda request: "Found." if len(request["messages"]) > 1 else LOOKUP)
    text = "Tools: lookup from tools.py\nGo."
    run, reused = client.evaluate(text), []
    for edit in ("calm", "wild"), ("+ 1", "+ 2"):
        run.wait()
        Path("tools.py").write_text(MODULE.replace(*edit))
        run = client.evaluate(text, resume=run)
        run.wait()
        reused += (step.reused for step in run.steps if step.name == "lookup")
    assert reused == [True, False]
