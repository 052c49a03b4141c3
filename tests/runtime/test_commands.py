"""Commands that behave alike on every platform."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from gptmagic.errors import AbortError, ToolError
from tests.runtime.jobs import (
    JOB,
    assert_all_end,
    is_alive,
    job_processes,
    posix_only,
    windows_only,
    write_job,
)
from tests.support import calling, tool_results

DIVIDE = "Tools: divide\n\nGo.\n---\nName: divide\n\n"


def run_line(client, scripted, line, **options):
    model = scripted(calling(("exec", {"command": line})), "Done.")
    client.evaluate("Tools: sys.exec\n\nGo.", **options).text()
    return tool_results(model)[0]


def test_stop_ends_a_child_that_has_left_its_parent_and_its_session(client):
    run = client.evaluate(f"#!python3\n{JOB}")
    processes = job_processes()
    run.abort()
    with pytest.raises(AbortError):
        run.text()
    assert_all_end(processes)


@posix_only
def test_stop_ends_an_orphan_with_an_empty_environment(client):
    script = JOB.replace("start_new_session=True", "env={}")
    run = client.evaluate(f"#!python3\n{script}")
    processes = job_processes()
    run.abort()
    assert_all_end(processes)


@posix_only
def test_a_command_that_ends_by_itself_may_leave_a_detached_child(client):
    script = JOB.replace('print("under way", flush=True)', "sys.exit()").replace(
        "os.getpid(), ", ""
    )
    client.evaluate(f"#!python3\n{script}").text()
    [child] = job_processes()
    assert is_alive(child)
    child.kill()


@pytest.mark.usefixtures("allow_all")
def test_a_command_past_its_time_limit_is_ended_and_the_model_hears_why(client, scripted):
    said = run_line(client, scripted, f"echo begun&& {write_job()}", command_timeout=2)
    assert "took too long" in said
    assert "--command-timeout" in said
    assert "begun" in said


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("#!python3\nprint(1 / 0)", 'File "script", line 1'),
        ("#!python3\nimport sys; print([__file__], sys.path[0])", "['script'] ."),
        pytest.param("#!/bin/sh\nnowhere", "\nscript: ", marks=posix_only),
    ],
)
def test_no_temporary_path_reaches_the_model(client, scripted, monkeypatch, body, said):
    Path("my temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("my temp").absolute()))
    model = scripted(calling(("divide", {})), "It failed.")
    client.evaluate(DIVIDE + body).text()
    assert said in tool_results(model)[0]
    assert "my temp" not in tool_results(model)[0]
    assert client.evaluate(DIVIDE + body, replay=True).text() == "It failed."


def test_a_daemon_that_fails_does_not_name_its_temporary_folder(client):
    with pytest.raises(ToolError, match='File "script", line 1'):
        client.evaluate("#!sys.daemon python3\n1 / 0").text()


def test_text_in_any_script_passes_both_ways(client):
    script = "Param: word: any\nStdin: true\n\n#!python3\nimport os\nprint(os.environ['WORD'])\n"
    run = client.evaluate(script + "print(input())", input='{"word": "Ærø 東京"}')
    assert run.text() == 'Ærø 東京\n{"word": "Ærø 東京"}\n'


def test_a_parameter_cannot_choose_which_code_runs(client):
    script = "Param: pythonpath: any\n\n#!python3\nimport os; print(os.getenv('PYTHONPATH'))"
    assert "planted" not in client.evaluate(script, input={"pythonpath": "planted"}).text()


@pytest.mark.usefixtures("allow_all")
def test_the_shell_gets_its_quotes_as_written(client, scripted):
    line = f'"{sys.executable}" -c "print(\'a  b & é\')" && echo next'
    assert run_line(client, scripted, line) == "a  b & é\nnext\n"


def test_a_command_raises_a_form(client):
    form = json.dumps({"message": 'Tom & "Jerry" at 100%?', "fields": "name"})
    script = f"import subprocess\nsubprocess.run(['gptscript', 'sys.prompt', {form!r}])"
    run = client.evaluate(f"#!python3\n{script}", prompt=True)
    question = next(event for event in run if event.type == "prompt")
    assert question.message == 'Tom & "Jerry" at 100%?'
    client.prompt_response(question.id, {"name": "Åse"})
    assert run.json() == {"name": "Åse"}


@windows_only
class TestOnWindows:
    def test_a_script_for_cmd_runs(self, client):
        assert client.evaluate("#!cmd\necho one\necho two").text() == "one\ntwo\n"

    def test_the_shell_writes_utf8(self, client, scripted):
        assert run_line(client, scripted, "echo Ærø 東京", confirm=False) == "Ærø 東京\n"

    def test_a_program_is_named_by_its_path(self, client):
        assert client.evaluate(f'#!"{sys.executable}"\nprint(1)').text() == "1\n"

    def test_a_batch_file_gets_text_and_runs_none_of_it(self, client):
        Path("say.cmd").write_text("@echo %1\n")
        script = "Param: text: any\n\n#!.\\say ${text}"
        assert client.evaluate(script, input={"text": "a & echo b"}).text() == '"a & echo b"\n'
        with pytest.raises(ToolError, match="environment variable"):
            client.evaluate(script, input={"text": '" & echo b'}).text()

    def test_without_a_shell_the_error_says_what_to_write(self, client):
        env = dict.fromkeys(["PATH", "PROGRAMFILES", "LOCALAPPDATA"], os.fspath(Path.cwd()))
        with pytest.raises(ToolError, match="Write #!python3"):
            client.evaluate("#!/bin/sh\necho hello", env=env).text()

    def test_a_device_is_not_read(self, client):
        with pytest.raises(ToolError, match="device"):
            client.evaluate(
                "Tools: sys.read\n#!sys.call sys.read", input={"filename": "NUL"}, confirm=False
            ).text()
