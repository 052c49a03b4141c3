"""What is Colab's alone. `make test-colab` runs these, and the kernel's tests, on its versions."""

import sys
from types import SimpleNamespace

import pytest

SECRET = "gsk-kept-by-colab"
TYPED = "gsk-typed-in-a-form"


class ColabError(Exception):
    pass


class SecretNotFoundError(ColabError):
    pass


@pytest.fixture
def secrets(monkeypatch):
    """Imitates `google.colab.userdata`, with the values or errors of this dict."""
    secrets = {}

    def get(name):
        if isinstance(value := secrets.get(name, SecretNotFoundError(name)), Exception):
            raise value
        return value

    userdata = SimpleNamespace(get=get, SecretNotFoundError=SecretNotFoundError)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab.userdata", userdata)
    monkeypatch.setitem(sys.modules, "google.colab.errors", SimpleNamespace(Error=ColabError))
    monkeypatch.setattr("getpass.getpass", lambda label: TYPED)
    return secrets


@pytest.mark.parametrize(
    ("held", "key", "said"),
    [
        ({"GROQ_API_KEY": f"{SECRET}\n"}, SECRET, "The key is Colab's secret GROQ_API_KEY."),
        ({"OPENAI_API_KEY": SECRET}, TYPED, "add GROQ_API_KEY to Colab's secrets"),
        ({"GROQ_API_KEY": ""}, TYPED, "add GROQ_API_KEY to Colab's secrets"),
        ({"GROQ_API_KEY": ColabError("No access.")}, TYPED, "Colab gave no key. No access."),
    ],
    ids=["its own", "another's", "empty", "refused"],
)
def test_a_login_takes_the_providers_secret_or_else_asks(
    cell, scripted, secrets, monkeypatch, capsys, held, key, said
):
    model = scripted("Hello.", environ=False)
    monkeypatch.setenv("GROQ_BASE_URL", model.base_url)
    secrets.update(held)
    cell("%gptmagic login groq\n%gptmagic")
    cell("%%gptscript\nSay hello.")
    shown = capsys.readouterr().out
    assert said in shown
    assert key not in shown
    assert [headers["Authorization"] for headers in model.headers] == [f"Bearer {key}"]


def test_a_server_at_a_url_gets_no_providers_secret(cell, scripted, secrets):
    model = scripted("Hello.", models=["solo"], environ=False)
    secrets["OPENAI_API_KEY"] = SECRET
    cell(f"%gptmagic login {model.base_url}")
    cell("%%gptscript\nSay hello.")
    assert model.headers[-1]["Authorization"] == f"Bearer {TYPED}"
