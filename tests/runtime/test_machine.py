"""Where the embedded model has no build, its extra installs, and its error points elsewhere."""

import platform
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gptmagic.errors import ModelError
from gptmagic.models.local import startup

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
EXTRA = map(Requirement, PROJECT["project"]["optional-dependencies"]["local"])
MARKER = next(needed.marker for needed in EXTRA if needed.name == "xllamacpp")
SYS_PLATFORM = {"Windows": "win32", "Darwin": "darwin", "Linux": "linux"}


@pytest.mark.parametrize(
    ("system", "machine", "release", "macos", "lacking"),
    [
        ("Windows", "ARM64", "11", "", "Windows on ARM"),
        ("Windows", "AMD64", "11", "", None),
        ("Darwin", "arm64", "21.6.0", "12.7.6", "macOS before 13"),
        ("Darwin", "arm64", "22.1.0", "13.0", None),
        ("Linux", "x86_64", "5.19.0-21.generic", "", None),
    ],
)
def test_a_platform(client, monkeypatch, system, machine, release, macos, lacking):
    facts = {"platform_machine": machine, "platform_release": release}
    assert MARKER.evaluate({"sys_platform": SYS_PLATFORM[system], **facts}) == (not lacking)
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, ("", "", ""), machine))
    monkeypatch.setattr(startup, "find_spec", lambda module: None)
    monkeypatch.setattr(startup, "_servers", {})
    advice = f"(?s)no build for {lacking}.*Ollama" if lacking else "pip install"
    with pytest.raises(ModelError, match=advice):
        client.evaluate("Hello.", model="local").text()
