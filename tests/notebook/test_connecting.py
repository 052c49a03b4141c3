"""`%gptmagic`, its login and its doctor."""

import socket
from unittest.mock import Mock

import pytest

from gptmagic import GPTScriptError
from tests.tools.serving import deaf_port

TYPED = "sk-typed-in-a-form"


@pytest.fixture
def typing(monkeypatch):
    """Sets what the user types into a password field."""
    return lambda key: monkeypatch.setattr("getpass.getpass", lambda label: key)


@pytest.fixture
def closed_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}/v1"


def test_a_login_says_where_the_key_goes_and_becomes_the_default(
    cell, scripted, typing, monkeypatch, capsys
):
    usual, groq = scripted("usual"), scripted("groq", environ=False)
    monkeypatch.setenv("GROQ_BASE_URL", groq.base_url)
    typing(f" {TYPED}\n")
    cell("%gptmagic login groq\n%gptmagic")
    cell("%%gptscript\nOne.")
    cell("%gptmagic credentials forget")
    cell("%%gptscript\nTwo.")
    shown = capsys.readouterr().out
    assert f"It will go to Groq at {groq.base_url} alone." in shown
    assert "Keys:    openai (OPENAI_API_KEY), groq (%gptmagic login)\n" in shown
    assert TYPED not in shown
    assert [r["model"] for r in groq.requests] == ["openai/gpt-oss-120b"]
    assert [h["Authorization"] for h in groq.headers] == [f"Bearer {TYPED}"]
    assert [h["Authorization"] for h in usual.headers] == ["Bearer scripted-key"]


def test_a_login_to_a_url_needs_no_key_and_replaces_an_earlier_choice(cell, scripted, typing):
    usual, own = scripted(), scripted("1", "2", models=["solo"], environ=False)
    typing("")
    cell("%config GPTMagic.default_model = 'local'")
    cell(f"%gptmagic login {own.base_url}")
    cell("%%gptscript\nOne.")
    cell(f"%gptmagic login other from {own.base_url}")
    cell("%%gptscript\nTwo.")
    assert [request["model"] for request in own.requests] == ["solo", "other"]
    assert "scripted-key" not in str(own.headers[0])
    assert usual.requests == []


def test_a_bare_login_mends_the_key_of_the_provider_in_use(cell, scripted, typing, monkeypatch):
    model = scripted("ok", environ=False)
    monkeypatch.setenv("MISTRAL_BASE_URL", model.base_url)
    monkeypatch.setenv("GPTSCRIPT_DEFAULT_MODEL", "small from mistral")
    typing(TYPED)
    cell("%gptmagic login")
    cell("%%gptscript\nGo.")
    assert model.requests[0]["model"] == "small"
    assert model.headers[0]["Authorization"] == f"Bearer {TYPED}"


@pytest.mark.parametrize(
    ("words", "key", "message"),
    [
        ("sk-pasted-here", TYPED, "A key in a cell"),
        ("antropic", TYPED, "Did you mean 'anthropic'"),
        ("azure", TYPED, "Set AZURE_OPENAI_ENDPOINT"),
        ("anthropic", "", "No key was entered"),
        ("anthropic", "sk-cut…", "Copy it again"),
    ],
)
def test_a_bad_login_changes_nothing(cell, typing, capsys, words, key, message):
    typing(key)
    with pytest.raises(GPTScriptError, match=message):
        cell(f"%gptmagic login {words}")
    cell("%gptmagic")
    assert "Keys:    none" in capsys.readouterr().out


def test_a_login_with_nobody_there_names_the_variable_to_set(cell, monkeypatch):
    monkeypatch.setattr("getpass.getpass", Mock(side_effect=EOFError))
    with pytest.raises(GPTScriptError, match="and set ANTHROPIC_API_KEY instead") as failure:
        cell("%gptmagic login anthropic")
    assert "--answer" not in str(failure.value)


def test_a_401_names_the_place_that_the_key_came_from(cell, scripted, typing):
    scripted(lambda _: {"status": 401})
    with pytest.raises(GPTScriptError, match="Check the key in OPENAI_API_KEY"):
        cell("%%gptscript\nGo.")
    typing("scripted-key")
    cell("%gptmagic login")
    with pytest.raises(GPTScriptError, match="came from %gptmagic login") as caught:
        cell("%%gptscript\nGo.")
    assert "OPENAI_API_KEY" not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "value", "problem"),
    [
        ("OPENAI_BASE_URL", "localhost:11434", "not the URL of an endpoint"),
        ("OPENAI_BASE_URL", "{closed}", "Cannot connect"),
        ("OPENAI_BASE_URL", "{several}", "offers a, b"),
        ("GPTSCRIPT_DEFAULT_MODEL", "m from anthropic", "Set ANTHROPIC_API_KEY"),
        ("GPTSCRIPT_DEFAULT_MODEL", "m from nowhere", "no provider"),
        ("GPTMAGIC_TIMEOUT", "soon", "positive number"),
    ],
)
def test_the_status_shows_a_problem_and_does_not_raise(
    cell, scripted, closed_url, monkeypatch, capsys, variable, value, problem
):
    several = scripted(models=["a", "b"], environ=False).base_url
    monkeypatch.setenv(variable, value.format(closed=closed_url, several=several))
    cell("%gptmagic")
    assert problem in capsys.readouterr().out.partition("Problem: ")[2]


def test_the_status_lists_a_key_that_it_does_not_use(cell, monkeypatch, capsys):
    monkeypatch.setenv("GOOGLE_API_KEY", "a-google-key")
    cell("%gptmagic")
    shown = capsys.readouterr().out
    assert "Model:   granite" in shown
    assert "Keys:    google (GOOGLE_API_KEY)\n" in shown


def test_the_doctor_asks_afresh_and_says_what_works(cell, scripted, capsys):
    call = {"calls": [("tide", {"harbour": "Bergen"})]}
    model = scripted("Hello.", call, "At 14:05.", '{"city": "Oslo"}', "Hello.", "Noon.", "A", "B")
    cell("%gptmagic doctor")
    assert capsys.readouterr().out.count(" works (") == 3
    cell("%gptmagic doctor")
    shown = capsys.readouterr().out
    assert "A plain request works" in shown
    assert "A tool call fails: The model did not call the tool" in shown
    assert "A typed answer fails" in shown
    assert len(model.requests) == 8


def test_the_doctor_stops_when_nothing_gets_through(cell, scripted, capsys):
    model = scripted({"status": 401})
    cell("%gptmagic doctor other")
    assert "Check the key in OPENAI_API_KEY" in capsys.readouterr().out
    assert [request["model"] for request in model.requests] == ["other"]


def test_the_status_of_a_silent_server_names_no_limit_that_it_ignores(cell, monkeypatch, capsys):
    monkeypatch.setattr("gptmagic.notebook.status._LISTING_SECONDS", 0.2)
    with deaf_port(listening=True) as origin:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{origin}/v1")
        cell("%gptmagic")
    said = capsys.readouterr().out
    assert "did not list its models within 0.2 s" in said
    assert "service_timeout" not in said


def test_the_advice_to_replace_a_login_leads_to_the_same_model(cell, scripted, monkeypatch):
    groq = scripted("groq", environ=False)
    monkeypatch.setenv("GROQ_BASE_URL", groq.base_url)
    monkeypatch.setattr("getpass.getpass", Mock(side_effect=EOFError))
    with pytest.raises(GPTScriptError, match="set GROQ_API_KEY") as raised:
        cell("%gptmagic login llama from groq")
    monkeypatch.setenv("GROQ_API_KEY", TYPED)
    cell(str(raised.value).partition("Write ")[2].removesuffix(" there."))
    cell("%%gptscript\nGo.")
    assert groq.requests[0]["model"] == "llama"
