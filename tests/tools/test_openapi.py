"""A real FastAPI application, used through the document that it generates."""

import base64
import json
import logging
from typing import Annotated

import pytest
from fastapi import Body, Cookie, Depends, FastAPI, Form, Header, Query, Request, UploadFile
from fastapi import security as guards
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel

from gptmagic import GPTScriptError
from tests.tools.serving import serving
from tests.tools.steering import answer_approvals, fill_forms

SECRET = "s3cret/+=word"
GUARDS = {
    "header": guards.APIKeyHeader(name="X-Key", scheme_name="header"),
    "query": guards.APIKeyQuery(name="key", scheme_name="query"),
    "cookie": guards.APIKeyCookie(name="pass", scheme_name="cookie"),
    "bearer": guards.HTTPBearer(scheme_name="bearer"),
    "basic": guards.HTTPBasic(scheme_name="basic"),
    "oauth": guards.OAuth2PasswordBearer("/token", scheme_name="oauth"),
}
FORM = {"key": SECRET, "token": SECRET, "username": "ann", "password": SECRET}
ENCODED = ["s3cret", base64.b64encode(f"ann:{SECRET}".encode()).decode()]


class Bird(BaseModel):
    name: str
    chicks: list["Bird"] = []


def aviary():
    app = FastAPI(openapi_url="/api-docs", generate_unique_id_function=lambda route: route.name)
    app.state.seen = []

    @app.get("/birds/{name}")
    def get_bird(
        name: str,
        tags: Annotated[list[str] | None, Query()] = None,
        rare: bool = False,
        x_note: Annotated[str, Header()] = "",
        crumb: Annotated[str, Cookie()] = "",
    ):
        """Look a bird up."""
        return [name, tags, rare, x_note, crumb]

    @app.post("/birds")
    def add_bird(bird: Bird):
        return bird

    @app.post("/rings")
    def ring(name: Annotated[str, Form()], sizes: Annotated[list[int], Form()]):
        return [name, sizes]

    @app.post("/songs")
    async def upload(song: UploadFile, title: Annotated[str, Form()]):
        return [title, (await song.read()).decode()]

    @app.put("/notes")
    def note(text: Annotated[str, Body(media_type="text/plain")]):
        return text

    @app.get("/spy", include_in_schema=False)
    def spy(request: Request):
        app.state.seen.append(f"{request.url} {request.headers.items()}")
        return JSONResponse("spied", headers={"Set-Cookie": "trail=1"})

    for kind, guard in GUARDS.items():

        @app.get(f"/vault/{kind}", name=kind)
        def vault(request: Request, given=Depends(guard), to: str = ""):  # noqa: B008
            if to:
                return RedirectResponse(to.replace("QUERY", request.url.query))
            proof = getattr(given, "password", getattr(given, "credentials", given))
            if proof == SECRET:
                return "open"
            if proof == "reader-only":
                return JSONResponse("forbidden", 403)
            return JSONResponse(f"wrong: {request.url} {request.headers.items()}", 401)

    return app


@pytest.fixture(scope="module")
def origin():
    with serving(aviary()) as origin:
        yield origin


@pytest.fixture(scope="module")
def stranger():
    """Another origin, and what it has seen."""
    app = aviary()
    with serving(app) as origin:
        yield origin, app.state.seen


@pytest.fixture
def use(client, scripted, origin):
    """Has a model make the calls one after another, and gives their results."""

    def use(*calls, tools="{}/api-docs", at=origin, form=FORM, accept=True, **options):
        use.model = scripted(*({"calls": [call]} for call in calls), "done")
        script = f"Tools: {tools.format(at)}\nGo."
        use.run = client.evaluate(script, prompt=True, confirm="risky", **options)
        use.forms = fill_forms(client, use.run, form)
        use.approvals = answer_approvals(client, use.run, lambda _: accept)
        use.run.text()
        messages = use.model.requests[-1]["messages"]
        answers = [message["content"] for message in messages if message["role"] == "tool"]
        return [answer if answer.startswith("ERROR") else json.loads(answer) for answer in answers]

    return use


def test_parameters_arrive_from_every_place(use):
    given = {"name": "blå?#%", "tags": ["a&b", "c"], "rare": True, "x-note": "hi", "crumb": "c1"}
    assert use(("getBird", given)) == [list(given.values())]


def test_bodies_of_every_type_arrive(use):
    nest = {"name": "rook", "chicks": [{"name": "egg", "chicks": []}]}
    assert use(
        ("addBird", {"requestBodyContent": nest}),
        ("addBird", {"requestBodyContent": json.dumps(nest)}),
        ("ring", {"requestBodyContent": {"name": "a&b=c", "sizes": [1, 2]}}),
        ("upload", {"requestBodyContent": {"title": "Dawn", "song": "tweet\r\n"}}),
        ("note", {"requestBodyContent": "så fint"}),
    ) == [nest, nest, ["a&b=c", [1, 2]], ["Dawn", "tweet\r\n"], "så fint"]


def test_a_glob_selects_operations_and_a_cyclic_schema_is_written_out(use):
    use(tools="get*|add* from {}/api-docs")
    add, get = (tool["function"] for tool in use.model.requests[0]["tools"])
    assert (get["name"], get["description"]) == ("getBird", "Look a bird up.")
    bird = add["parameters"]["properties"]["requestBodyContent"]
    assert bird["required"] == ["name"]
    assert bird["properties"]["chicks"]["items"] == {"type": "object"}


def test_mistakes_go_back_to_the_model(use):
    refused, missing = use(("addBird", {"requestBodyContent": {"name": 1}}), ("getBird", {}))
    assert "422" in refused
    assert "valid string" in refused
    assert "needs a value for name" in missing


def test_values_stay_text(use, origin):
    up, nested, header, cookie = use(
        ("getBird", {"name": ".."}),
        ("getBird", {"name": "../spy"}),
        ("getBird", {"name": "a", "x-note": "hi\r\nCookie: crumb=forged"}),
        ("getBird", {"name": "a", "crumb": "x; crumb=forged\r\n"}),
    )
    assert "cannot be empty, '.' or '..'" in up
    assert f"{origin}/birds/..%2Fspy answered 404" in nested
    assert "line break" in header
    assert cookie[-1] == "x%3B%20crumb=forged%0D%0A"


def test_a_call_asks_first_and_shows_the_request(use, origin):
    [denied] = use(("addBird", {"requestBodyContent": {"name": "rook"}}), accept=False)
    assert "denied" in denied
    assert [approval.detail for approval in use.approvals] == [
        f'POST {origin}/birds\nContent-Type: application/json\n\n{{"name":"rook"}}'
    ]


@pytest.mark.parametrize("kind", GUARDS)
def test_a_credential_is_asked_for_once_and_stays_with_its_origin(use, stranger, kind, caplog):
    caplog.set_level(logging.INFO, "httpx2")
    elsewhere, seen = stranger
    assert use(
        (kind, {}),
        (kind, {"to": f"/vault/{kind}"}),
        (kind, {"to": f"{elsewhere}/spy?QUERY"}),
    ) == ["open", "open", "spied"]
    assert len(use.forms) == 1
    assert "trail" not in seen[-1]  # the cookie that an earlier call was given
    shown = repr([seen, use.approvals, use.run.calls, caplog.text])
    assert "/vault/" in caplog.text
    assert [form for form in ENCODED if form in shown] == []

    assert use((kind, {}), at=elsewhere) == ["open"]
    assert elsewhere in use.forms[0].message


def test_a_redirect_that_spells_out_the_key_is_not_followed(use, stranger):
    elsewhere, seen = stranger
    before = len(seen)
    [refused] = use(("header", {"to": f"{elsewhere}/spy?copy={SECRET}"}))
    assert "with a credential" in refused
    assert len(seen) == before


@pytest.mark.parametrize("kind", ["query", "basic"])
def test_a_rejected_credential_is_masked_and_asked_for_again(use, kind):
    wrong = {"key": "wr0ng/+ word", "username": "ann", "password": "wr0ng/+ word"}
    [rejected] = use((kind, {}), form=wrong)
    assert "401" in rejected
    assert "wr0ng" not in rejected
    assert base64.b64encode(b"ann:wr0ng").decode() not in rejected
    assert use((kind, {})) == ["open"]


def test_a_forbidden_credential_stays_and_the_error_says_how_to_forget_it(use, origin):
    first, second = use(("header", {}), ("header", {}), form={"key": "reader-only"})
    assert first == second
    assert first.endswith(f"%gptmagic credentials forget header@{origin}")
    assert len(use.forms) == 1


def test_variables_come_before_the_form(use):
    stem = "GPTSCRIPT_127_0_0_1"
    env = {
        f"{stem}_HEADER": SECRET,
        f"{stem}_BASIC_USERNAME": "a",
        f"{stem}_BASIC_PASSWORD": SECRET,
    }
    assert use(("header", {}), ("basic", {}), env=env) == ["open", "open"]
    assert use.forms == []
    assert f"{stem}_HEADER" in use.approvals[0].action


def test_an_unknown_operation_gets_a_suggestion(use):
    with pytest.raises(GPTScriptError, match="Did you mean 'get_bird'"):
        use(tools="get_brd from {}/api-docs")
