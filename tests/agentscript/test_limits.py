import pytest

from gptmagic.agentscript import Limits, execute
from gptmagic.errors import LimitError

SMALL = Limits(steps=100_000, memory=4_000_000, regex_seconds=0.05, tool_calls=20)
DOUBLED = "let a = []; for (let i = 0; i < 60; i++) a = [a, a];"


def guarded(code):
    return f"try {{ {code} }} catch {{ return 'caught' }} finally {{ return 'finally' }}"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("const f = () => f(); f()", "depth"),
        ("const f = async () => { await f() }; await f()", "depth"),
        ("const f = () => [1].map(f); f()", "depth"),
        ("'x'.repeat(1e12)", "string_length"),
        ("'x'.padEnd(Infinity)", "string_length"),
        ("let s = 'x'; for (;;) s += s", "string_length"),
        ("let s = 'x'; for (;;) s = `${s}${s}`", "string_length"),
        ("Array(1e4).fill('x'.repeat(1e6)).join()", "string_length"),
        ("JSON.stringify(Array(1e4).fill('x'.repeat(1e6)))", "string_length"),
        ("'x'.repeat(1e4).replaceAll('x', 'y'.repeat(1e6))", "string_length"),
        ("Array(1e9)", "items"),
        ("Array.from({length: 1e9})", "items"),
        ("[][1e9] = 1", "items"),
        ("let a = [1]; for (;;) a = [...a, ...a]", "items"),
        ("const a = []; for (;;) a.push('x'.repeat(9e6) + a.length)", "memory"),
        ("const s = 'x'.repeat(9e6); Array(1e5).fill([s, 1]).sort()", "memory"),
        ("JSON.parse('['.repeat(1e5))", "nested too deeply"),
        ("let a = []; for (let i = 0; i < 5000; i++) a = [a]; JSON.stringify(a)", "too deeply"),
        ("/((a{999}){999}){999}/", "regular expression"),
    ],
)
def test_the_default_limits_cannot_be_caught(code, cause):
    with pytest.raises(LimitError, match=cause):
        execute(guarded(code))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("while (true) {}", "steps"),
        ("for (;;) await 0", "steps"),
        ("const a = Array(1e4).fill(0); for (;;) a.includes(1)", "steps"),
        (DOUBLED + "String(a)", "steps"),
        (DOUBLED + "a.flat(Infinity)", "steps"),
        (DOUBLED + "tool(a)", "memory"),
        ("let a; for (;;) a = {a}", "memory"),
        ("let f; for (;;) { const g = f; f = () => g }", "memory"),
        ("const f = n => ['x'.repeat(1e5) + n, f(n + 1)]; f(0)", "memory"),
        ("/(a|aa)+$/.test('a'.repeat(80) + 'b')", "regex_seconds"),
        ("for (;;) tool()", "tool_calls"),
    ],
)
def test_a_runaway_ends(code, cause):
    with pytest.raises(LimitError, match=f"Limits.{cause}"):
        execute(guarded(code), {"tool": lambda *args: None}, limits=SMALL)


def test_computing_time_is_limited():
    with pytest.raises(LimitError, match=r"Limits\.seconds"):
        execute("for (;;) {}", limits=Limits(seconds=0.01))


def test_a_long_text_can_be_built_piece_by_piece():
    code = "let s = ''; for (let i = 0; i < 4000; i++) s += line; result = s.length"
    run = execute(code, variables={"line": "x" * 100}, limits=Limits(steps=100_000))
    assert run.result == 400_000


def test_garbage_does_not_count_as_memory():
    code = "let s = ''; for (let i = 0; i < 1000; i++) s += 'x'.repeat(100); result = s.length"
    assert execute(code, limits=SMALL).result == 100_000
