import pytest

from gptmagic import GPTScript, GPTScriptError
from gptmagic.models import local
from gptmagic.models.routing import OPENAI_URL, choose_route
from gptmagic.options import Options


def test_the_script_outranks_the_option_which_outranks_the_environment(client, scripted):
    model = scripted("1", "2", "3")
    client.evaluate("Model: by-script\nGo.", default_model="by-option").text()
    client.evaluate("Go.", default_model="by-option").text()
    client.evaluate("Go.").text()
    assert [r["model"] for r in model.requests] == ["by-script", "by-option", "scripted"]


def test_a_key_alone_means_openai_and_nothing_means_the_embedded_model():
    route = choose_route("", Options(api_key="sk-anything"))
    assert (route.model, route.base_url, route.protocol) == ("gpt-6.2-sol", OPENAI_URL, "responses")
    assert choose_route("", Options()).is_local


def test_a_base_url_alone_takes_the_only_model(client, scripted):
    model = scripted("ok", models=["solo"], environ=False)
    client.evaluate("Go.", base_url=model.base_url).text()
    assert model.requests[0]["model"] == "solo"


def test_several_models_are_listed_for_the_user_to_choose(client, scripted):
    model = scripted(models=["b", "a"], environ=False)
    assert client.list_models(base_url=model.base_url) == ["a", "b"]
    with pytest.raises(GPTScriptError, match=r"offers a, b\. Name one"):
        client.evaluate("Go.", base_url=model.base_url).text()


def test_another_provider_gets_its_own_key_and_never_the_default(client, scripted):
    model = scripted("1", "2")
    script = f"Cache: false\nModel: m from {model.base_url}\nGo."
    client.evaluate(script).text()
    client.evaluate(script, env={"GPTSCRIPT_PROVIDER_127_0_0_1_API_KEY": "its-own-key"}).text()
    assert [h["Authorization"] for h in model.headers] == ["Bearer none", "Bearer its-own-key"]


def test_without_the_extra_the_error_gives_three_ways_on(client, monkeypatch):
    monkeypatch.setattr("gptmagic.models.local.startup.find_spec", lambda name: None)
    monkeypatch.setattr("gptmagic.models.local.startup._servers", {})  # other tests leave one up
    assert not local.is_installed()
    with pytest.raises(GPTScriptError, match=r"(?s)OPENAI_API_KEY.*OPENAI_BASE_URL.*\[local\]"):
        client.evaluate("Go.").text()


def test_a_base_url_without_a_scheme_is_explained():
    with GPTScript(base_url="localhost:11434") as client, pytest.raises(GPTScriptError) as caught:
        client.evaluate("Go.").text()
    assert "http://localhost:11434/v1" in str(caught.value)


def test_only_the_default_endpoint_gets_the_environments_headers(client, scripted, monkeypatch):
    model = scripted("1", "2")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: hush\nauthorization: Bearer hush")
    monkeypatch.setenv("OPENAI_ORG_ID", "hush")
    client.evaluate("Go.").text()
    client.evaluate(f"Model: m from {model.base_url}\nGo.").text()
    assert [str(headers).count("hush") for headers in model.headers] == [3, 0]
