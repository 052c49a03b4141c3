"""Runs DSPy in its own environment, against the server that gptmagic's contestants use."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.labelling.tasks import Lap, Task
from benchmarks.labelling.with_gptmagic import MODEL
from gptmagic.models import local

WAYS = ("Predict", "BootstrapFewShot", "KNNFewShot")
EMBEDDER = "Xenova/all-MiniLM-L6-v2"

_EMBEDDER_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_ROOT = Path(__file__).parents[2]
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


def run_lap(python: Path, way: str, task: Task) -> Lap:
    server = asyncio.run(local.serve(MODEL, report=lambda status: None))
    with tempfile.TemporaryDirectory() as home:
        env = _OFFLINE | {
            "PATH": os.defpath,
            "HOME": home,
            "OPENAI_BASE_URL": server.base_url,
            "OPENAI_API_KEY": server.api_key,
        }
        if way == "KNNFewShot":
            env["EMBEDDER_FOLDER"] = _download_embedder()
        command = [str(python.absolute()), "-m", "benchmarks.labelling.with_dspy", way]
        process = subprocess.run(
            command, input=pickle.dumps(task), env=env, cwd=_ROOT, capture_output=True
        )
    if process.returncode:
        sys.exit(f"{process.stderr.decode(errors='replace')}\nDSPy's {way} failed in {python}.")
    return Lap(*json.loads(process.stdout))


@cache
def _download_embedder() -> str:
    """DSPy's process may reach only loopback, so this process fetches the files."""
    files = ["*.json", "onnx/model.onnx"]
    return snapshot_download(EMBEDDER, revision=_EMBEDDER_REVISION, allow_patterns=files)
