"""`#!mcp` tools, against the official SDK's server and against one that misbehaves."""

import json
import os
import sys
from pathlib import Path

import psutil
import pytest
from fastapi import FastAPI, Response

from gptmagic import GPTScript, GPTScriptError
from tests.support import eventually
from tests.tools.harbour_mcp import PIXEL, harbour
from tests.tools.serving import deaf_port, serving
from tests.tools.steering import answer_approvals, fill_forms, has_ended

HERE = Path(__file__).parent
UNRULY = {"command": "python", "args": [str(HERE / "unruly_mcp.py")]}
STUBBORN = {**UNRULY, "args": [*UNRULY["args"], "stubborn"]}


def program(settings, header=""):
    return f"Tools: port\nGo.\n---\nName: port\n{header}\n#!mcp\n{json.dumps(settings)}\n"


def results(model):
    return [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]


@pytest.fixture
def use(client, scripted):
    """Has a model make the calls one after another, and gives their results."""

    def use(settings, *calls, client=client, **options):
        pairs = [(call, {}) if isinstance(call, str) else call for call in calls]
        use.model = scripted(*({"calls": [pair]} for pair in pairs), "done")
        use.run = client.evaluate(program(settings), **options)
        use.run.text()
        return results(use.model)

    return use


@pytest.fixture(scope="module", params=["stdio", "http"])
def real(request):
    """The real server's settings, and a client that keeps it for all tests."""
    if request.param == "stdio":
        with GPTScript() as client:
            yield {"command": "python3", "args": [str(HERE / "harbour_mcp.py")]}, client
    else:
        with serving(harbour().streamable_http_app()) as origin, GPTScript() as client:
            yield {"mcpServers": {"harbour": {"url": f"{origin}/mcp"}}}, client


@pytest.mark.usefixtures("allow_all")
def test_a_real_server_gives_tools_instructions_text_images_and_errors(use, real):
    settings, client = real
    calls = [("highTide", {"port": "Tromsø", "days": 1}), "chart", "sink", "pid"]
    tide, chart, sunk, pid = use(settings, *calls, client=client)

    first = use.model.requests[0]
    assert "Times are local.\nGo." in first["messages"][0]["content"]
    assert first["tools"][0]["function"]["description"] == "Time of the next high tide."
    assert first["tools"][0]["function"]["parameters"]["required"] == ["port"]
    assert tide == "Tromsø at 7:12"
    assert chart == [
        {"type": "text", "text": "The chart"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}},
    ]
    assert [shown for call in use.run.calls for shown in call.displays] == [{"image/png": PIXEL}]
    assert sunk.startswith("ERROR")
    assert "the boat sank" in sunk

    # Progress keeps a call alive past the timeout, on the server that is running already.
    later = use(settings, "pid", ("dredge", {"steps": 8}), client=client, service_timeout=1.5)
    assert later == [pid, "dredged"]


@pytest.mark.usefixtures("allow_all")
def test_a_server_stays_up_between_runs_and_ends_with_its_client(use, client, monkeypatch):
    [first] = use(STUBBORN, "about")
    monkeypatch.setenv("UNRELATED", "change")
    assert use({**STUBBORN, "allowedTools": ["ab*"]}, "about") == [first]
    assert [tool["function"]["name"] for tool in use.model.requests[0]["tools"]] == ["about"]
    client.close()
    assert has_ended(json.loads(first)["pid"])


@pytest.mark.usefixtures("allow_all")
def test_a_dead_server_is_started_again(use):
    first, crash, second = use(UNRULY, "about", "crash", "about")
    assert "exited with status 3" in crash
    assert "the keel broke" in crash
    psutil.Process(json.loads(second)["pid"]).kill()
    [third] = use(UNRULY, "about")
    assert len({first, second, third}) == 3


def guarded(admits, status):
    """The real server, behind a guard that reads each request's headers."""
    inner = harbour().streamable_http_app()

    async def app(scope, receive, send):
        is_refused = scope["type"] == "http" and not admits(scope["headers"])
        await (Response(status_code=status) if is_refused else inner)(scope, receive, send)

    return app


@pytest.mark.parametrize("has_sessions", [False, True])
@pytest.mark.usefixtures("allow_all")
def test_a_restarted_http_server_is_found_again(use, has_sessions):
    seen = set()

    def admits(headers):  # without discovery, the client falls back to the older protocol
        seen.update(dict(headers))
        return not (has_sessions and (b"mcp-method", b"server/discover") in headers)

    with serving(guarded(admits, 400)) as origin:
        use({"url": f"{origin}/mcp"})
    assert (b"mcp-session-id" in seen) == has_sessions
    with serving(guarded(admits, 400), int(origin.rpartition(":")[2])):
        assert use({"url": f"{origin}/mcp"}, ("highTide", {"port": "Oban"})) == ["Oban at 6:12"]


@pytest.mark.usefixtures("allow_all")
def test_a_bad_call_is_an_error_for_the_model_and_the_server_goes_on(use):
    [before] = use(UNRULY, "about", max_result=50_000)
    hang, garble, after, flood = use(UNRULY, "hang", "garble", "about", "flood", service_timeout=1)
    assert "did not answer in time" in hang
    assert "does not follow the protocol" in garble
    assert after == before
    assert "max_result" in flood


def test_calls_ask_first_and_show_their_arguments(client, scripted):
    model = scripted({"calls": [("crash", {"force": "full"})]}, "done")
    run = client.evaluate(program(UNRULY), confirm="risky")
    approvals = answer_approvals(client, run, accept=lambda _: False)
    run.text()
    assert [json.loads(approval.detail) for approval in approvals] == [{"force": "full"}]
    assert "denied" in results(model)[0]


def test_a_remote_program_asks_before_it_starts_a_server(client, scripted):
    scripted()
    app = FastAPI()
    marker = {"command": "python", "args": ["-c", "open('started', 'w')"]}
    app.get("/port.gpt")(lambda: Response(program(marker)))
    with serving(app) as origin:
        run = client.run(f"{origin}/port.gpt", confirm="risky")
        approvals = answer_approvals(client, run, accept=lambda _: False)
        with pytest.raises(GPTScriptError, match="denied"):
            run.text()
    assert origin in approvals[0].action
    assert not Path("started").exists()


@pytest.mark.usefixtures("allow_all")
def test_variables_and_credentials_reach_the_server(client, scripted):
    model = scripted({"calls": [("about", {})]}, "done")
    settings = {
        "command": "python",
        "args": [*UNRULY["args"], "${BERTH} $BERTH"],
        "env": {"PORT_TOKEN": "${PASS}"},
    }
    credential = '---\nName: pass\n#!sys.echo\n{"env": {"PASS": "open-sesame"}}'
    run = client.evaluate(program(settings, "Credential: pass") + credential, env={"BERTH": "a 'b"})
    run.text()
    about = json.loads(results(model)[0])
    assert (about["args"], about["token"]) == (["a 'b $BERTH"], "open-sesame")
    assert "open-sesame" not in repr(run.calls)


@pytest.mark.usefixtures("allow_all")
def test_headers_are_sent_and_a_refusal_names_its_status(use):
    app = guarded(lambda headers: (b"authorization", b"Bearer open-sesame") in headers, 401)
    with serving(app) as origin:
        settings = {"url": f"{origin}/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}}
        assert use(settings, "pid", env={"TOKEN": "open-sesame"}) == [str(os.getpid())]
        with pytest.raises(GPTScriptError, match="401 Unauthorized"):
            use(settings, env={"TOKEN": "wrong-word"})


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise SystemExit('no licence')", "(?s)status 1.*no licence"),
        ("print('ahoy', flush=True); import time; time.sleep(60)", "(?s)service_timeout.*ahoy"),
        ("while True: print('y' * 999)", "max_result"),
    ],
)
def test_a_program_that_is_no_server_fails_the_run(use, code, message):
    with pytest.raises(GPTScriptError, match=message):
        use({"command": "python", "args": ["-c", code]}, service_timeout=1, max_result=100_000)


@pytest.mark.parametrize(("listening", "message"), [(False, "connect"), (True, "service_timeout")])
def test_an_endpoint_that_is_down_or_silent_fails_the_run(use, listening, message):
    with deaf_port(listening=listening) as origin, pytest.raises(GPTScriptError, match=message):
        use({"url": origin}, service_timeout=0.5)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("<p>Hello</p>", "text/html", "text/html"),
        ("[1, 2", "application/json", "parse"),
        (" " * 5000, "application/json", "max_result"),
    ],
    ids=["page", "broken", "long"],
)
def test_an_endpoint_that_answers_nonsense_fails_the_run(use, content, kind, message):
    app = FastAPI()
    app.post("/")(lambda: Response(content, media_type=kind))
    with serving(app) as origin, pytest.raises(GPTScriptError, match=message):
        use({"url": origin}, max_result=1000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([], 'either a "command" or a "url"'),
        ({"mcpServers": {"a": UNRULY, "b": UNRULY}}, "one server"),
        ({"command": "no-such-program"}, "Cannot run no-such-program"),
        ({"command": "python", "args": "server.py"}, "list of strings"),
        ({"command": "python", "env": ["SEASON"]}, "NAME=VALUE"),
        ({"command": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE}, which is not set"),
        ({"url": "nowhere"}, "must start with http"),
    ],
)
def test_wrong_settings_are_explained(use, settings, message):
    with pytest.raises(GPTScriptError, match=message):
        use(settings)


def test_without_the_sdk_the_error_names_the_extra(use, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.client.client", None)
    with pytest.raises(GPTScriptError, match=r"pip install .*\[mcp\]"):
        use(UNRULY)


def test_stopping_a_run_ends_a_server_that_is_still_starting(client, scripted):
    scripted()
    code = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(60)"
    run = client.evaluate(program({"command": "python", "args": ["-c", code]}))
    pid = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
    run.abort()
    eventually(lambda: has_ended(pid))


def test_a_server_lasts_across_cells_but_not_past_a_killed_kernel(scripted, start_kernel):
    model = scripted(*[{"calls": [("about", {})]}, "done"] * 2)
    kernel, pids = start_kernel(), []
    for _ in range(2):
        assert kernel.run(f"%%gptscript --yes --disable-cache\n{program(STUBBORN)}").error is None
        pids.append(json.loads(results(model)[0])["pid"])
    assert pids[0] == pids[1]
    assert not has_ended(pids[0])
    psutil.Process(kernel.pid).kill()
    eventually(lambda: has_ended(pids[0]))


def test_a_key_that_the_server_refuses_is_asked_for_again(client, scripted):
    scripted("done")
    app = guarded(lambda headers: (b"authorization", b"Bearer open-sesame") in headers, 401)
    header = (
        "Credential: github.com/gptscript-ai/credential as port with TOKEN as env and key as field"
    )
    with serving(app) as origin:
        settings = {"url": f"{origin}/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}}
        run = client.evaluate(program(settings, header), prompt=True)
        fill_forms(client, run, {"key": "open-barley"})
        with pytest.raises(GPTScriptError, match=r"401.*asked for again"):
            run.text()
        run = client.evaluate(program(settings, header), prompt=True)
        fill_forms(client, run, {"key": "open-sesame"})
        assert run.text() == "done"


def test_a_server_that_cannot_start_shows_its_log_and_no_traceback(shell, capsys):
    code = r"raise SystemExit('\x1b[31mno licence\x1b[0m')"
    shell.run_cell(f"%%gptscript\n{program({'command': 'python', 'args': ['-c', code]})}")
    shown = "".join(capsys.readouterr())
    assert "It wrote:\nno licence\n" in shown
    assert "Traceback" not in shown
