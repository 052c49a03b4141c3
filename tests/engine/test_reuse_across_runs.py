"""What a chain of forks, resumed runs and retries hands on, when some of them fail."""

import json
import stat
import threading
from pathlib import Path

import pytest

from gptmagic import Agent, GPTScriptError, tool
from tests.runtime.jobs import posix_only

BANK = "Tools: deposit, balance\nGo."
CODE = "Tools: sys.python\nGo."
SHELL = "Tools: sys.exec\nGo."
pytestmark = pytest.mark.usefixtures("allow_all")


def results_in(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


class Player:
    """A model that makes the rounds of calls in its input, and answers with the last result."""

    fails_after = None

    def __call__(self, request):
        messages, results = request["messages"], results_in(request)
        rounds = json.loads(next(m["content"] for m in messages if m["role"] == "user"))
        if len(results) == self.fails_after:
            return {"status": 400, "error": "down"}
        done = sum(message["role"] == "assistant" for message in messages)
        if done < len(rounds):
            return {"calls": [tuple(call) for call in rounds[done]]}
        return results[-1].strip() if results else "nothing"


@pytest.fixture
def player(scripted):
    scripted(model := Player())
    return model


def rounds(*calls):
    return json.dumps([call if isinstance(call, list) else [call] for call in calls])


def python(code):
    return "python", {"code": code}


def shell(command):
    return "exec", {"command": f"cd $GPTSCRIPT_WORKSPACE_DIR; {command}"}


def calls(run):
    run.wait()
    return [step for step in run.steps if step.kind == "tool"]


def bank(*, read_only=False):
    account = [100]

    def deposit(n: int) -> str:
        account[0] += n
        return "ok"

    @tool(read_only=read_only)
    def balance() -> int:
        return account[0]

    return account, Agent(BANK, deposit, balance, cache=False)


DEPOSIT, BALANCE = ("deposit", {"n": 5}), ("balance", {})


@pytest.mark.parametrize("read_only", [False, True])
def test_a_read_that_a_failed_fork_never_reached_is_not_reused_later(player, read_only):
    account, agent = bank(read_only=read_only)
    run = agent.start(rounds(DEPOSIT, BALANCE))
    deposit = calls(run)[0]
    player.fails_after = 1
    failed = run.fork(deposit, input={"n": 50}, model="other", save_state="fork.json")
    failed.wait()
    assert failed.error
    player.fails_after = None
    for saved in (failed, "fork.json"):
        assert agent.using(resume=saved)(rounds(DEPOSIT, BALANCE)) == "155"
    assert account == [155]


@pytest.mark.filterwarnings("ignore")
def test_a_row_that_fails_early_keeps_the_effects_that_it_did_not_reach(player):
    account, agent = bank()
    rows = [rounds(DEPOSIT), rounds(BALANCE, BALANCE)]
    (first := agent.each(rows)).wait()
    player.fails_after = 0
    (failed := agent.using(resume=first, model="other").each(rows)).wait()
    assert all(row.error for row in failed.runs)
    player.fails_after = 2
    (partly := failed.retry()).wait()
    player.fails_after = None
    assert partly.retry().answers[0] == "ok"
    assert account == [105]


@pytest.mark.filterwarnings("ignore")
def test_a_second_retry_of_one_batch_repeats_nothing_that_the_first_finished(player):
    account, agent = bank()
    player.fails_after = 1
    (batch := agent.each([rounds(DEPOSIT, ("deposit", {"n": 1})), rounds()])).wait()
    player.fails_after = None
    assert batch.retry().answers == batch.retry().answers == ["ok", "nothing"]
    assert account == [106]


@posix_only
def test_a_path_in_a_file_leads_to_the_fork_s_workspace(client, player):
    write = shell('echo "$PWD/data" > where; echo A > data')
    run = client.evaluate(SHELL, input=rounds(write, shell("true"), shell("xargs < $(cat where)")))
    assert run.fork(calls(run)[1], input=shell("echo B >> $(cat where)")[1]).text() == "A B"


def test_a_path_in_a_variable_leads_to_the_fork_s_workspace(client, scripted):
    def reply(request):
        if not (results := results_in(request)):
            return {"calls": [("getenv", {"name": "GPTSCRIPT_WORKSPACE_DIR"})]}
        write = f"from pathlib import Path; f = Path({results[0]!r}, 'f'); f.write_text('A')"
        codes = (write, "f.write_text('B')", "print(f.read_text())")
        return {"calls": [python(codes[len(results) - 1])]} if len(results) < 4 else results[-1]

    scripted(reply)
    run = client.evaluate("Tools: sys.getenv, sys.python\nGo.")
    assert run.fork(calls(run)[2], input={"code": "0"}).text() == "A"


@posix_only
def test_reused_files_keep_their_times(client, player):
    old, year = shell("touch -t 200101010000 f"), shell("find f -mtime +1000")
    run = client.evaluate(SHELL, input=rounds(old, shell("true"), year), save_state="run.json")
    assert run.fork(calls(run)[1], input=shell("echo")[1]).text() == "f"
    assert stat.S_IMODE(Path("run.json").stat().st_mode) == 0o600


@posix_only
def test_a_named_folder_is_refused_if_it_would_lack_reused_files(client, player):
    run = client.evaluate(SHELL, input=rounds(shell("echo a > f"), shell("cat f")))
    with pytest.raises(GPTScriptError, match="Leave out --workspace"):
        run.fork(calls(run)[1], input=shell("ls")[1], workspace="mine").text()


def test_code_that_a_fork_skips_leaves_no_trace_in_the_code_beside_it(client, player):
    both = [python("x.append(1)"), python("x.append(2)")]
    run = client.evaluate(CODE, input=rounds(python("x = []"), both, python("x")))
    assert run.fork(calls(run)[1], output="skipped").text() == "[2]"


def test_a_fork_has_the_variables_that_it_is_given(client, player):
    run = client.evaluate(CODE, input=rounds(python("y = x"), python("y")), vars={"x": 1})
    assert run.fork(calls(run)[1], input={"code": "y + k"}, vars={"x": 1, "k": 9}).text() == "10"


def test_a_saved_run_s_change_to_a_variable_is_made_exactly_once(client, player):
    def start(numbers, **options):
        input = rounds(python("xs.append(10)"), python("sum(xs)"))
        return client.evaluate(CODE, input=input, vars={"xs": numbers}, **options)

    player.fails_after = 1
    start(numbers := [1], save_state="run.json").wait()
    unfinished, player.fails_after = Path("run.json").read_bytes(), None
    for now in (numbers, [1]):  # in the same kernel, and in a new one
        Path("run.json").write_bytes(unfinished)
        assert start(now, resume="run.json").text().splitlines()[-1] == "11"
        assert now == [1, 10]


def test_new_code_does_not_go_on_without_a_finished_run_s_change(client, player):
    def start(last, **options):
        input = rounds(python("xs.append(10)"), python(last))
        return client.evaluate(CODE, input=input, vars={"xs": [1]}, **options)

    start("len(xs)", save_state="run.json").wait()
    with pytest.raises(GPTScriptError, match="New code needs xs"):
        start("sum(xs)", resume="run.json").text()
    assert start("sum(xs)", resume="run.json").text() == "11"


def test_rows_and_forks_have_their_own_copies_of_an_inner_agent_s_variables(player):
    numbers = [1]
    inner = Agent(CODE, vars={"xs": numbers}, confirm=False)

    def job(n: int) -> str:
        return inner(rounds(python(f"xs.append({n})"), python("sum(xs)")))

    outer = Agent("Tools: job\nGo.", job)
    assert outer.each([rounds(("job", {"n": n})) for n in (10, 20)]).answers == ["11", "21"]
    assert numbers == [1]
    run = outer.start(rounds(("job", {"n": 10})))
    append = next(step for step in calls(run) if step.name == "sys.python")
    assert run.fork(append, input={"code": "xs.append(20)"}).text() == "21"


def test_a_row_s_function_sees_what_the_agent_that_it_made_does_to_its_own_list(player):
    def job() -> int:
        found = []
        Agent(CODE, vars={"found": found}, confirm=False)(rounds(python("found.append(1)")))
        return len(found)

    assert Agent("Tools: job\nGo.", job).each([rounds(("job", {}))]).answers == ["1"]


def test_rows_get_copies_of_an_object_that_holds_a_lock(player):
    shop = {"items": [1], "lock": threading.Lock()}
    rows = [rounds(python(f"shop['items'].append({n}); sum(shop['items'])")) for n in (10, 20)]
    assert Agent(CODE, vars={"shop": shop}, confirm=False).each(rows).answers == ["11", "21"]


STATES = {  # how a state is made, how N is added to it, and how it is read
    "alias": ("a = {'k': [[0]]}; b = a['k'][0]", "b[0] += N", "a['k'][0][0]"),
    "global": ("a = 0\ndef add(n):\n global a; a += n", "add(N)", "a"),
    "closure": (
        "def make(a):\n def add(n):\n  nonlocal a; a += n; return add and a\n"
        " return add, lambda: a\nadd, read = make(0)",
        "add(N)",
        "read()",
    ),
    "default": ("def add(n, all=[]):\n all.append(n); return sum(all)", "add(N)", "add(0)"),
    "attribute": ("def f(): pass\nf.n = 0", "f.n += N", "f.n"),
    "private": ("__a = 0", "__a += N", "__a"),
}


@pytest.mark.parametrize(("make", "add", "read"), STATES.values(), ids=STATES)
def test_each_fork_starts_from_the_state_before_its_step(client, player, make, add, read):
    run = client.evaluate(CODE, input=rounds(*map(python, (make, add.replace("N", "1"), read))))
    forks = [run.fork(calls(run)[1], input={"code": add.replace("N", n)}) for n in ("10", "200")]
    assert [each.text() for each in (run, *forks)] == ["1", "10", "200"]
