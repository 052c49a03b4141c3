import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings

from gptmagic import Agent, GPTScriptError, ToolDef, load_run
from gptmagic.engine import journal_file
from gptmagic.engine.trace import Trace
from gptmagic.errors import ModelError, OptionError
from tests.engine.random_programs import TOOLS, World, answer, outline, programs
from tests.support import calling

SHARED_FIXTURES = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]


@pytest.fixture
def kills(monkeypatch):
    """What a kill would leave at each moment: the file after each write, and a torn last line."""
    left = []
    append = journal_file.JournalFile._append

    def watched(self, entry):
        append(self, entry)
        if self.name == "run.json" and self._path.exists():
            left.append(self._path.read_bytes())

    monkeypatch.setattr(journal_file.JournalFile, "_append", watched)
    return left


def finished_effects(file):
    steps = (step for step in load_run(file).steps if step.name == "act")
    return [json.loads(s.input)["what"] for s in steps if s.output or s.error]


def resume_from_each(kills, start, whole, expected):
    """Resume from every state that a kill could leave, half of them with a line cut short."""
    assert len(kills) > len(whole.effects)
    for number, left in enumerate(dict.fromkeys(kills)):
        Path("killed.json").write_bytes(left + b'{"place": "/0.' * (number % 2))
        finished, world = finished_effects("killed.json"), World()
        assert start(world, resume="killed.json").text() == expected
        assert sorted(finished + world.effects) == sorted(whole.effects)
    assert not world.effects
    kills.clear()
    Path("run.json").unlink()


def test_a_program_killed_at_any_step_resumes_with_no_finished_effect_twice(
    client, scripted, kills
):
    scripted(answer)

    @settings(max_examples=5, suppress_health_check=SHARED_FIXTURES)
    @given(programs)
    def check(program):
        def start(world, **options):
            return client.evaluate([*TOOLS, world.act], input=outline(program), **options)

        expected = start(whole := World(), save_state="run.json").text()
        resume_from_each(kills, start, whole, expected)

    check()


@pytest.mark.parametrize(
    "code",
    [
        "const n = Math.random(); result = [`a${n}`, 'b', 'b', `${Date.now()}`].map(x => act(x))",
        "result = []; await Promise.all([1, 2, 3].map(async n => {"
        " result.push(await act(await act(`x${n}`) + result.length)) }))",
        "try { act('fail') } catch (e) { result = act(e.message.length + '') }",
    ],
)
@pytest.mark.usefixtures("allow_all")
def test_a_plan_killed_at_any_step_takes_the_same_course(client, kills, code):
    whole = World()
    client.plan(tools=[whole.act], code=code, save_state="run.json").text()
    for left in dict.fromkeys(kills):
        Path("killed.json").write_bytes(left)
        finished, world = finished_effects("killed.json"), World()
        run = client.plan(tools=[world.act], resume="killed.json")
        run.text()
        made = [json.loads(step.input)["what"] for step in run.steps]
        assert sorted(finished + world.effects) == sorted(made)
        assert len(made) == len(whole.effects)
    assert not world.effects
    assert run.text() == load_run("run.json").text()


def test_a_step_that_was_under_way_at_a_real_kill_is_named_before_it_runs_again(client, scripted):
    model = scripted(calling(("send", {"n": 1})), calling(("send", {"n": 2})), "Sent.")
    Path("post.gpt").write_text(
        "Tools: send\n\nSend.\n---\nName: send\nParam: n: which\n\n#!python\nimport os\n"
        "print(os.environ['N'], file=open('sent', 'a'), flush=True)\n"
        "if os.environ['N'] == os.environ.get('KILL_AT'): os.kill(int(os.environ['PID']), 9)"
    )
    first = (
        "import os, gptmagic; gptmagic.GPTScript().run('post.gpt', save_state='run.json', "
        "env={'KILL_AT': 2, 'PID': os.getpid()}).text()"
    )
    assert subprocess.run([sys.executable, "-c", first], check=False).returncode
    run = client.run("post.gpt", resume="run.json")
    assert run.text() == "Sent."
    assert Path("sent").read_text().split() == ["1", "2", "2"]
    assert len(model.requests) == 3
    [notice] = Trace(run.events()).notices
    assert notice.startswith('send({"n": 2}) was under way')


def test_a_failed_run_goes_on_from_the_failed_step(client, scripted):
    model = scripted(calling(("act", {"what": "a"})), {"status": 400}, "Done.")
    world = World()
    with pytest.raises(ModelError):
        client.evaluate([*TOOLS, world.act], input="Go", save_state="run.json").text()
    assert client.evaluate([*TOOLS, world.act], resume="run.json").text() == "Done."
    assert world.effects == ["a"]
    assert model.requests[2] == model.requests[1]


@pytest.mark.usefixtures("allow_all")
def test_a_plan_tries_again_only_the_failure_that_ended_it(client):
    code, made = "try { read('1') } catch {}; result = read('2')", []

    def read(name: str) -> str:
        made.append(name)
        return Path(name).read_text()

    with pytest.raises(GPTScriptError, match="No such file"):
        client.plan(tools=[read], code=code, save_state="run.json").text()
    Path("2").write_text("mended")
    run = client.plan(tools=[read], state=Path("run.json").read_text())
    assert (run.text(), made) == ("mended", ["1", "2", "2"])


@pytest.mark.parametrize("is_written", [True, False])
@pytest.mark.usefixtures("allow_all")
def test_a_plan_from_a_file_is_forked_with_its_program_and_variables(client, scripted, is_written):
    code, world = "const result = act(first) + ', ' + act('b')", World()
    model = scripted(f"Act.\n```js\n{code}\n```")
    given = {"task": "Act."} if is_written else {"code": code}
    options = {"tools": [world.act], "cache": False}
    first = client.plan(variables={"first": "a"}, save_state="run.json", **given, **options)
    first.text()
    resumed = client.plan(resume="run.json", **options)
    assert resumed.fork(first.steps[-1], output="mine").text() == "did a, mine"
    assert (world.effects, len(model.requests)) == (["a", "b"], is_written)
    assert [step.place for step in load_run("run.json").steps] == [s.place for s in first.steps]


def test_a_chat_resumes_in_the_middle_of_its_last_turn(client, scripted):
    model = scripted("Hello.", calling(("act", {"what": "a"})), {"status": 400}, "Done.")
    world = World()
    chat = [ToolDef(chat=True, tools=["act"], instructions="Chat."), world.act]
    client.evaluate(chat, input="Hi", save_state="run.json").next_chat("Do it").wait()
    assert client.evaluate(chat, input="Hi", resume="run.json").text() == "Done."
    assert world.effects == ["a"]
    assert model.requests[3] == model.requests[2]
    assert [path.name for path in Path().iterdir()] == ["run.json"]


def test_a_longer_run_is_kept_and_an_equal_one_is_not(client):
    def save(code):
        run = client.plan(tools=[World().act], code=code, save_state="run.json")
        run.text()
        return Trace(run.events()).notices

    assert save("act('a'); act('b')") == save("act('a'); act('b')") == []
    assert save("act('a')") == ["run.json held a longer state, which is now in run.1.json."]
    assert len(load_run("run.1.json").steps) == 2
    assert len(list(Path().iterdir())) == 2


def test_a_longer_chat_is_kept_when_it_starts_again(client, scripted):
    scripted(lambda _: "Yes.")
    chat = partial(client.evaluate, "Chat: true\n\nChat.", save_state="run.json")
    chat().next_chat("One").next_chat("Two").wait()
    assert [path.name for path in Path().iterdir()] == ["run.json"]
    chat().wait()
    assert load_run("run.1.json").steps[0].input["messages"][-1]["content"] == "Two"


def test_a_longer_run_is_kept_when_another_program_resumes_it(client, scripted):
    scripted(calling(("act", {"what": "a"})), "Done.", "Hello.")
    client.evaluate([*TOOLS, World().act], save_state="run.json").text()
    run = client.evaluate("Say hello.", resume="run.json")
    run.text()
    assert "now in run.1.json" in Trace(run.events()).notices[0]
    assert finished_effects("run.1.json") == ["a"]


def test_the_fork_of_a_row_is_saved_and_resumed(scripted):
    scripted(calling(("act", {"what": "a"})), "Done.", "Other.")
    agent = Agent(TOOLS, World().act, cache=False)
    agent.each(["Go"]).runs[0].fork(1, output="mine", save_state="row.json").wait()
    assert [step.edited for step in load_run("row.json").steps] == [False, True, False]
    assert agent.using(resume="row.json")("Go") == "Other."


@pytest.mark.usefixtures("allow_all")
def test_a_killed_plan_does_not_go_on_with_a_mask_in_a_variable(client, kills):
    options = {"tools": [World().act], "env": {"SHOP_KEY": "sk-12345678"}}
    code, variables = "act('a'); act(key)", {"key": "sk-12345678"}
    client.plan(code=code, variables=variables, save_state="run.json", **options).text()
    Path("killed.json").write_bytes(kills[-1])
    with pytest.raises(OptionError, match="held a secret"):
        client.plan(resume="killed.json", **options).text()


def test_each_message_is_stored_once(client, scripted):
    scripted(*[calling(("act", {"what": f"word{n}"})) for n in range(20)], "Done.")
    client.evaluate([*TOOLS, World().act], save_state="run.json").text()
    assert Path("run.json").read_text().count("did word0") == 2  # as a result, and as a message


def test_a_loaded_run_reads_as_the_run_did_and_runs_nothing(client, scripted):
    model, world = scripted(answer), World()
    input = outline([[0, "fail", [[1]]]])
    run = client.evaluate([*TOOLS, world.act], input=input, save_state="run.json")
    run.text()
    done = len(model.requests), len(world.effects)
    Path("run.json").write_text(Path("run.json").read_text(), "utf-8-sig", newline="\r\n")
    loaded = load_run("run.json")
    assert (loaded.text(), loaded.steps, loaded.usage) == (run.text(), run.steps, run.usage)
    assert [(c.name, c.state) for c in loaded.calls] == [(c.name, c.state) for c in run.calls]
    assert (len(model.requests), len(world.effects)) == done
    with pytest.raises(OptionError, match="has no program"):
        loaded.fork(0, output="x")


def test_a_secret_is_masked_and_its_step_runs_again(client, scripted):
    scripted(calling(("act", {"what": "key"}), ("act", {"what": "plain"})), "Done.", "Done.")
    key = 'sk-1234"5678'
    options = {"env": {"SHOP_KEY": key}, "cache": False}
    client.evaluate([*TOOLS, World({"key": key}).act], save_state="run.json", **options).text()
    assert "5678" not in Path("run.json").read_text()
    world = World({"key": key})
    run = client.evaluate([*TOOLS, world.act], resume="run.json", **options)
    run.text()
    assert world.effects == ["key"]
    assert "held a secret" in Trace(run.events()).notices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "not a saved run"),
        ('{"format": "gptmagic run", "version": 2}\n{"place": "", "notes": [{}]}\n', "damaged"),
        ('{"format": "gptmagic run", "version": 4}\n', "Upgrade gptmagic"),
        ('{"format": "gptmagic run", "version": 2}\n', "damaged"),
        ('{"format": "gptmagic run", "version": 2}\n{"place": 3}\n', "damaged"),
        ('{"format": "gptmagic run", "version": 2}\n{"pla\n{"place": ""}\n', "damaged"),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(client, text, message):
    Path("file").write_text(text)
    with pytest.raises(OptionError, match=message):
        load_run("file")
    with pytest.raises(OptionError, match="holds something else"):
        client.evaluate("Hello.", save_state="file")
    assert Path("file").read_text() == text
