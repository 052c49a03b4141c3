"""Base URLs, proxies and certificates."""

import json
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gptmagic import GPTScriptError
from tests.faults.unruly import event, unruly
from tests.support import require


@pytest.fixture(autouse=True)
def _no_network_settings(monkeypatch):
    names = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
    for proxy in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        names += [proxy, proxy.lower()]
    for name in names:
        monkeypatch.delenv(name, raising=False)


@contextmanager
def server(status=200, certificate=None):
    """Gives its origin and the targets that it was sent. It serves only below /v1."""
    targets = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            targets.append(self.path)
            code = status if "/v1/chat/completions" in self.path else 404
            self.send_response(code)
            self.end_headers()
            refusal = json.dumps({"error": "No."}).encode()
            self.wfile.write(event("stop", content="ok") if code == 200 else refusal)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            httpd.socket = context.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{httpd.server_port}", targets
        finally:
            httpd.shutdown()


def ask(client, url):
    return client.evaluate("Go.", base_url=url, model="m", cache=False).text()


def test_a_base_urls_query_goes_with_each_request(client):
    with server() as (origin, targets):
        assert ask(client, f"{origin}/v1?api-version=1") == "ok"
    assert targets == ["/v1/chat/completions?api-version=1"]


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_a_wrong_path_gets_the_right_one_in_its_error(client, path):
    with server() as (origin, _), pytest.raises(GPTScriptError, match="Try http") as caught:
        ask(client, f"{origin}{path}")
    assert str(caught.value).endswith(f"Try {origin}/v1.")


def test_a_wrong_path_is_explained_within_a_200_too(client):
    with (
        unruly(lambda _: [b'{"error": "Unexpected endpoint or method."}']) as url,
        pytest.raises(GPTScriptError, match=f"Try {url}"),
    ):
        ask(client, url.removesuffix("/v1"))


def test_a_proxy_is_used_except_for_this_machine(client, monkeypatch):
    with server() as (proxy, relayed), server() as (origin, direct):
        monkeypatch.setenv("HTTP_PROXY", proxy)
        assert ask(client, "http://models.invalid/v1") == ask(client, f"{origin}/v1") == "ok"
    assert relayed == ["http://models.invalid/v1/chat/completions"]
    assert direct == ["/v1/chat/completions"]


def test_a_proxy_that_refuses_is_named_without_its_password(client, monkeypatch):
    with server(407) as (proxy, _):
        monkeypatch.setenv("HTTP_PROXY", proxy.replace("//", "//me:hush@"))
        with pytest.raises(GPTScriptError, match=f"the proxy {proxy}. Check HTTP_PROXY"):
            ask(client, "http://models.invalid/v1")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_once_it_is_named(client, monkeypatch, variable):
    require(shutil.which("openssl"), "openssl is not on PATH")
    monkeypatch.setattr("gptmagic.models.endpoint.RETRIES", 0)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout own.pem -out own.pem"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    with server(certificate="own.pem") as (origin, _):
        with pytest.raises(GPTScriptError, match="set SSL_CERT_FILE"):
            ask(client, f"{origin}/v1")
        monkeypatch.setenv(variable, "missing.pem")
        with pytest.raises(GPTScriptError, match=f"certificates that {variable} names"):
            ask(client, f"{origin}/v1")
        monkeypatch.setenv(variable, "own.pem")
        assert ask(client, f"{origin}/v1") == "ok"
