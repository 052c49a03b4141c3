"""What the model is told of tools and variables, and how values then cross."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

import pandas as pd
import pytest
from fastapi import FastAPI
from mcp.server.mcpserver import MCPServer

from gptmagic import ToolDef
from gptmagic.agentscript import parse_script
from tests.agentscript.planning.replies import planning, told
from tests.tools.serving import serving


@dataclass
class Booking:
    berth: int
    day: date
    note: str | None = None


def book(boat: str, day: date, size: Literal["small", "large"] = "small") -> list[Booking]:
    """Book a berth. */

    Args:
        boat: Its name.

    Returns:
        The bookings so far.
    """
    return [Booking(len(boat), day, size)]


@pytest.fixture
def declared(client, scripted):
    def declarations(tools=(), variables=None):
        model = scripted(planning("const result = 1"))
        client.plan("Go.", tools, variables).text()
        text = told(model).partition("```ts\n")[2].partition("\n```")[0]
        assert parse_script(text).ast == []  # it is TypeScript, and only declares
        return text

    return declarations


@pytest.mark.usefixtures("allow_all")
def test_a_function_is_declared_with_its_types_and_words(declared):
    assert declared([book]) == (
        "/** Book a berth. * /\n * @param boat Its name.\n * @returns The bookings so far. */\n"
        'declare function book(boat: string, day: Date, size?: "small" | "large"): '
        "Array<{ berth: number; day: Date; note?: string | null }>;"
    )


@pytest.mark.usefixtures("allow_all")
def test_a_dotted_name_is_a_namespace_and_many_parameters_are_an_object(declared):
    def wide(a: int, b: int, c: int, d: int, e: tuple[int, str]): ...

    text = declared(["sys.http.get", wide])
    assert "declare namespace sys.http { function get(url: string): string; }" in text
    assert "wide(args: { a: number; b: number; c: number; d: number; e: [number, string] })" in text


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ("secret", "string"),
        ([], "any[]"),
        ([1, None, "a"], "Array<null | number | string>"),
        ({"when": date(2026, 1, 1), "$x y": True}, '{ when: Date; "$x y": boolean }'),
        ([{"a": 1}, {"a": 2, "b": [[1.5]]}], "Array<{ a: number; b?: Array<number[]> }>"),
        ({f"name {n}": n for n in range(13)}, "Record<string, number>"),
        (pd.DataFrame({"tide": [1.5, float("nan")]}), "Array<{ tide: null | number }>"),
    ],
)
@pytest.mark.usefixtures("allow_all")
def test_a_variable_is_declared_by_its_shape(declared, value, shape):
    assert declared(variables={"x": value}) == f"declare const x: {shape};"


@pytest.mark.parametrize(
    "arguments",
    [
        "'Tern', noon, 'large'",
        "'Tern', '2026-05-17', {size: 'large'}",
        "{boat: 'Tern', day: noon, size: 'large'}",
    ],
)
def test_arguments_go_by_position_or_name_and_dates_stay_dates(client, arguments):
    code = f"const result = book({arguments})[0]"
    run = client.plan(tools=[book], variables={"noon": datetime(2026, 5, 17, 12)}, code=code)
    assert run.json()["day"] == "2026-05-17T00:00:00+00:00"
    assert run.plan.result == {
        "berth": 4,
        "day": datetime(2026, 5, 17, tzinfo=UTC),
        "note": "large",
    }


def test_a_result_keeps_its_type_and_its_whole_length(client):
    def text():
        return "[1]"

    def frame():
        return pd.DataFrame({"n": range(5_000)})

    code = "const result = [text(), frame().length]"
    assert client.plan(tools=[text, frame], code=code).json() == ["[1]", 5_000]


def test_an_object_goes_to_an_object_s_parameter_and_days_may_be_nested(client):
    def store(item: dict, days: list[date] = ()):
        return [item, len(days)]

    code = "const result = [store({item: 'rope'}), store({}, [new Date()])]"
    assert client.plan(tools=[store], code=code).json() == [[{"item": "rope"}, 0], [{}, 1]]


@pytest.mark.usefixtures("allow_all")
def test_services_are_declared_by_their_schemas_and_give_data(client, declared):
    app, server = FastAPI(), MCPServer("harbour", log_level="CRITICAL")

    @app.get("/bookings", operation_id="overHttp")
    @server.tool(name="overMcp")
    def bookings(count: int) -> list[Booking]:
        return [Booking(n, date(2026, 5, 17)) for n in range(count)]

    @app.get("/version", operation_id="httpVersion")
    @server.tool(name="mcpVersion")
    def version() -> str:
        return "1.10"

    with serving(app) as web, serving(server.streamable_http_app()) as origin:
        mcp = ToolDef(name="port", instructions=f'#!mcp\n{{"url": "{origin}/mcp"}}')
        tools = [mcp, f"{web}/openapi.json"]
        assert declared(tools).count("(count: number): Array<{ berth: number; day: Date;") == 2
        code = """const result = [overMcp(2).length, overMcp(1)[0].day.getFullYear(), mcpVersion(),
            overHttp(2).length, overHttp(1)[0].day.getFullYear(), httpVersion()]"""
        assert client.plan(tools=tools, code=code).json() == [2, 2026, "1.10"] * 2
        client.close()
