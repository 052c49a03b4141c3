"""What a lesson says when its recording cannot answer."""

import pytest

from gptmagic import GPTScriptError
from gptmagic.testing import ScriptedModel
from tests.tools.serving import deaf_port

MISSING = "tape does not exist"


def test_a_missing_folder_is_named_whether_or_not_a_model_answers(client, scripted):
    scripted("The Nile.")
    run = client.evaluate("Name a river.", recording="tape")
    assert run.text() == "The Nile."
    assert MISSING in run.notices[0]
    with pytest.raises(GPTScriptError, match=MISSING):
        client.evaluate("Name a lake.", recording="tape", replay=True).text()
    with deaf_port(listening=False) as origin, pytest.raises(GPTScriptError, match=MISSING):
        client.evaluate(f"Model: m from {origin}/v1\nName a lake.", recording="tape").text()


def test_an_edited_cell_whose_endpoint_is_gone_shows_the_edit(client):
    with ScriptedModel(["The Nile."], environ=False, models=["m"]) as model:
        header = f"Model: m from {model.base_url}\n"
        client.evaluate(f"{header}Name a river.", cache_dir="tape").text()
    assert client.evaluate(f"{header}Name a river.", recording="tape").text() == "The Nile."
    with pytest.raises(GPTScriptError, match=r"(?s)differs.*Name a lake.*Undo.*Cannot conn"):
        client.evaluate(f"{header}Name a lake.", recording="tape").text()
