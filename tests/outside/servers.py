"""`make test-servers`: Ollama and llama.cpp's server, with the embedded model's weights."""

import ast
import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import gguf
import httpx2
import pytest

from gptmagic.models.local.weights import locate
from tests.outside.checks import check_the_doctor, check_the_readme
from tests.support import eventually

MODEL = "granite"
# The provider to name, the variable that moves it, and a field that only its requests have.
PROTOCOLS = {
    "chat": ("ollama", "OLLAMA_BASE_URL", "stream_options"),
    "responses": ("openai", "OPENAI_BASE_URL", "input"),
    "messages": ("anthropic", "ANTHROPIC_BASE_URL", "system"),
}
# Ollama offers tools only to a model whose Go template renders them.
TEMPLATE = """\
{{- if or .System .Tools }}<|start_of_role|>system<|end_of_role|>{{ .System }}
{{- if .Tools }}

TOOLS_PREFIX
{{- range .Tools }}
{{ json . }}
{{- end }}TOOLS_SUFFIX
{{- end }}<|end_of_text|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>
{{- end }}<|end_of_text|>
{{ end }}
{{- end }}<|start_of_role|>assistant<|end_of_role|>"""


def go_template(weights):
    """A small model calls tools only if it is told of them in the words that it was trained on."""
    own = gguf.GGUFReader(weights).fields["tokenizer.chat_template"].contents()
    words = dict(re.findall(r"set tools_system_message_(\w+) = ('.*')", own))
    return re.sub(r"TOOLS_(\w+)", lambda name: ast.literal_eval(words[name[1].lower()]), TEMPLATE)


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@contextmanager
def running(command, ready_url, folder, env=None):
    assert shutil.which(command[0]), f"{command[0]} is not on PATH"

    def is_ready():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(ready_url, trust_env=False).is_success

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(is_ready, seconds=120)
            yield
        finally:
            process.terminate()


@contextmanager
def ollama(weights, port, folder):
    own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    env = {"PATH": os.environ["PATH"], **own}
    modelfile = folder / "Modelfile"
    template = go_template(weights)
    modelfile.write_text(f'FROM "{weights}"\nPARAMETER num_thread 1\nTEMPLATE """{template}"""')
    with running(["ollama", "serve"], f"http://127.0.0.1:{port}", folder, env):
        subprocess.run(["ollama", "create", MODEL, "-f", modelfile], env=env, check=True)
        yield
    shutil.rmtree(folder / ".ollama")  # it holds a copy of the weights


def llama_server(weights, port, folder):
    command = ["llama-server", "--model", weights, "--alias", MODEL, "--port", str(port)]
    command += ["--jinja", "--offline", "--ctx-size", "4096", "--cache-ram", "0", "--threads", "1"]
    return running(command, f"http://127.0.0.1:{port}/health", folder)


@pytest.fixture(scope="module", params=[ollama, llama_server])
def url(request, tmp_path_factory):
    port = free_port()
    with request.param(locate("local").path, port, tmp_path_factory.mktemp("server")):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(params=PROTOCOLS)
def own_field(request, url, cell, monkeypatch):
    """Makes one protocol of the server the default, and gives the field that marks it."""
    provider, variable, field = PROTOCOLS[request.param]
    monkeypatch.setenv(variable, url)
    monkeypatch.setenv("GPTSCRIPT_DEFAULT_MODEL", f"{MODEL} from {provider}")
    cell("%config GPTMagic.request = {'temperature': 0}")  # so that a result can be repeated
    return field


def test_the_readmes_cell(own_field, cell, shell):
    run = check_the_readme(cell, shell)
    assert [own_field in exchange.request for exchange in run.calls[0].exchanges] == [True, True]


def test_the_doctor(own_field, cell, capsys):
    # This model keeps to a schema only if it is enforced, which both servers do only for chat.
    check_the_doctor(cell, capsys, typed=own_field == PROTOCOLS["chat"][2])


def test_the_readmes_cell_with_only_a_base_url(url, cell, shell, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    check_the_readme(cell, shell)
