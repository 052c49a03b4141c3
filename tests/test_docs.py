"""Every example in the manual runs, and every link and option in it is real."""

import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from docs import reference
from gptmagic.agentscript import Limits
from gptmagic.language.parser import parse
from gptmagic.options import SPECS
from tests.kernel import Kernel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SAMPLES = {"string": "sample", "integer": 1, "number": 1, "boolean": True, "array": ["a"]}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def sample(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type", "object") != "object":
        return SAMPLES.get(str(schema["type"]), "sample")
    properties = schema.get("properties", {}).items()
    return {name: sample({"type": "string", **spec}) for name, spec in properties}


def obliging(request):
    """Calls the first tool once, then answers in the form that was asked for."""
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        function = request["tools"][0]["function"]
        return {"calls": [(function["name"], sample(function["parameters"]))]}
    if wanted := re.search("in this schema: (.*)", str(request["messages"][0]["content"])):
        return json.dumps(sample(json.loads(wanted[1])))
    if request.get("response_format"):
        return "{}"
    if "JavaScript" in json.dumps(request["messages"]):
        return "Count.\n```js\nconst result = 1;\n```"
    return "An answer."


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """The pages share a kernel, since its start and imports take longer than their examples."""
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


def start_afresh(kernel):
    """Give the kernel this test's folder and environment, and nothing of an earlier page."""
    code = f"""
import os
os.environ.update({dict(os.environ)!r})
os.chdir({str(Path.cwd())!r})
get_ipython().config.pop("GPTMagic", None)
%unload_ext gptmagic
get_ipython().magics_manager.registry.pop("GPTMagic").session.close()
%reset -f
__spec__ = None  # which the reset removes, and multiprocessing needs
%load_ext gptmagic"""
    assert kernel.run(code).error is None


@pytest.mark.xdist_group("docs")
@every_page
def test_the_examples_run(page, scripted, kernel, monkeypatch):
    monkeypatch.setenv("GPTMAGIC_YES", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("OLLAMA_BASE_URL", scripted(obliging).base_url)
    monkeypatch.setenv("HARBOUR_TOKEN", "typed-into-the-form")
    start_afresh(kernel)
    for language, code in FENCE.findall(page.read_text("utf-8")):
        if language == "python":
            result = kernel.run(code)
            assert result.error is None, code
            assert "Warning, line" not in result.text
        elif language == "gptscript":
            assert parse(code).tools
        elif language == "console":
            for line in re.findall(r"^\$ (.*)", code, re.MULTILINE):
                subprocess.run(line, shell=True, check=True, stdin=subprocess.DEVNULL)
        else:
            assert language in {"text", "json", "js"}


@every_page
def test_the_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_the_tables_of_flags_are_current(page):
    assert page.read_text("utf-8") == reference.rewritten(page), "Run: make reference"


def test_those_tables_have_every_option():
    tables = "".join(map(reference.rewritten, reference.PAGES))
    assert [spec.flags[0] for spec in SPECS.values() if f"`{spec.flags[0]}" not in tables] == []


def test_the_limits_of_a_plan_are_current():
    page = (ROOT / "docs" / "plan-mode.md").read_text("utf-8")
    rows = [f"| `{name}` | {default:,} |" for name, default in asdict(Limits()).items()]
    assert [row for row in rows if row not in page] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
