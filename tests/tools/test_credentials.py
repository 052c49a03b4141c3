"""Credential tools, the generic form, the keyring, and what must never be shown."""

import json
import logging
import os
import sys
from pathlib import Path

import keyring
import keyring.backend
import nbclient
import nbformat
import pytest

from gptmagic import GPTScript, GPTScriptError, RunEventType
from tests.tools.steering import fill_forms

SECRET = "s3cr3t-0f-th3-d33p"
GENERIC = "Credential: github.com/gptscript-ai/credential{} with TOKEN as env and token as field"
USE = f'#!/bin/sh\ntest "$TOKEN" = "$(echo {SECRET[::-1]} | rev)" && echo unlocked\n'
ASKS = GENERIC.format(" as harbour") + "\n" + USE
PROMPTS = f"""Credential: vault as harbour
{USE}---
Name: vault
#!/usr/bin/env python3
import json, os, subprocess
form = json.dumps({{"message": "Your token?", "fields": "token", "sensitive": "true"}})
command = [os.environ["GPTSCRIPT_BIN"], "--quiet=true", "sys.prompt", form]
values = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout or "{{}}")
assert set(values) <= {{"token"}}
print(json.dumps({{"env": {{"TOKEN": values.get("token", "")}}}}))
"""


class Ring(keyring.backend.KeyringBackend):
    priority = 1

    def __init__(self):
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]


@pytest.fixture
def ring():
    earlier, ring = keyring.get_keyring(), Ring()
    keyring.set_keyring(ring)
    yield ring
    keyring.set_keyring(earlier)


@pytest.fixture
def vault(monkeypatch):
    """Makes a program whose credential tool runs `script`, and finds the secret in `$SOURCE`."""
    monkeypatch.setenv("SOURCE", SECRET)
    return lambda script: f"Credential: vault\n{USE}---\nName: vault\n#!/bin/sh\n{script}\n"


def forms_of(client, program, values):
    run = client.evaluate(program, prompt=True)
    forms = fill_forms(client, run, values)
    assert run.text() == "unlocked\n"
    assert SECRET not in repr(run.events())
    return forms


@pytest.mark.parametrize("program", [ASKS, PROMPTS, GENERIC.format("@v1") + "\n" + USE])
def test_a_client_asks_once(client, program):
    [form] = forms_of(client, program, {"token": SECRET})
    assert [(field.name, field.sensitive) for field in form.fields] == [("token", True)]
    assert forms_of(client, program, None) == []


@pytest.mark.parametrize("program", [ASKS, PROMPTS, PROMPTS.replace(" as harbour", "")])
def test_parallel_calls_ask_once(client, scripted, program):
    model = scripted({"calls": [("use", {})] * 4}, "unlocked\n")
    forms = forms_of(client, f"Tools: use\nGo.\n---\nName: use\n{program}", {"token": SECRET})
    assert len(forms) == 1
    assert [m["content"] for m in model.requests[1]["messages"][-4:]] == ["unlocked\n"] * 4


def test_a_variable_that_is_set_is_used_and_not_stored(client):
    assert client.evaluate(ASKS, env={"TOKEN": SECRET}).text() == "unlocked\n"
    assert len(forms_of(client, ASKS, {"token": SECRET})) == 1


def test_a_value_that_is_not_sensitive_is_shown(client):
    run = client.evaluate(
        GENERIC.format("") + " and false as sensitive\n#!/bin/sh\necho $TOKEN", prompt=True
    )
    fill_forms(client, run, {"token": "Bergen"})
    run.wait()
    assert run.events()[-1].output == "Bergen\n"


@pytest.mark.parametrize(
    ("program", "values", "reason"),
    [(ASKS, None, "cancelled"), (PROMPTS, None, "cancelled"), (ASKS, {}, "Nothing was entered")],
)
def test_a_form_without_an_answer_fails_the_run_and_stores_nothing(client, program, values, reason):
    run = client.evaluate(program, prompt=True)
    fill_forms(client, run, values)
    with pytest.raises(GPTScriptError, match=reason):
        run.text()
    assert len(forms_of(client, program, {"token": SECRET})) == 1


@pytest.mark.parametrize("program", [ASKS, PROMPTS])
def test_a_run_that_takes_no_questions_says_so(client, program):
    with pytest.raises(GPTScriptError, match="prompt=True"):
        client.evaluate(program, prompt=False).text()


def test_a_waiter_asks_for_itself_when_the_run_that_asked_is_stopped(client):
    first = client.evaluate(ASKS, prompt=True)
    next(event for event in first if event.type is RunEventType.PROMPT)
    second = client.evaluate(ASKS, prompt=True)
    fill_forms(client, second, {"token": SECRET})
    next(event for event in second if event.type is RunEventType.CALL_START)
    first.abort()
    assert second.text() == "unlocked\n"


@pytest.mark.parametrize("program", [ASKS, PROMPTS])
def test_the_keyring_holds_only_what_the_user_chose_to_remember(ring, program):
    with GPTScript() as client:
        [form] = forms_of(client, program, {"token": SECRET})
    assert [field.name for field in form.fields] == ["token", "remember"]
    assert ring.entries == {}
    with GPTScript() as client:
        forms_of(client, program, {"token": SECRET, "remember": "yes"})
    assert json.loads(ring.entries["gptmagic", "harbour"])["version"] == 1
    with GPTScript() as client:
        assert forms_of(client, program, None) == []


def test_another_client_lists_and_forgets_what_is_remembered(ring, client, cell, capsys):
    forms_of(client, ASKS, {"token": SECRET, "remember": "yes"})
    cell("%gptmagic credentials")
    assert "harbour" in capsys.readouterr().out
    cell("%gptmagic credentials forget harbour")
    assert "harbour" not in repr(ring.entries)


def test_an_answer_flag_need_not_say_whether_to_remember(ring, command):
    Path("main.gpt").write_text(ASKS)
    assert command(["--answer", f"token={SECRET}", "main.gpt"])[:2] == (0, "unlocked\n")
    assert ring.entries == {}


def test_a_broken_keyring_costs_only_the_remembering(ring, client):
    ring.entries = None
    forms_of(client, ASKS, {"token": SECRET, "remember": "yes"})
    assert forms_of(client, ASKS, None) == []


PRINT = """printf '{"env":{"TOKEN":"%s"}}' "$SOURCE\""""


@pytest.mark.parametrize(
    ("script", "error"),
    [
        (f"set -x; {PRINT}", None),
        (f"set -x; {PRINT}; exit 3", "exit status 3"),
        ("echo $SOURCE", "not JSON"),
        ("echo $SOURCE; echo sealed >&2; exit 1", "sealed"),
        ("""echo "{\\"env\\":[\\"$SOURCE\\"]}\"""", '"env" must'),
        ("""echo "{\\"expiresAt\\":\\"$SOURCE\\"}\"""", '"expiresAt" must'),
    ],
)
def test_what_a_credential_tool_prints_is_never_shown(client, vault, script, error):
    run = client.evaluate(vault(script))
    run.wait()
    assert error in str(run.error) if error else run.text() == "unlocked\n"
    assert SECRET not in repr(run.events()) + str(run.error)


def test_nor_is_it_shown_on_its_way_through_other_tools(client, vault):
    program = vault("echo $SOURCE").replace("Credential: vault", "Credential: front")
    program += """---
Name: front
Tools: vault
Output Filter: wrap
#!sys.call vault
---
Name: wrap
#!/bin/sh
printf '{"env":{"TOKEN":"%s"}}' $OUTPUT
"""
    assert forms_of(client, program, None) == []


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("Credential: v\n#!sys.echo\n---\nName: v\nInvent a token.", "It is a prompt"),
        ("Credential: v as x\n#!sys.echo\n---\nName: v\nCredential: v as x\n#!/bin/true", "deep"),
        ("Context: sys.model.provider.credential\n#!sys.echo", "List it under 'Credential:'"),
        ("Credential: github.com/gptscript-ai/credential\n#!sys.echo", "as env"),
    ],
)
def test_a_misused_credential_is_explained(client, program, reason):
    with pytest.raises(GPTScriptError, match=reason):
        client.evaluate(program).text()


@pytest.mark.parametrize("override", [SECRET, f"harbour:TOKEN=a,{SECRET}"])
def test_a_wrong_override_is_explained_without_being_quoted(client, override):
    with pytest.raises(GPTScriptError, match="VAR=VALUE") as error:
        client.evaluate(ASKS, credential_override=[override]).text()
    assert SECRET not in str(error.value)


def test_any_command_can_raise_a_form(client):
    script = """#!/bin/sh\ngptscript sys.prompt '{"message": "Hvør?", "fields": "a,b"}'"""
    run = client.evaluate(script, prompt=True)
    forms = fill_forms(client, run, {"a": "å", "b": "2"})
    assert run.json() == {"a": "å", "b": "2"}
    assert forms[0].message == "Hvør?"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("""GPTMAGIC_PROMPT=${GPTMAGIC_PROMPT}x gptscript sys.prompt '{"fields":"a"}'""", "refus"),
        ("gptscript sys.prompt nonsense", "Pass a JSON object"),
        ("PATH=${PATH%%:*} gptscript other.gpt", "Only `sys.prompt`"),
    ],
)
def test_the_shim_refuses_anything_else(client, line, reason):
    run = client.evaluate(f"#!/bin/sh\n{line}", prompt=True)
    forms = fill_forms(client, run, {"a": "1"})
    with pytest.raises(GPTScriptError, match=reason):
        run.text()
    assert forms == []


LEAKY_CHAT = """Chat: true
Tools: leak
Go.
---
Name: leak
Credential: vault as harbour
#!/bin/sh
echo "token $TOKEN"; echo "token $TOKEN" >&2
---
Name: vault
#!/bin/sh
printf '{"env":{"TOKEN":"%s"},"refreshToken":"%s"}' "$(cat "$SOURCE")" "$(rev "$SOURCE")"
"""


def test_no_saved_notebook_cache_chat_state_or_log_holds_a_credential(
    scripted, tmp_path, tmp_path_factory, monkeypatch
):
    source = tmp_path_factory.mktemp("vault") / "token"
    source.write_text(SECRET)
    model = scripted("Hello.", {"calls": [("leak", {})]}, f"It is {SECRET}.", f"Still {SECRET}.")
    monkeypatch.setenv("SOURCE", str(source))
    monkeypatch.setenv("GPTMAGIC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    cells = [
        f"import logging; logging.basicConfig(filename='kernel.log', level={logging.DEBUG})",
        "%load_ext gptmagic",
        f"%%gptscript --run chat --save-chat-state-file state.json\n{LEAKY_CHAT}",
        "%%gptchat\nFetch it.",
        "%%gptchat\nAgain?",
        "%gptmagic credentials",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=str(tmp_path), kernel_name="python3")
    nbformat.write(notebook, tmp_path / "saved.ipynb")

    assert len(model.requests) == 4
    files = {p.name: p.read_text() for p in tmp_path.rglob("*") if p.is_file()}
    assert "token ••••••" in files["saved.ipynb"]
    assert "Still" in files["state.json"]
    assert "/chat/completions" in files["kernel.log"]
    assert list((tmp_path / "cache").glob("*.json"))
    assert [name for name, text in files.items() if SECRET in text or SECRET[::-1] in text] == []
