"""`gptmagic parse` and `gptmagic fmt` read a program as the reference engine does."""

import json
import shutil
from pathlib import Path

import pytest

from tests.conformance.case import PROGRAMS, read_expected


@pytest.fixture(params=PROGRAMS, ids=lambda path: path.stem)
def recorded(request, tmp_path, monkeypatch):
    """The reference's output for a program, which is now main.gpt in the working folder."""
    shutil.copy(request.param, tmp_path / "main.gpt")
    monkeypatch.chdir(tmp_path)
    return read_expected("programs")[request.param.stem]


def output_of(command, verb):
    status, output, errors = command([verb, "main.gpt"])
    assert status == 0, errors
    return output


def tools_of(document):
    """A parsed document's tools, without the lines that formatting moves."""
    nodes = [node["toolNode"] for node in document["nodes"] if "toolNode" in node]
    return [node["tool"] | {"source": None} for node in nodes]


def assert_means_the_same(text, recorded, command):
    Path("main.gpt").write_text(text, encoding="utf-8")
    assert tools_of(json.loads(output_of(command, "parse"))) == tools_of(recorded["parse"])


def test_parse_gives_the_same_json(recorded, command):
    assert json.loads(output_of(command, "parse")) == recorded["parse"]


def test_our_formatting_keeps_the_meaning(recorded, command):
    assert_means_the_same(output_of(command, "fmt"), recorded, command)


def test_the_references_formatting_is_understood(recorded, command):
    assert_means_the_same(recorded["fmt"], recorded, command)
