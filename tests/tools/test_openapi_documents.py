"""Documents as people write them: both versions, several files, and broken or enormous ones."""

import json
from pathlib import Path

import pytest

from gptmagic import GPTScriptError
from tests.conformance.website import website
from tests.tools.serving import deaf_port

pytestmark = pytest.mark.usefixtures("allow_all")
HEAD = "openapi: 3.0.0\ninfo: {title: T, version: '1'}\n"
BODY = "paths: {/a: {post: {requestBody: {content: {application/json: {schema: %s}}}}}}\n"


@pytest.fixture(scope="module")
def site():
    with website() as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def offered(client, scripted):
    """The functions that a model is offered for a document."""

    def offered(text, name="api.yaml"):
        if text:
            Path(name).write_text(text)
        model = scripted("done")
        client.evaluate(f"Tools: {name}\nGo.").text()
        return [tool["function"] for tool in model.requests[0]["tools"]]

    return offered


@pytest.fixture
def body_schema(offered):
    return lambda *given: offered(*given)[0]["parameters"]["properties"]["requestBodyContent"]


@pytest.fixture
def send(client, site):
    """Calls a document's operation `op`, and gives the request as the server saw it."""

    def send(document, arguments, **options):
        whole = {"info": {}, "servers": [{"url": site.origin}], **document}
        Path("api.json").write_text(json.dumps(whole))
        return json.loads(client.run("api.json", sub_tool="op", input=arguments, **options).text())

    return send


def with_parameters(path, *parameters):
    operation = {"operationId": "op", "parameters": parameters}
    return {"openapi": "3.1.0", "paths": {path: {"get": operation}}}


@pytest.mark.parametrize(
    ("place", "how", "value", "path"),
    [
        ("path", {}, ["a", "b/c"], "/x/a,b%2Fc"),
        ("path", {"explode": True}, {"r": 1, "g": 2}, "/x/r=1,g=2"),
        ("path", {"style": "label", "explode": True}, [1, 2], "/x/.1.2"),
        ("path", {"style": "matrix"}, [1, 2], "/x/;v=1,2"),
        ("path", {"style": "matrix", "explode": True}, {"r": 1, "g": 2}, "/x/;r=1;g=2"),
        ("query", {}, {"r": 1, "g": False}, "/x?r=1&g=false"),
        ("query", {"style": "pipeDelimited"}, [1, 2], "/x?v=1%7C2"),
        ("query", {"style": "deepObject"}, {"r": 1}, "/x?v%5Br%5D=1"),
        ("query", {"content": {"application/json": {}}}, [1], "/x?v=%5B1%5D"),
        ("query", {}, None, "/x"),
    ],
)
def test_styles(send, place, how, value, path):
    template = "/x/{v}" if place == "path" else "/x"
    document = with_parameters(template, {"name": "v", "in": place, **how})
    assert send(document, {"v": value})["path"] == path


def test_one_name_in_two_places(send):
    document = with_parameters("/{id}", {"name": "id", "in": "path"}, {"name": "id", "in": "query"})
    assert send(document, {"id": 1, "id_query": 2})["path"] == "/1?id=2"


def test_swagger_forms_lists_and_security(send, site):
    parameters = [
        {"name": "csv", "in": "query", "type": "array"},
        {"name": "many", "in": "query", "type": "array", "collectionFormat": "multi"},
        {"$ref": "#/parameters/note"},
    ]
    document = {
        "swagger": "2.0",
        "host": site.origin.removeprefix("http://"),
        "schemes": ["http"],
        "parameters": {"note": {"name": "note", "in": "formData", "type": "string"}},
        "securityDefinitions": {
            "login": {"type": "basic"},
            "api-key": {"type": "apiKey", "in": "header", "name": "X-Probe"},
        },
        "security": [{"login": []}, {"api-key": []}],
        "paths": {"/x": {"post": {"operationId": "op", "parameters": parameters}}},
    }
    arguments = {"csv": [1, 2], "many": [1, 2], "requestBodyContent": {"note": "a b"}}
    seen = send(document, arguments, env={"GPTSCRIPT_127_0_0_1_API_KEY": "open-sesame"})
    assert (seen["path"], seen["body"]) == ("/x?csv=1%2C2&many=1&many=2", "note=a+b")
    assert set(seen) == {"method", "path", "body", "X-Probe"}


@pytest.mark.parametrize(("listening", "message"), [(False, "failed"), (True, "service_timeout")])
def test_a_server_that_is_down_or_silent(send, listening, message):
    with deaf_port(listening=listening) as origin, pytest.raises(GPTScriptError, match=message):
        send({**with_parameters("/x"), "servers": [{"url": origin}]}, {}, service_timeout=0.3)


def test_a_file_must_name_its_server(send):
    with pytest.raises(GPTScriptError, match="names no server"):
        send({**with_parameters("/x"), "servers": [{"url": "/v1"}]}, {})


def test_a_served_document_may_name_a_relative_server(client, site):
    site.files["api"] = json.dumps({**with_parameters("/x"), "servers": [{"url": "../v1"}]})
    assert '"/v1/x"' in client.run(f"{site.origin}/files/api", sub_tool="op").text()


def test_yaml_has_the_types_of_json(body_schema):
    schema = "{properties: {on: {enum: [no, 2030-01-31, 12:30, 007, 7, true]}, 200: {}}}"
    assert body_schema(HEAD + BODY % schema)["properties"] == {
        "on": {"enum": ["no", "2030-01-31", "12:30", "007", 7, True]},
        "200": {},
    }


def test_references_lead_through_files(body_schema):
    Path("parts").mkdir()
    Path("parts/bird.yaml").write_text(
        "a/b: {properties: {name: {$ref: '#/Name', description: mine}, id: {readOnly: true}}}\n"
        "Name: {type: string, description: theirs}"
    )
    schema = body_schema(HEAD + BODY % "{$ref: 'parts/bird.yaml#/a~1b'}")
    assert schema == {"properties": {"name": {"type": "string", "description": "mine"}}}


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_served_document_reaches_its_neighbours_but_no_local_file(body_schema, site, prefix):
    site.files["bird.yaml"] = "type: integer"
    site.files["api.yaml"] = HEAD + BODY % "{$ref: bird.yaml}"
    assert body_schema("", f"{site.origin}/files/api.yaml") == {"type": "integer"}

    Path("mine.yaml").write_text("Mine: {type: string}")
    site.files["api.yaml"] = HEAD + BODY % f"{{$ref: '{prefix}{Path.cwd()}/mine.yaml#/Mine'}}"
    with pytest.raises(GPTScriptError, match=r"cannot name|does not exist"):
        body_schema("", f"{site.origin}/files/api.yaml")


@pytest.mark.parametrize(
    "level",
    [
        "{{properties: {{a: *s{0}, b: *s{0}, c: *s{0}, d: *s{0}}}}}",
        "{{enum: [*s{0}, *s{0}], default: [*s{0}, *s{0}], description: [*s{0}, *s{0}]}}",
        "{{<<: [*s{0}, *s{0}, *s{0}]}}",
        "{{anyOf: [{{$ref: '#/s{0}'}}, {{$ref: '#/s{0}'}}, {{$ref: '#/s{0}'}}]}}",
    ],
    ids=["aliases", "data", "merges", "references"],
)
def test_branching_schemas_stay_small(body_schema, level):
    levels = "".join(f"s{n + 1}: &s{n + 1} {level.format(n)}\n" for n in range(60))
    schema = body_schema(f"{HEAD}s0: &s0 {{type: string}}\n{levels}{BODY % '*s60'}")
    assert len(json.dumps(schema)) < 60_000


@pytest.mark.parametrize("schema", ["&me {items: *me}", "{$ref: '#/loop'}"])
def test_a_schema_may_be_its_own_content(body_schema, schema):
    assert body_schema(f"{HEAD}loop: {{$ref: '#/loop'}}\n{BODY % schema}") in ({}, {"items": {}})


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("paths: {/a: [", "not valid JSON or YAML.*line"),
        ("paths:\n" + "- " * 200_000, "nested too deeply"),
        ("paths: 7", "no operation"),
        (BODY % "{$ref: '#/gone'}", "#/gone, which does not exist"),
    ],
    ids=["syntax", "depth", "empty", "reference"],
)
def test_a_broken_document_is_explained(offered, rest, message):
    with pytest.raises(GPTScriptError, match=message):
        offered(HEAD + rest)


def test_wrong_shapes_and_repeated_names_do_no_harm(offered):
    odd = "{operationId: a/b, parameters: [7, {in: [1]}], servers: x, security: 1, requestBody: []}"
    functions = offered(f"{HEAD}paths: {{/a: {{get: {odd}, put: {odd}}}, /b: null}}")
    assert [function["name"] for function in functions] == ["aB", "aB2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package.json", '{"dependencies": {"swagger": "2.0"}}'),
        ("settings.yaml", "openapi: 3.0.0\nport: 80"),
        ("notes.md", "An example:\n\nopenapi: 3.0.0\npaths: [\n"),
    ],
)
def test_other_files_stay_text(client, name, text):
    Path(name).write_text(text)
    assert client.run(name).text() == text


def with_body(media_type, schema=None, **more):
    content = {media_type: {"schema": schema or {"type": "object"}, **more}}
    operation = {"operationId": "op", "requestBody": {"content": content}}
    return {"openapi": "3.0.3", "paths": {"/x": {"post": operation}}}


@pytest.mark.parametrize(
    ("encoding", "value", "sent"),
    [
        ({"style": "deepObject", "explode": True}, {"a": 1}, "v%5Ba%5D=1"),
        ({"explode": True}, {"a": 1, "b": 2}, "a=1&b=2"),
        ({"explode": False}, [1, 2], "v=1%2C2"),
        ({"style": "pipeDelimited"}, [1, 2], "v=1%7C2"),
        ({}, [1, 2], "v=1&v=2"),
        ({}, {"a": 1}, "v=%7B%22a%22%3A1%7D"),
    ],
)
def test_a_form_follows_its_encoding(send, encoding, value, sent):
    document = with_body("application/x-www-form-urlencoded", encoding={"v": encoding})
    assert send(document, {"requestBodyContent": {"v": value}})["body"] == sent


def test_each_part_of_a_multipart_form_has_its_type(send):
    encoding = {"table": {"contentType": "text/*, text/csv"}}
    form = {"meta": {"a": 1}, "table": "a,b", "title": "Tides"}
    body = send(with_body("multipart/form-data", encoding=encoding), {"requestBodyContent": form})
    assert '"meta"\r\nContent-Type: application/json\r\n\r\n{"a":1}' in body["body"]
    assert '"table"\r\nContent-Type: text/csv\r\n\r\na,b' in body["body"]
    assert '"title"\r\n\r\nTides' in body["body"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{type: string, nullable: true}", {"type": ["string", "null"]}),
        ("{nullable: true}", {}),
        (
            "{minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false}",
            {"exclusiveMinimum": 0, "maximum": 9},
        ),
    ],
)
def test_the_keywords_of_3_0_become_json_schema(body_schema, written, meant):
    assert body_schema(HEAD + BODY % written) == meant


def test_keywords_beside_a_ref_apply_from_3_1_on(body_schema):
    inner = "{$ref: '#/x/B', maximum: 20, minimum: 1}"
    text = BODY % f"{{$ref: '#/x/A', properties: {{b: {inner}}}, required: [b]}}"
    text += "x: {A: {properties: {a: {}}, required: [a]}, B: {maximum: 9, minimum: 0}}"
    assert body_schema(HEAD + text) == {"properties": {"a": {}}, "required": ["a"]}
    assert body_schema(HEAD.replace("3.0.0", "3.1.0") + text) == {
        "properties": {"a": {}, "b": {"minimum": 1, "maximum": 9}},
        "required": ["a", "b"],
    }


def test_only_swagger_offers_accept_and_authorization(offered):
    headers = [{"in": "header", "name": name} for name in ("Accept", "authorization", "X-Note")]
    document = {**with_parameters("/x", *headers), "info": {}}
    [operation] = offered(json.dumps(document))
    assert list(operation["parameters"]["properties"]) == ["X-Note"]
    [operation] = offered(json.dumps({"swagger": "2.0", "paths": document["paths"]}))
    assert list(operation["parameters"]["properties"]) == ["Accept", "authorization", "X-Note"]
