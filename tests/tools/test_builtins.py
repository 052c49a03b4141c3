"""What the built-ins tell, and what they keep back."""

import json
from pathlib import Path

import pytest

from tests.support import calling, serving, tool_results
from tests.tools.steering import answer_approvals


@pytest.fixture
def use(client, scripted):
    """Has a model call a built-in. Gives the result, and the actions that it asked to approve."""

    def use(name, **arguments):
        model = scripted(calling((name, arguments)), "Done.")
        run = client.evaluate(f"Tools: sys.{name}\n\nGo.", confirm="risky", workspace="work")
        approvals = answer_approvals(client, run)
        run.text()
        return tool_results(model)[0], [approval.action for approval in approvals]

    return use


def test_find_looks_into_a_dot_folder_only_after_asking(use):
    Path("a/.ssh").mkdir(parents=True)
    Path("a/.ssh/id").touch()
    assert use("find", pattern="*") == ("a/\na/.ssh/", [])
    assert "Dot folders were left out" in use("find", pattern="id")[0]
    assert use("find", pattern="id", directory="a/.ssh") == ("a/.ssh/id", ["Search this folder"])


def test_a_download_says_when_it_replaces_a_file_in_the_workspace(use):
    with serving({"/tides.csv": "7:12"}) as origin:
        actions = [use("download", url=f"{origin}/tides.csv", override="true")[1] for _ in "12"]
    action = "Download this URL to tides.csv in the workspace"
    assert actions == [[action], [f"{action}, replacing it"]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["Tromsø by", "café"])
def test_read_says_that_a_file_is_not_utf_8(use, text, encoding):
    Path("a.txt").write_text(text, encoding)
    assert use("read", filename="a.txt")[0].startswith("ERROR: a.txt is not UTF-8 text.")


def test_read_takes_a_character_that_lies_across_two_chunks(use):
    Path("a.txt").write_text("x" + "ø" * 200_000, "utf-8")
    assert use("read", filename="a.txt")[0].endswith("øø")


def test_sys_context_names_the_agents_of_the_entry(client, scripted):
    model = scripted("Done.")
    program = "Agents: Tide Agent\nContext: sys.context\nGo.\n---\nName: Tide Agent\nHelp."
    client.evaluate(program).text()
    described = json.loads(model.requests[0]["messages"][0]["content"].split("\n")[-2])
    assert described["call"]["agentGroup"] == [{"named": "tide", "reference": "Tide Agent"}]


def test_a_large_context_is_packed_and_getenv_unpacks_it(client):
    Path("long.txt").write_text("ø" * 100_000, "utf-8")
    script = "echo $GPTSCRIPT_CONTEXT | cut -c1-8; gptscript getenv GPTSCRIPT_CONTEXT"
    run = client.evaluate(f"Context: long.txt\n#!/bin/sh\n{script}")
    assert run.text() == '{"_gz":"\n' + "ø" * 100_000
