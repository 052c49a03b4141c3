"""`make test-live`: each hosted provider whose key is set. These requests cost money.

GPTMAGIC_TEST_<PROVIDER>_MODEL names another model than the default, or Azure's deployment.
"""

import os

import pytest

from gptmagic.models.providers import PROVIDERS
from tests.outside.checks import check_the_doctor, check_the_readme

# Taken on import, since the fixtures of all tests hide these variables.
ENVIRONMENT = dict(os.environ)


@pytest.fixture(autouse=True, params=[name for name, p in PROVIDERS.items() if p.is_hosted])
def _provider(request, monkeypatch):
    provider = PROVIDERS[request.param]
    if not any(map(ENVIRONMENT.get, provider.key_variables)):
        pytest.skip(f"{provider.title}: {provider.key_variables[0]} is not set")
    variable = f"GPTMAGIC_TEST_{provider.name.upper()}_MODEL"
    if not (model := ENVIRONMENT.get(variable, provider.default_model)):
        pytest.fail(f"{provider.title} has no default model. Set {variable}.")
    for name in ENVIRONMENT.keys() & {*provider.key_variables, *provider.url_variables}:
        monkeypatch.setenv(name, ENVIRONMENT[name])
    monkeypatch.setenv("GPTSCRIPT_DEFAULT_MODEL", f"{model} from {provider.name}")


def test_the_readmes_cell(cell, shell):
    check_the_readme(cell, shell)


def test_the_doctor(cell, capsys):
    check_the_doctor(cell, capsys)
