"""The limits on how much is read, held and passed on."""

import json
import tracemalloc
from pathlib import Path

import pytest

from gptmagic.errors import GPTScriptError, LimitError, ToolError
from tests.faults.unruly import forever, gzipped, unruly
from tests.support import calling, tool_results

LONG = "START" + "é" * 3_000_000 + "END"
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def result_of(client, scripted):
    """What the model is told when it calls the only tool of `Tools: tool`."""

    def run(tool, arguments, times=1, **options):
        def answer(request):
            name = request["tools"][0]["function"]["name"]
            return "Done." if request["messages"][1:] else calling(*[(name, arguments)] * times)

        model = scripted(answer)
        assert client.evaluate(f"Tools: {tool}", **options).text() == "Done."
        return tool_results(model)[-1]

    return run


@pytest.mark.parametrize("limit", [200_000, 1_000])
@pytest.mark.parametrize("tool", ["sys.exec", "sys.read", "sys.http.get"])
@pytest.mark.usefixtures("allow_all")
def test_the_model_gets_the_start_and_end_of_a_long_output(result_of, tool, limit):
    Path("long").write_text(LONG, "utf-8")
    with unruly(lambda _: gzipped([LONG.encode()]), headers=GZIP) as url:
        arguments = {"command": "cat long", "filename": "long", "url": url}
        result = result_of(tool, arguments, max_tool_output=limit)
    assert (result[:6], result[-4:]) == ("STARTé", "éEND")
    assert limit * 0.9 < len(result.encode()) <= limit
    assert "bytes omitted" in result
    assert "max_tool_output" in result
    assert "\ufffd" not in result


@pytest.mark.parametrize("tool", ["sys.exec", "sys.http.get", "sys.download"])
@pytest.mark.usefixtures("allow_all")
def test_an_endless_source_is_cut_off(result_of, tool):
    with unruly(lambda _: gzipped(forever(b"y" * 1_000_000)), headers=GZIP) as url:
        arguments = {"command": "yes", "url": url, "location": "saved"}
        assert "max_read" in result_of(tool, arguments, max_read=20_000_000)
    assert list(Path().iterdir()) == []


@pytest.mark.usefixtures("allow_all")
def test_an_endless_file_is_refused(result_of):
    assert "not UTF-8 text" in result_of("sys.read", {"filename": "/dev/zero"})


def test_a_flood_of_errors_is_cut_off(client):
    with pytest.raises(ToolError, match="max_read") as failure:
        client.evaluate("#!/bin/sh\nyes >&2", max_read=1_000_000).text()
    assert len(str(failure.value)) < 201_000


def test_many_long_files_at_once_take_little_memory(result_of):
    Path("long").write_text(LONG, "utf-8")
    result_of("sys.read", {"filename": "long"})  # imports are not counted
    tracemalloc.start()
    try:
        result_of("sys.read", {"filename": "long"}, times=50, max_tool_output=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 60_000_000


@pytest.mark.parametrize(
    "header", ["", "Input Filters: long", "Output Filters: long", "Tools: long\n\n#!sys.call long"]
)
def test_a_filter_or_entry_result_is_whole_or_an_error(client, scripted, header):
    Path("long").write_text(LONG, "utf-8")
    scripted(lambda request: str(len(request["messages"][-1]["content"])))
    program = f"{header}\n---\nName: long\n\n#!/bin/sh\ncat long"
    if "Filters" in header:
        program = program.replace("\n", "\n\nGo.\n", 1)
    run = client.evaluate(program, cache=False)
    assert run.text() in {LONG, str(len(LONG))}
    with pytest.raises(GPTScriptError, match="max_result"):
        client.evaluate(program, max_result=len(LONG.encode()) - 1).text()


@pytest.mark.parametrize(("count", "size"), [(1, 200_000), (80, 100_000)])
def test_large_arguments_need_stdin_and_work_with_it(client, count, size):
    input = json.dumps({f"part{n}": "x" * size for n in range(count)})
    with pytest.raises(ToolError, match="Stdin: true"):
        client.evaluate("#!/bin/sh\nwc -c", input=input).text()
    assert int(client.evaluate("Stdin: true\n\n#!/bin/sh\nwc -c", input=input).text()) == len(input)


@pytest.mark.parametrize(
    "words",
    ["{}", "parse {}", "fmt {}", "check {}", "-f {} a.gpt", "--chat-state {} a.gpt", "uses.gpt"],
)
def test_the_command_line_refuses_an_endless_file(command, words):
    Path("a.gpt").write_text("#!sys.echo hi")
    Path("uses.gpt").write_text("Tools: /dev/zero\n\nGo.")
    status, _, error = command(words.format("/dev/zero").split())
    assert status == 1
    assert "max_source_size" in error


@pytest.mark.parametrize(("size", "status"), [("12", 1), ("13", 0)])
def test_the_size_of_a_script_is_a_setting(command, monkeypatch, size, status):
    assert command(["--max-source-size", size, "-"], stdin="#!sys.echo hi")[0] == status
    monkeypatch.setenv("GPTMAGIC_MAX_SOURCE_SIZE", size)
    assert command(["fmt", "-"], stdin="#!sys.echo hi")[0] == status


def test_an_endless_remote_script_is_refused(client):
    with (
        unruly(lambda _: gzipped(forever(b"y" * 1_000_000)), headers=GZIP) as url,
        pytest.raises(LimitError, match="max_source_size"),
    ):
        client.run(f"{url}/endless.gpt").text()


def test_the_number_of_sources_is_a_setting(client):
    for number in range(4):
        Path(f"{number}.gpt").write_text(f"Tools: {number + 1}.gpt\n\n#!sys.echo hi")
    Path("4.gpt").write_text("#!sys.echo end")
    with pytest.raises(LimitError, match="max_sources"):
        client.run("0.gpt", max_sources=4).text()
    assert client.run("0.gpt", max_sources=5).text().strip() == "hi"
