"""Schemas, as they are rewritten for llama.cpp and as the embedded model keeps them."""

import json
import random
import re
from datetime import timedelta
from typing import Annotated, Literal

import pytest
from pydantic import UUID4, AnyUrl, Field, create_model

from gptmagic import Agent
from gptmagic.models.local import is_installed
from gptmagic.models.local.patterns import simplified
from gptmagic.models.local.schemas import with_enforceable_schemas
from gptmagic.models.local.weights import locate
from gptmagic.models.messages import Request, ToolSpec
from tests.support import require

PATTERNS = [
    *(r"^\d{2}$", r"^[\d\s]+$", r"^\D\W?\S$", r"^[^\W\d]+$", r"^\w+$", r"^.{2,3}$", r"^[^a]*$"),
    *(r"a\d", r"^a", r"1$", r"^a|1$", r"(^a|b)1", r"\Aa*?\Z", r"", r"^$", r"^(a|)(?:b1)*$"),
    *(r"(?i)^[^a]B$", r"^(?i:a)b$", r"(?s)^.$", r"(?x) ^ a \. $", r"^(?P<n>a)+\-$", r"^é+$"),
    *(r'^"\\?$', r'^["\\\n]+$', r"^[\]\-^]$", r"^(a{2}){1,2}$", r"^a{0,5000}$", r"^\x01$"),
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_simplified_pattern_matches_the_same_strings(pattern):
    chance = random.Random(0)
    texts = {"".join(chance.choices('aAb1é .-]"\\\n', k=n % 5)) for n in range(5000)}
    texts = {text for text in texts if not text.endswith("\n")}  # before which Python's $ matches
    texts |= {"\x01"} if "x01" in pattern else set()
    plain, in_json = (simplified(pattern, as_json=as_json) for as_json in (False, True))
    expected = {text for text in texts if re.search(pattern, text)}

    assert expected
    assert {text for text in texts if re.fullmatch(plain, text)} == expected
    spelled = {text: json.dumps(text, ensure_ascii=False)[1:-1] for text in texts}
    assert {text for text in texts if re.fullmatch(in_json, spelled[text])} == expected
    assert not re.search(r"\\[^xU]|\(\?", in_json)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"^(?!0)\d\b$", "^[0-9]$"),
        (r"^(?<n>[[:digit:]])\z", "^[0-9]$"),
        (r"^(?!^[-+.]*$)\d*", "^[0-9]*$"),
        (r"^\p{Greek}$", None),
        ("(", None),
    ],
)
def test_what_a_grammar_cannot_check_is_left_out(pattern, expected):
    assert simplified(pattern, as_json=True) == expected


def test_what_the_server_would_refuse_in_a_tool_does_not_cost_the_rest():
    refused = [True, {"$ref": "#"}, {"$ref": "#/$defs/Gone"}, {"type": "file"}, {"enum": []}]
    given = {"anyOf": [*refused, {"$ref": "#/$defs/Zip"}], "$defs": {"Zip": {"pattern": r"^\d$"}}}
    (tool,) = with_enforceable_schemas(Request((), (ToolSpec("ship", "", given),))).tools

    assert tool.parameters["anyOf"] == [{}] * len(refused) + [{"$ref": "#/$defs/Zip"}]
    assert tool.parameters["$defs"] == {"Zip": {"pattern": "^[0-9]$"}}


def text(pattern, **more):
    return Annotated[str, Field(pattern=pattern, **more)]


@pytest.mark.parametrize(
    "fields",
    [
        {"zip": text(r"^\d{5}$"), "odd": text(r'^é{2}"\\\.$'), "id": UUID4, "wait": timedelta},
        {
            "total": Annotated[float, Field(ge=0, le=1)],
            "city": text(r"^[A-Z]\w*$", max_length=2),
            "site": AnyUrl,
            "counts": dict[Literal["x"], Annotated[int, Field(multiple_of=7)]],
        },
    ],
    ids=["converter", "llguidance"],
)
def test_the_embedded_model_keeps_a_schema_at_its_first_try(fields):
    require(
        is_installed() and locate("local").is_present,
        "the embedded model is not prepared: run `python -m gptmagic.models.local`",
    )
    schema = create_model("Order", **{name: (kind, ...) for name, kind in fields.items()})
    agent = Agent("Max Tokens: 150\n\nExtract the data.", schema=schema, model="local")
    run = agent.start("Send it to 89073 Ulm in 2 days, total 19.90. See https://ulm.example")

    assert isinstance(run.answer, schema)
    assert len(run.steps) == 1
