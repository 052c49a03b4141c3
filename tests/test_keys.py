"""A key goes only where it belongs, and masking changes no answer without saying so."""

import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import Agent, GPTScriptError, GPTScriptWarning, ToolDef
from gptmagic.runtime.masking import MASK, Secrets
from tests.support import calling, tool_results

OWN, OTHER = "made-up-own-0123456789", "made-up-other-0123456789"
UNLOCK = """
from getpass import getpass

def unlock():
    password = getpass("Password: ")
    print("Trying", password)
    return f"Opened with {password}"
"""
CHAT = "Chat: true\nTools: unlock\n\nOpen it."


def pickled(agent):
    return pickle.loads(pickle.dumps(agent))


def cached():
    files = Path(os.environ["GPTMAGIC_CACHE_DIR"]).rglob("*")
    return str([file.read_bytes() for file in files if file.is_file()])


def repeating(*call):
    """A model that makes one call, and then repeats the result."""

    def reply(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else calling(call)

    return reply


@pytest.fixture
def server(scripted, monkeypatch):
    """A server that `OPENAI_API_KEY` is not meant for."""
    scripted()
    monkeypatch.setenv("OPENAI_API_KEY", OTHER)
    return scripted(lambda _: "Hello.", environ=False)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copied_agent_keeps_its_key(server, copied):
    copied(Agent("Go.", base_url=server.base_url, api_key=OWN))()
    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {OWN}"]


@pytest.mark.parametrize("through_env", [False, True])
def test_a_pickled_agent_takes_only_the_key_of_its_own_server(server, monkeypatch, through_env):
    options = {"base_url": server.base_url, "api_key": OWN}
    if through_env:
        options = {"env": {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": OWN}}
    agent = pickled(pickled(Agent("Go.", model="scripted", cache=False, **options)))
    assert agent() == "Hello."
    assert "made-up" not in str(server.headers[-1])
    monkeypatch.setenv("GPTSCRIPT_PROVIDER_127_0_0_1_API_KEY", OWN)
    agent()
    assert server.headers[-1]["Authorization"] == f"Bearer {OWN}"


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": OWN},
        {"headers": {"Authorization": f"Bearer {OWN}"}},
        {"data_sources": [{"authentication": {"key": OWN}}]},
    ],
    ids=["plain", "header", "in a list"],
)
def test_a_key_among_the_fields_of_a_request_is_not_pickled(scripted, fields):
    model = scripted("Hello.")
    with pytest.warns(GPTScriptWarning, match="holds a secret"):
        data = pickle.dumps(Agent("Go.", request={"seed": 7, **fields}))
    assert OWN.encode() not in data
    pickle.loads(data)()
    assert model.requests[0]["seed"] == 7


def test_a_model_s_command_gets_only_the_secrets_that_it_was_given(command, scripted, monkeypatch):
    inherited = {"STRIPE_KEY": OTHER, "DB_URL": f"db://me:{OTHER}@host", "HARBOUR": "Bergen"}
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    model = scripted(calling(("exec", {"command": "env"})), "Done.")
    vault = json.dumps({"env": {"VAULT_TOKEN": "from-the-vault"}})
    Path("main.gpt").write_text(
        f"Credential: vault\nTools: sys.exec\n\nGo.\n---\nName: vault\n\n#!/bin/sh\necho '{vault}'"
    )
    assert command(["--yes", "--env", f"GIVEN_TOKEN={OWN}", "main.gpt"])[0] == 0
    seen = tool_results(model)[0].splitlines()
    assert {"HARBOUR=Bergen", f"GIVEN_TOKEN={OWN}", "VAULT_TOKEN=from-the-vault"} <= set(seen)
    assert [line for line in seen if OTHER in line or line.startswith("OPENAI_API_KEY")] == []


def test_the_user_s_own_command_still_inherits_a_secret(client, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", OWN)
    assert client.evaluate("#!/bin/sh\necho $STRIPE_KEY").text().strip() == OWN


def test_a_password_that_a_function_asks_for_is_masked_in_a_script(scripted):
    scripted(repeating("unlock", {}))
    Path("door.py").write_text(UNLOCK)
    Path("main.gpt").write_text(CHAT.replace("unlock", "unlock from door.py"))
    done = subprocess.run(
        [sys.executable, "-m", "gptmagic", "--save-chat-state-file", "chat.json", "main.gpt", "Go"],
        input=f"{OWN}\n",
        capture_output=True,
        text=True,
        start_new_session=True,  # so that `getpass` finds no terminal, and reads the pipe
    )
    for kept in (done.stdout, Path("chat.json").read_text("utf-8")):
        assert "Opened with" in kept
    assert OWN not in done.stdout + done.stderr + Path("chat.json").read_text("utf-8") + cached()


def test_a_password_that_a_function_asks_for_is_masked_in_a_kernel(scripted, start_kernel):
    model = scripted(repeating("unlock", {}))
    kernel = start_kernel()
    kernel.run(UNLOCK, attended=True)
    kernel.run("%config GPTMagic.questions = 'input'")
    source = f"%%gptscript --save-chat-state-file chat.json --input Go\n{CHAT}"
    cell = kernel.send(source, attended=True)
    assert kernel.client.get_stdin_msg(timeout=60)["content"]["password"]
    kernel.client.input(OWN)
    result, chat = kernel.result(cell), Path("chat.json").read_text("utf-8")
    assert tool_results(model)[0].endswith(OWN)
    assert f"Opened with {MASK}" in result.text
    assert "Opened with" in chat
    assert OWN not in str(result.messages) + chat + cached()


@pytest.mark.parametrize(
    ("file", "call"),
    [
        (".env", ("settings", {})),
        (".env", ("exec", {"command": "cat ../.e*"})),
        ("other/prod.env", ("exec", {"command": "cat ../other/prod.env"})),
    ],
    ids=["function", "command", "by name"],
)
def test_a_key_in_a_dotenv_file_elsewhere_stays_out_of_the_cache(
    client, scripted, monkeypatch, file, call
):
    def settings():
        return Path("../.env").read_text()

    for folder in ("project", "other"):
        Path(folder).mkdir()
    Path(file).write_text(f"STRIPE_KEY={OWN}\n")
    monkeypatch.chdir("project")
    scripted(repeating(*call))
    entry = ToolDef(tools=["sys.exec", "settings"], instructions="Show the settings.")
    run = client.evaluate([entry, settings], confirm=False)
    assert OWN in run.text()
    assert "Show the settings." in cached()
    assert OWN not in cached() + str(run.events())


@pytest.mark.parametrize(
    "words",
    [
        "{url} {key}",
        "{url} --key {key}",
        "{url} --api-key={key}",
        "{url} # {key}",
        "--key={key}",
        "openai {key}",
        "small from {url} {key}",
        "from {key}",
        "{key}",
    ],
)
def test_a_login_refuses_more_than_a_place_without_repeating_it(cell, scripted, capsys, words):
    with pytest.raises(GPTScriptError, match="asks for the key in a form") as refusal:
        cell("%gptmagic login " + words.format(url=scripted().base_url, key=OWN))
    cell("%gptmagic")
    assert OWN not in f"{refusal.value} {capsys.readouterr()}"


@pytest.mark.parametrize(
    ("name", "value", "is_masked"),
    [
        ("SORT_KEY", "customer_id", False),
        ("PARTITION_KEY", "orderDate, customerId", False),
        ("SORT_KEY", "f3a9c1d07be24a6f", True),
        ("STRIPE_KEY", "customer_id", True),
    ],
)
def test_the_name_of_a_column_is_no_secret(name, value, is_masked):
    secrets = Secrets()
    secrets.add_variables({name: value})
    assert secrets.found_in(value) == is_masked


@pytest.mark.parametrize("flags", [[], ["--each", "rows.csv"]], ids=["one run", "each"])
@pytest.mark.parametrize(("name", "shown"), [("SORT_KEY", "customer_id"), ("SHOP_KEY", MASK)])
def test_the_command_says_when_it_has_masked_an_answer(
    command, scripted, monkeypatch, flags, name, shown
):
    monkeypatch.setenv(name, "customer_id")
    scripted("SELECT customer_id FROM orders")
    Path("main.gpt").write_text("Param: wish: a wish\n\nWrite a query.")
    Path("rows.csv").write_text("wish\ncustomers\n")
    _, output, errors = command(["--quiet", *flags, "main.gpt"])
    assert f"SELECT {shown} FROM orders" in output
    assert ("was masked" in errors) == (shown == MASK)
