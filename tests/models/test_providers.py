import pytest

from gptmagic import GPTScript, GPTScriptError
from gptmagic.models.providers import PROVIDERS
from gptmagic.models.routing import api_keys, choose_route, named_place
from gptmagic.options import Options

KEYS = {provider.key_variables[0]: f"key-of-{name}" for name, provider in PROVIDERS.items()}


def route(model="", env=None, **options):
    return choose_route(model, Options.resolve(options, env or {}))


@pytest.mark.parametrize(
    ("name", "url", "protocol"),
    [
        ("openai", "https://api.openai.com/v1", "responses"),
        ("azure", "https://mine.example/openai/v1", "chat"),
        ("anthropic", "https://api.anthropic.com", "anthropic"),
        ("google", "https://generativelanguage.googleapis.com", "google"),
        ("openrouter", "https://openrouter.ai/api/v1", "chat"),
        ("groq", "https://api.groq.com/openai/v1", "chat"),
        ("mistral", "https://api.mistral.ai/v1", "chat"),
        ("deepseek", "https://api.deepseek.com/v1", "chat"),
        ("ollama", "http://localhost:11434/v1", "chat"),
        ("lmstudio", "http://localhost:1234/v1", "chat"),
    ],
)
def test_each_provider_has_its_address_its_protocol_and_only_its_key(name, url, protocol):
    env = KEYS | {"AZURE_OPENAI_ENDPOINT": "https://mine.example/"}
    for spelling in (f"m:7b from {name}", f"m:7b from {name.title()}", f"{name}:m:7b"):
        found = route(spelling, env)
        assert (found.model, found.base_url, found.protocol) == ("m:7b", url, protocol)
        assert found.api_key == f"key-of-{name}"
    others = {variable: key for variable, key in KEYS.items() if key != f"key-of-{name}"}
    assert route(f"m from {name}", others).api_key == ""
    assert f"key-of-{name}" in api_keys(Options(env=env))


@pytest.mark.parametrize(
    ("name", "variable", "value", "url"),
    [
        ("ollama", "OLLAMA_HOST", "box", "http://box:11434/v1"),
        ("ollama", "OLLAMA_HOST", "127.0.0.1:99", "http://127.0.0.1:99/v1"),
        ("ollama", "OLLAMA_HOST", ":99", "http://localhost:99/v1"),
        ("ollama", "OLLAMA_HOST", "https://box", "https://box/v1"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://gate/claude/v1/", "https://gate/claude"),
        ("google", "GOOGLE_GEMINI_BASE_URL", "https://gate/v1beta", "https://gate"),
        ("groq", "GROQ_BASE_URL", "https://gate?team=a", "https://gate/openai/v1?team=a"),
    ],
)
def test_a_providers_variable_moves_it(name, variable, value, url):
    assert route(f"m from {name}", {variable: value}).base_url == url


@pytest.mark.parametrize(
    "options", [{"base_url": "http://localhost:11434/v1"}, {"default_model_provider": "ollama"}]
)
def test_on_a_server_of_ones_own_a_prefix_is_part_of_the_name(options):
    found = route("mistral:7b", KEYS, **options)
    assert (found.model, found.base_url) == ("mistral:7b", "http://localhost:11434/v1")


def test_another_providers_key_does_not_start_spending():
    assert route(env={k: v for k, v in KEYS.items() if k != "OPENAI_API_KEY"}).is_local


@pytest.mark.parametrize(
    "options",
    [{"model": "groq:"}, {"model": "from groq"}, {"default_model_provider": "groq"}],
)
def test_a_provider_alone_means_its_default_model(options):
    assert route(**options).model == "openai/gpt-oss-120b"


def test_both_spellings_count_as_a_tools_own_choice_of_server():
    names = ("m from groq", "groq:m", "m", "llama:7b")
    assert [named_place(name, Options()) for name in names] == ["groq", "groq", "", ""]


def test_a_misspelt_provider_is_explained():
    with pytest.raises(GPTScriptError, match=r"no provider 'antropic'. Did you mean 'anthropic'"):
        route("m from antropic")


def test_model_is_another_name_for_default_model(scripted):
    model = scripted("1", "2", "3")
    with GPTScript(model="a") as client:
        client.evaluate("Go.").text()
        client.evaluate("Go.", default_model="b").text()
    with GPTScript(default_model="a") as client:
        client.evaluate("Go.", model="c").text()
    assert [request["model"] for request in model.requests] == ["a", "b", "c"]
