"""Tools from `github.com/...`, which git's `insteadOf` leads to local repositories."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from gptmagic import GPTScript, GPTScriptError
from tests.tools.steering import answer_approvals, fill_forms

TOOL = "github.com/acme/kit"


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(autouse=True)
def hub(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("hub")
    config = folder / "gitconfig"
    config.write_text(f'[url "{folder.as_uri()}/"]\ninsteadOf = https://github.com/\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    return folder


@pytest.fixture
def publish(hub):
    """Commits files, or links for paths, and gives the commit."""

    def commit(files, repository="acme/kit"):
        folder = hub / repository
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)
        git(folder, "init", "--initial-branch=main")
        git(folder, "add", ".")
        git(folder, "commit", "--message=Change")
        return git(folder, "rev-parse", "HEAD")

    return commit


@pytest.fixture
def wheel(tmp_path_factory, monkeypatch):
    """The one package, `tidetable`, that pip can find."""
    path = tmp_path_factory.mktemp("wheels") / "tidetable-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        info = "tidetable-1.0.dist-info"
        wheel.writestr("tidetable.py", "HIGH = 'noon'")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tidetable\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    return path


def says(text):
    return {"tool.gpt": f"#!sys.echo\n{text}"}


def test_a_ref_stays_pinned_until_the_cache_is_off_and_works_offline(client, publish, hub):
    first = publish(says("one"))
    run = client.run(TOOL)
    assert (run.text(), run.calls[0].source) == ("one", f"{TOOL}/tool.gpt@{first}")
    publish(says("two"))
    assert client.run(TOOL).text() == "one"
    assert client.run(TOOL, cache=False).text() == "two"
    shutil.rmtree(hub / "acme")
    with GPTScript() as later:
        assert later.run(TOOL).text() == later.run(TOOL, cache=False).text() == "two"
        assert later.run(run.calls[0].source).text() == "one"


def test_a_ref_is_a_branch_a_tag_or_a_commit(client, publish, hub):
    commit = publish(says("old"))
    git(hub / "acme/kit", "tag", "--annotate", "--message=First", "v1.0")
    git(hub / "acme/kit", "branch", "release/1")
    publish(says("new"))
    for ref in [commit, commit[:8], "v1.0", "release/1"]:
        assert client.run(f"{TOOL}@{ref}").text() == "old"
    assert client.run(f"{TOOL}@main").text() == "new"


@pytest.mark.usefixtures("allow_all")
def test_a_tool_finds_its_neighbours_and_its_folder(client, publish):
    script = 'Context: ../notes/link.txt\n#!/bin/sh\ncat "$GPTSCRIPT_TOOL_DIR/data"'
    script += '; echo " $GPTSCRIPT_CONTEXT"'
    notes = {"notes/real.txt": "tide", "notes/link.txt": Path("real.txt")}
    publish({"a/agent.gpt": script, "a/data": "high", **notes})
    assert client.evaluate(f"Context: {TOOL}/a").text() == "high tide\n"


def test_clients_that_fetch_at_once_share_the_cache(publish):
    publish(says("one"))
    with ExitStack() as stack:
        runs = [stack.enter_context(GPTScript()).run(TOOL) for _ in range(3)]
        assert [run.text() for run in runs] == ["one"] * 3
    assert not list(Path(os.environ["GPTMAGIC_CACHE_DIR"]).rglob("partial-*"))


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("github.com/acme", "not of the form"),
        ("github.com/../kit", "not of the form"),
        (f"{TOOL}@--upload-pack=true", "not of the form"),
        (f"{TOOL}@main:other", "not of the form"),
        (f"{TOOL}/../other", "outside"),
        (f"{TOOL}@nowhere", "no branch, tag or commit 'nowhere'"),
        (f"{TOOL}/missing", "There is no file"),
        ("github.com/acme/other", "Cannot fetch github.com/acme/other"),
    ],
)
def test_a_wrong_name_is_explained(client, publish, name, reason):
    publish(says("one"))
    with pytest.raises(GPTScriptError, match=reason):
        client.run(name).text()


@pytest.mark.parametrize(
    "name", ["{here}/mine.txt", "../" * 12 + "{here}/mine.txt", "link.txt", "up/mine.txt", "mine"]
)
def test_a_remote_program_cannot_name_what_is_local(client, publish, tmp_path, name):
    def mine():
        return "private"

    Path("mine.txt").write_text("private")
    links = {"link.txt": tmp_path / "mine.txt", "up": tmp_path}
    publish({"tool.gpt": f"Context: {name.format(here=tmp_path)}", **links})
    with pytest.raises(GPTScriptError, match=r"cannot name|There is no tool"):
        client.evaluate([*client.parse(f"Context: {TOOL}").tools, mine]).text()


def test_git_runs_no_hook(client, publish, hub):
    publish(says("one"))
    hook = hub / "post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {hub}/hooked")
    hook.chmod(0o755)
    git(hub, "config", "--global", "core.hooksPath", str(hub))
    assert client.run(TOOL).text() == "one"
    assert not (hub / "hooked").exists()


def test_a_silent_host_is_given_up_on(client, hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        (hub / "gitconfig").write_text(f'[url "{url}"]\ninsteadOf = https://github.com/\n')
        with pytest.raises(GPTScriptError, match=r"did not answer in time.*service_timeout"):
            client.run(TOOL, service_timeout=0.5, env={"no_proxy": "*"}).text()


IMPORTS = "#!/usr/bin/env python3\nimport sys, tidetable; print(tidetable.HIGH, sys.prefix)\n"


@pytest.mark.usefixtures("allow_all")
def test_a_requirement_is_installed_once_and_apart_after_approval(client, publish, wheel):
    commit = publish({"tool.gpt": IMPORTS, "requirements.txt": "tidetable==1.0\n"})
    denied = client.run(TOOL, confirm="risky")
    answer_approvals(client, denied, lambda approval: "Install" not in approval.action)
    with pytest.raises(GPTScriptError, match="denied"):
        denied.text()
    assert not list(Path(os.environ["GPTMAGIC_CACHE_DIR"]).rglob("pyvenv.cfg"))

    run = client.run(TOOL, confirm="risky")
    approvals = answer_approvals(client, run)
    high, prefix = run.text().split()
    assert high == "noon"
    assert prefix.startswith(os.environ["GPTMAGIC_CACHE_DIR"])
    assert importlib.util.find_spec("tidetable") is None
    assert [commit in approval.action for approval in approvals] == [True, True]
    assert approvals[1].detail == "tidetable==1.0"

    wheel.unlink()
    with GPTScript() as later:
        assert later.run(TOOL).text() == run.text()


def test_a_failed_install_is_explained_and_tried_again(client, wheel):
    program = f"Name: tide\n{IMPORTS}---\n!metadata:tide:requirements.txt\ntidetable\n"
    with pytest.raises(GPTScriptError, match=r"(?s)requirements of tide.*tidetable"):
        client.evaluate(program, env={"PIP_FIND_LINKS": str(Path.cwd())}).text()
    assert client.evaluate(program).text().startswith("noon")


def test_a_local_file_counts_only_beside_a_tool_with_its_own_folder(client, wheel):
    prefix = "#!python3\nimport sys; print(sys.prefix, end='')"
    Path("requirements.txt").write_text("tidetable")
    Path("loose.gpt").write_text(prefix)
    assert client.evaluate(prefix).text() == client.run("loose.gpt").text() == sys.prefix
    Path("tool.gpt").write_text(IMPORTS)
    assert client.run(".").text().startswith("noon")


ASKS = "Credential: github.com/gptscript-ai/credential as site with TOKEN as env\n#!sys.echo\nran"


def questions_of(client, location, accept=True):
    run = client.run(location, confirm="risky", prompt=True)
    forms = fill_forms(client, run, {"TOKEN": "typed-in"})
    approvals = answer_approvals(client, run, lambda approval: accept)
    run.wait()
    assert (run.error is None) == accept
    return ["form"] * len(forms) + [approval.detail for approval in approvals]


def test_a_stored_credential_goes_to_another_source_only_after_approval(client, publish):
    publish({"tool.gpt": ASKS, "other.gpt": ASKS})
    publish({"tool.gpt": ASKS}, "rival/kit")
    assert questions_of(client, TOOL) == ["form"]
    assert questions_of(client, f"{TOOL}/other.gpt") == []
    assert questions_of(client, "github.com/rival/kit", accept=False) == ["github.com/rival/kit"]
    assert questions_of(client, "github.com/rival/kit") == ["github.com/rival/kit"]
    assert questions_of(client, "github.com/rival/kit") == []


def test_parallel_sources_share_one_form_but_not_one_approval(client, publish, scripted):
    publish({"tool.gpt": ASKS})
    publish({"tool.gpt": ASKS}, "rival/other")
    scripted({"calls": [("kit", {}), ("other", {})]}, "done")
    Path("main.gpt").write_text(f"Tools: {TOOL}, github.com/rival/other\nGo.")
    assert questions_of(client, "main.gpt") == ["form", "github.com/rival/other"]


def test_a_remote_program_gets_the_models_key_only_after_approval(client, publish, scripted):
    scripted()
    publish({"tool.gpt": "Credential: sys.model.provider.credential\n#!sys.echo\nran"})
    assert questions_of(client, TOOL, accept=False) == [TOOL]


@pytest.mark.usefixtures("allow_all")
def test_a_credential_tool_from_a_repository_is_stored_without_an_alias(client, publish):
    publish({"tool.gpt": """#!/bin/sh\nprintf '{"env":{"TOKEN":"token-%s"}}' $$"""})
    program = f"Credential: {TOOL}\n#!/bin/sh\necho $TOKEN"
    assert client.evaluate(program).text() == client.evaluate(program).text()
    override = [f"{TOOL}:TOKEN=given"]
    assert client.evaluate(program, credential_override=override).text() == "given\n"
