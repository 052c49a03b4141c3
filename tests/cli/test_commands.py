import json
import subprocess
import sys
from pathlib import Path

import pytest

from gptmagic import __version__
from tests.support import calling, tool_results

ECHO_INPUT = "Stdin: true\n#!/bin/cat"


def program(text, name="main.gpt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def test_the_answer_goes_to_stdout_and_the_trace_to_stderr(command, scripted):
    scripted({"text": "Let me look.", **calling(("timeNow", {}))}, "Noon.")
    status, out, err = command([program("Tools: sys.time.now\nGo.")])
    assert (status, out) == (0, "Noon.\n")
    assert "sys.time.now" in err
    assert "36 tokens" in err


def test_a_switch_takes_a_value_as_in_gptscript(command):
    script = program("#!/bin/sh\necho careful >&2")
    assert command(["--quiet=false", "--disable-cache=true", script]) == (0, "", "careful\n")
    assert command(["--quiet=true", script]) == (0, "", "")


def test_quiet_leaves_out_the_trace_but_no_notice(command, scripted):
    scripted(calling(("timeNow", {})), {"text": "It is twelve", "finish": "length"})
    status, out, err = command(["--quiet", program("Tools: sys.time.now\nGo.")])
    assert (status, out) == (0, "It is twelve\n")
    (notice,) = err.splitlines()
    assert notice.startswith("! ")
    assert "cut" in notice


def test_every_word_after_the_file_is_input(command):
    assert command([program(ECHO_INPUT), "a", "--quiet", "-o"])[1] == "a --quiet -o\n"


def test_input_from_a_file_and_output_to_one_in_another_folder(command):
    program(ECHO_INPUT, "sub/main.gpt")
    Path("sub/in.txt").write_text("blåbær", "utf-8-sig")
    assert command(["-C", "sub", "-f", "in.txt", "-o", "out.txt", "main.gpt"]) == (0, "", "")
    assert Path("sub/out.txt").read_text("utf-8") == "blåbær"


def test_an_interactive_chat_runs_until_it_finishes(command, scripted):
    scripted("Hello.", "Fine.", calling(("chatFinish", {"return": "Bye."})))
    script = program("Chat: true\nTools: sys.chat.finish\nTalk.")
    assert command(["-q", script], "how are you\nbye\nunread\n")[1] == "Hello.\nFine.\nBye.\n"


def test_a_chat_resumes_in_another_process(scripted):
    model = scripted("one", "two")
    base = [sys.executable, "-m", "gptmagic", "--save-chat-state-file", "state.json"]
    subprocess.run([*base, program("Chat: true\nTalk."), "a"], check=True)
    subprocess.run([*base, "--chat-state", "state.json", "main.gpt", "b"], check=True)
    assert [m["content"] for m in model.requests[1]["messages"]] == ["Talk.", "a", "one", "b"]
    assert json.loads(Path("state.json").read_text())["version"] == 2


def test_questions_are_read_from_stdin(command, scripted):
    model = scripted(
        calling(("exec", {"command": "touch made"})), calling(("prompt", {"fields": "a,b"})), "ok"
    )
    script = program("Tools: sys.exec, sys.prompt\nGo.")
    _, _, err = command(["--confirm", "--answer", "a=1", script], "no, too risky\n2\n")
    assert "touch made" in err
    assert not Path("made").exists()
    denial, form = tool_results(model)
    assert ("too risky" in denial, form) == (True, '{"a":"1","b":"2"}')


def test_listings(command, scripted):
    scripted(models=["a", "b"])
    assert command(["--list-models"])[1] == "a\nb\n"
    assert "sys.http.html2text" in command(["--list-tools"])[1]
    assert command(["--version"])[1] == f"gptmagic {__version__}\n"


def test_fmt_rewrites_a_file_unless_that_would_lose_a_comment(command):
    assert command(["fmt", "-w", program("name: a\nGo.\n# Heading")])[0] == 0
    assert Path("main.gpt").read_text() == "Name: a\n\nGo.\n# Heading\n"
    status, _, err = command(["fmt", "-w", program("name: a\n# Why.\nGo.")])
    assert (status, "line 2" in err) == (1, True)
    assert "# Why." in Path("main.gpt").read_text()


def test_check_warns_and_runs_nothing(command):
    status, out, _ = command(["check", program("tols: x\n#!/usr/bin/env touch made")])
    assert (status, Path("made").exists()) == (0, False)
    assert "main.gpt, line 1" in out
    status, _, err = command(["check", program("Tools: sys.raed\nGo.")])
    assert status == 1
    assert "Did you mean 'sys.read'" in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.gpt"], "no file absent.gpt"),
        (["--quite", "main.gpt"], "Did you mean '--quiet'"),
        (["-f", "absent.txt", "main.gpt"], "Cannot read absent.txt"),
        (["-C", "nowhere", "main.gpt"], "no folder nowhere"),
        ([], "Name a program"),
    ],
)
def test_a_failure_exits_1_with_one_message(command, arguments, words):
    program(ECHO_INPUT)
    status, _, err = command(arguments)
    assert (status, err.count("\n")) == (1, 1)
    assert words in err


@pytest.mark.parametrize("flag", ["--output", "--save-chat-state-file"])
def test_a_file_that_cannot_be_written_is_refused_before_the_run(command, flag):
    status, _, err = command([flag, "gone/file", program("#!/bin/sh\ntouch ran")])
    assert (status, Path("ran").exists()) == (1, False)
    assert "Cannot write gone/file" in err


def test_check_reads_a_folders_entry_and_its_bodies(command):
    Path("kit").mkdir()
    Path("kit/tool.gpt").write_text("Tools: t\nSay ${what}.\n---\nName: t\n#!sys.ech\nhi")
    status, out, err = command(["check", "kit"])
    assert status == 1
    assert "Nothing declares ${what}" in out
    assert "Did you mean 'sys.echo'" in err


def test_check_does_not_read_an_api_as_a_script(command):
    paths = "paths: {/tides: {get: {}}}"
    Path("api.yaml").write_text(f"openapi: 3.0.0\nservers: [url: 'http://127.0.0.1']\n{paths}")
    assert command(["check", "api.yaml"]) == (0, "api.yaml loads.\n", "")


@pytest.mark.parametrize("words", ["--help", "-h --quiet", "--model small --help"])
def test_help_after_a_file_shows_its_parameters_and_runs_nothing(command, words):
    Path("a.gpt").write_text("Description: Marks.\nParam: town: where to look\n#!/bin/touch made")
    status, out, _ = command(["a.gpt", *words.split()])
    assert (status, Path("made").exists()) == (0, False)
    assert """a.gpt '{"town": "TOWN"}'\n\nMarks.\n\nparameters:\n  town  where to look""" in out
    Path("b.gpt").write_text("Stdin: true\n#!/bin/cat")
    assert command(["b.gpt", "explain", "--help"])[1].strip() == "explain --help"
    assert "Write the line 'Tools: ...'" in command(["--tools=x", "b.gpt"])[2]
