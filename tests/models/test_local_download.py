"""First use of a local model, against a loopback hub that holds a tiny model."""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from gptmagic.errors import ModelError
from gptmagic.models.local import is_installed, serve
from tests.support import eventually, require

PREPARE = [sys.executable, "-m", "gptmagic.models.local"]
WIDTH = 64
SHAPES = {
    "embed_tokens": (97, WIDTH),
    "norm": (WIDTH,),
    "layers.0.input_layernorm": (WIDTH,),
    "layers.0.post_attention_layernorm": (WIDTH,),
    "layers.0.shared_mlp.input_linear": (2 * WIDTH, WIDTH),
    "layers.0.shared_mlp.output_linear": (WIDTH, WIDTH),
    **{f"layers.0.self_attn.{part}_proj": (WIDTH, WIDTH) for part in "qkvo"},
}


def tiny_weights(shapes=SHAPES):
    index, data = {}, b""
    for name, shape in shapes.items():
        count = shape[0] * (WIDTH if len(shape) == 2 else 1)
        offsets = [len(data), len(data) + 2 * count]
        index[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += b"".join(bytes([low, 0x3C]) for low in hashlib.shake_128(data).digest(count))
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data


def tiny_model():
    config = {
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 96),
        **dict.fromkeys(["hidden_size", "shared_intermediate_size"], WIDTH),
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
        **{f"{part}_multiplier": 1.0 for part in ["attention", "embedding", "residual"]},
        "logits_scaling": 1.0,
        "vocab_size": 97,
        "max_position_embeddings": 8192,
        "rope_theta": 10000,
        "rms_norm_eps": 1e-5,
    }
    texts = [*map(chr, range(33, 127)), "Ċ", "ab"]
    tokenizer = {
        "model": {"vocab": {text: n for n, text in enumerate(texts)}, "merges": [["a", "b"]]},
        "added_tokens": [{"id": 96, "content": "<|end_of_text|>", "special": True}],
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "chat_template.jinja": b"{% for message in messages %}{{ message.content }}{% endfor %}",
        "model.safetensors": tiny_weights(),
    }


class Hub(ThreadingHTTPServer):
    """Serves `files`, and stalls halfway through the weights until `flowing` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files = tiny_model()
        self.downloads = []
        self.flowing = threading.Event()
        self.flowing.set()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.file = self.path.partition("/resolve/")[2].partition("/")[2]
        self.body = self.server.files.get(self.file, b"")
        self.send_response(200 if self.body else 404)
        if not self.body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.send_header("Content-Length", str(len(self.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        half = len(self.body) // 2
        self.wfile.write(self.body[:half])
        self.server.downloads.append(self.file)
        if self.file == "model.safetensors":
            self.server.flowing.wait()
        self.wfile.write(self.body[half:])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPTMAGIC_MODEL_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(autouse=True)
def hub(folder, tmp_path, monkeypatch):
    require(is_installed(), "the local extra is not installed")
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.flowing.set()
        hub.shutdown()
    for child in children(folder):
        child.kill()


def children(folder, parent=None):
    """The live child processes that work on a model in `folder`."""
    return [
        child
        for child in psutil.Process(parent).children()
        if is_alive(child) and str(folder) in " ".join(child.cmdline())
    ]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def contents(folder):
    return [path.name for path in folder.iterdir() if path.suffix != ".lock"]


def start(name="local"):
    return asyncio.run(serve(name, lambda status: None))


async def stalled(hub):
    await asyncio.to_thread(eventually, lambda: "model.safetensors" in hub.downloads)


def test_many_tasks_share_one_first_use_that_outlives_the_first_of_them(hub, folder):
    statuses = []

    async def crowd():
        first = asyncio.create_task(serve("local", lambda status: None))
        others = asyncio.gather(*(serve("local", statuses.append) for _ in range(63)))
        await stalled(hub)
        first.cancel()
        hub.flowing.set()
        return await others

    hub.flowing.clear()
    (address,) = set(asyncio.run(crowd()))

    assert sorted(hub.downloads) == sorted(hub.files)
    assert contents(folder) == ["granite-4.0-350m-Q8_0.v1.gguf"]
    for fact in ["ibm-granite/granite-4.0-350m", "127.0.0.1", "0 MB", "Apache-2.0", str(folder)]:
        assert fact in statuses[0]
    assert statuses[0].removesuffix("0%") + "100%" in statuses
    assert asyncio.run(serve("local", pytest.fail)) == address

    (server,) = children(folder)
    server.kill()
    eventually(lambda: not is_alive(server) and server.num_threads() == 1)
    assert start().api_key != address.api_key
    assert len(hub.downloads) == len(hub.files)


def test_the_larger_model_is_converted_from_two_files_and_loads(hub, folder):
    config = json.loads(hub.files["config.json"]) | {"model_type": "smollm3"}
    config["intermediate_size"] = config.pop("shared_intermediate_size")
    first = {name: shape for name, shape in SHAPES.items() if "mlp" not in name}
    second = {f"layers.0.mlp.{part}_proj": (WIDTH, WIDTH) for part in ["gate", "up", "down"]}
    hub.files |= {
        "config.json": json.dumps(config).encode(),
        "model-00001-of-00002.safetensors": tiny_weights(first),
        "model-00002-of-00002.safetensors": tiny_weights(second),
    }

    assert start("local:smollm3").base_url.startswith("http://127.0.0.1")
    assert contents(folder) == ["SmolLM3-3B-Q8_0.v1.gguf"]


def test_cancelling_stops_the_download_and_leaves_nothing(hub, folder):
    async def interrupt():
        task = asyncio.create_task(serve("local", lambda status: None))
        await stalled(hub)
        assert contents(folder)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    hub.flowing.clear()
    asyncio.run(interrupt())

    assert children(folder) == []
    assert contents(folder) == []


def test_two_processes_download_once(hub, folder):
    hub.flowing.clear()
    with subprocess.Popen(PREPARE) as first:
        asyncio.run(stalled(hub))
        with subprocess.Popen(PREPARE, stderr=subprocess.PIPE, text=True) as second:
            status = second.stderr.readline()
            hub.flowing.set()

    assert status.startswith("Waiting for another process")
    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(hub.downloads) == sorted(hub.files)


def test_the_next_try_clears_up_after_a_killed_process(hub, folder):
    hub.flowing.clear()
    with subprocess.Popen(PREPARE) as parent:
        asyncio.run(stalled(hub))
        (download,) = children(folder, parent.pid)
        parent.kill()
    eventually(lambda: not is_alive(download))
    hub.flowing.set()

    printed = subprocess.check_output(PREPARE, text=True)

    assert [str(folder / name) for name in contents(folder)] == printed.splitlines()


def test_a_hub_gguf_is_downloaded_as_it_is_and_a_damaged_one_is_named(hub, folder):
    hub.files["q8/big.gguf"] = b"GGUF and then nonsense"
    path = folder / "owner" / "repo" / "q8" / "big.gguf"

    with pytest.raises(ModelError, match="damaged") as caught:
        start("local:owner/repo/q8/big.gguf")

    assert str(path) in str(caught.value)
    assert path.read_bytes() == hub.files["q8/big.gguf"]
    assert children(folder) == []


@pytest.mark.parametrize(
    ("body", "message"), [(b"", "no such file"), (b"<html>Log in", "not a GGUF file")]
)
def test_a_bad_answer_from_the_hub_is_not_kept(hub, folder, body, message):
    hub.files["big.gguf"] = body
    with pytest.raises(ModelError, match=message):
        start("local:owner/repo/big.gguf")
    assert contents(folder / "owner" / "repo") == []


def test_without_a_network_the_error_says_so(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match="Check the network"):
        start()


@pytest.mark.skipif(os.name != "posix", reason="needs ulimit")
def test_without_room_the_error_says_so(folder):
    limited = ["sh", "-c", 'ulimit -f 16 && exec "$@"', "sh", *PREPARE]
    finished = subprocess.run(limited, capture_output=True, text=True)
    assert finished.returncode == 1
    assert "The disk is full" in finished.stderr
    assert contents(folder) == []


def test_a_model_folder_that_cannot_be_made_is_named(folder):
    folder.write_text("a file")
    with pytest.raises(ModelError, match="GPTMAGIC_MODEL_DIR"):
        start()


def test_a_first_download_is_one_line_in_a_pipe():
    finished = subprocess.run(PREPARE, capture_output=True, text=True, check=True)
    (line,) = finished.stderr.splitlines()

    assert line.startswith("Downloading ")
    assert " 100%. Converting " in line
