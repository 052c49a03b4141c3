"""One case, staged in a scratch folder with its own model, website, home and environment."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

from gptmagic.testing import ScriptedModel
from tests.conformance.website import website


@contextmanager
def staged(case, home):
    replies = iter(case.replies)

    def answer(_):
        reply = next(replies, {"status": 400, "error": "the case has no reply left"})
        return json.loads(trial.fill(json.dumps(reply)))

    with website() as site, ScriptedModel(answer, environ=False) as model:
        trial = Trial(case, Path(home).resolve(), model, site)
        yield trial


class Trial:
    """A way in runs the case in `folder` with `env`, and fills in `turns` and `error`."""

    def __init__(self, case, home, model, site):
        self.case, self.home, self.model = case, home, model
        self.folder = home / "work"
        self.turns = []
        self.error = None
        self.flags = ["--disable-cache", "--force-sequential", *case.flags]
        self.placeholders = {
            "<origin>/v1": model.base_url,
            "<origin>": f"http://127.0.0.1:{site.server_port}",
            "<host>": f"127.0.0.1:{site.server_port}",
            "<folder>": str(self.folder),
            "<mcp server>": str(Path(__file__).with_name("mcp_server.py")),
        }
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "GPTSCRIPT_INTERNAL_SYSTEM_PROMPT": "<internal prompt>",
            # The empty entry matches every tool, so the reference downloads no Python or Node.
            "GPTSCRIPT_SYSTEM_TOOLS_DIR": ".,",
            # No case may store a credential in the keyring of whoever runs it.
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            **model.env,
            **{name: self.fill(value) for name, value in case.env.items()},
        }
        site.files = {name: self.fill(text) for name, text in case.served.items()}
        for name, text in {"main.gpt": case.script, **case.files}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(self.fill(text).encode())

    def fill(self, text):
        for placeholder, value in self.placeholders.items():
            text = text.replace(placeholder, value)
        return text

    def unfill(self, text):
        for placeholder, value in self.placeholders.items():
            text = text.replace(value, placeholder)
        return text
