"""A schema that a provider would narrow or refuse is left to the instructions."""

import json
from datetime import date
from typing import Any, Literal

import pytest
from pydantic import BaseModel, create_model

from gptmagic import Agent
from tests.models.test_protocols import MODELS, vendors
from tests.models.vendors import Says

__all__ = ["vendors"]


class Heading(BaseModel):
    below: list["Heading"]


def form(size, kind, default=...):
    return create_model("Form", **{f"field{n}": (kind, default) for n in range(size)})


def ask(vendors, kind, value, protocol="anthropic"):
    """The `value` as it comes back in a field of that `kind`."""
    vendors.replies = [Says(json.dumps({"value": value}))]
    schema = create_model("Answer", value=(kind, ...))
    answer = Agent("Fill it in.", schema=schema, model=MODELS[protocol])("some text")
    return answer.model_dump(mode="json", exclude_unset=True)["value"]


UNENFORCEABLE = {
    "dict": (dict[str, int], {"gull": 2}),
    "bare dict": (dict, {"gull": 2}),
    "nested dict": (list[dict[Literal["gull"], int] | None], [{"gull": 2}]),
    "tuple": (tuple[float, str], [60.4, "N"]),
    "any": (Any, 3),
    "bare list": (list, [3]),
    "recursion": (Heading, {"below": [{"below": []}]}),
    "25 optional": (form(25, int, 0), {"field0": 1}),
    "17 unions": (form(17, int | None), {f"field{n}": n for n in range(17)}),
}


@pytest.mark.parametrize(("kind", "value"), UNENFORCEABLE.values(), ids=list(UNENFORCEABLE))
def test_anthropic_gets_such_a_schema_in_the_instructions_alone(vendors, kind, value):
    assert ask(vendors, kind, value) == value
    [request] = vendors.requests
    assert "format" not in request.get("output_config", {})
    assert '"value"' in request["system"][0]["text"]


@pytest.mark.parametrize(("kind", "value"), UNENFORCEABLE.values(), ids=list(UNENFORCEABLE))
def test_google_takes_such_a_schema(vendors, kind, value):
    assert ask(vendors, kind, value, "google") == value


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (list[Literal["a", "b"]] | None, ["a"]),
        (date, "2020-02-29"),
        (form(24, int, 0), {"field0": 1}),
        (form(16, int | None), {f"field{n}": n for n in range(16)}),
    ],
)
def test_anthropic_enforces_any_other_schema(vendors, kind, value):
    assert ask(vendors, kind, value) == value
    assert vendors.requests[0]["output_config"]["format"]["schema"]["required"] == ["value"]
