"""What a body says of itself: its source, what it uses, and whether it only reads."""

import ast
import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gptmagic import tool
from gptmagic.engine.program import KnownTools, load_program
from gptmagic.language.sources import InlineSource
from gptmagic.options import Options
from gptmagic.sdk.task_runner import tools_of
from gptmagic.tools.bodies import body_of
from gptmagic.tools.builtins import BUILTINS
from gptmagic.tools.functions import find_function
from tests.tools.steering import answer_approvals

IMPORTS = "import dataclasses, enum, functools, typing, threading, pydantic, gptmagic\n"
# Each makes `f`, and runs with 1 and then with 2 for N. The name is one that must differ.
CHANGES = [
    ("helper", "def helper(): return N\ndef f(): return helper()"),
    ("RATE", "RATE = N\ndef g(): return [RATE for _ in 'a']\ndef f(): return g() + f()"),
    ("make.value", "def make(value):\n def f(): return value\n return f\nf = make(N)"),
    ("<lambda>.v (2)", "m = lambda v: lambda: v\na, b = m(0), m(N)\ndef f(): return a() + b()"),
    ("g", "g = [lambda: 0, lambda x: x.a, lambda x: x.b][N]\ndef f(): return g()"),
    ("f.x", "V = N\ndef f(x=V): pass"),
    ("f.x", "V = N\ndef f(*, x=V): pass"),
    ("f.x", "def f(): return f.x\nf.x = N"),
    ("f.x", "def g(x): pass\nf = functools.partial(g, x=N)"),
    ("f.args[0]", "f = functools.partial(max, N)"),
    ("f", "def g(): pass\n@functools.wraps(g)\ndef f(): return N"),
    ("g.wrapped", "@functools.lru_cache\ndef g(): return N\ndef f(): return g()"),
    ("f.registry", "@functools.singledispatch\ndef f(x): pass\nf.register(int, lambda x: N)"),
    ("f.__init__", "class f:\n def __init__(s): s.v = N"),
    ("B().rate", "class A: rate = N\nclass B(A):\n def m(s): return s.rate\nf = B().m"),
    ("A.p.fget", "class A:\n @property\n def p(s): return N\na = [A()]\ndef f(): return a[0].p"),
    ("A().v", "class A:\n def m(s): return vars(s)\na = A(); a.v = N; f = a.m"),
    ("A().v", "class A:\n def n(s): return s.v\n def m(s): s.n()\na = A(); a.v = N; f = a.m"),
    ("f.v", "class A:\n __slots__ = 'v'\n def __call__(s): pass\nf = A(); f.v = N"),
    ("f.self", "f = {'a': N}.get"),
    ("TABLE.a", "TABLE = {'a': lambda: N}\ndef f(): return TABLE['a']()"),
    ("RATE", "RATE = N\nTABLE = {lambda: RATE, len}\ndef f(): return TABLE"),
    ("op.qualname", "import math; op = [0, math.sin, math.cos][N]\ndef f(): return op(1)"),
    ("E._member_map_", "class E(enum.Enum): A = N\ndef f(): return E.A"),
    ("f.__dataclass_fields__",
     "@dataclasses.dataclass\nclass f: x: list = dataclasses.field(default_factory=lambda: [N])"),
    ("M.__pydantic_fields__", "class M(pydantic.BaseModel): x: int = N\ndef f(m: M): pass"),
    ("T.args", "T = typing.Literal[N]\ndef f(): return T"),
    ("f.parse", "@gptmagic.tool(parse=lambda text: N)\ndef f(x): pass"),
    ("a.text", "a = gptmagic.Agent('Say N')\ndef f(): return a()"),
    ("a.model", "a = gptmagic.Agent('Hi', default_model='mN')\ndef f(): return a()"),
    ("a.schema", "a = gptmagic.Agent('Hi', schema=typing.Literal[N])\ndef f(): return a()"),
    ("R", "R = N\ndef g(): return R\na = gptmagic.Agent('Tools: g\\nHi', g)\ndef f(): a.each([])"),
    ("a.g", "def g(): return N\na = gptmagic.Agent('Tools: g\\nHi')\ndef f(): return a()"),
]  # fmt: skip


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_modules()


@pytest.fixture
def define(shell):
    def define(code):
        shell.run_cell(IMPORTS + code).raise_error()
        return find_function("f", shell.user_ns).native

    return define


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("shop")]:
        del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def changed(before, after):
    return {name for name in before.keys() & after.keys() if before[name] != after[name]}


def load(text):
    return asyncio.run(load_program(InlineSource(text, Path.cwd()), KnownTools(), Options()))


def uses(tool):
    return body_of(tool).uses(SimpleNamespace(tool=tool, folder=Path.cwd(), env={}))


@pytest.mark.parametrize(("name", "code"), CHANGES)
def test_a_change_is_seen_under_its_own_name(define, name, code):
    first, same, other = (define(code.replace("N", n)).uses(None) for n in "112")
    assert first == same
    assert name in changed(first, other)


def test_what_a_method_cannot_reach_of_its_object_does_not_count(define):
    code = "class A:\n def m(s): return s.v\n def n(s): return N\na = A(); a.v, a.w = 0, N; f = a.m"
    first, second = (define(code.replace("N", n)).uses(None) for n in "12")
    assert first == second


def test_another_process_gets_the_same_names_and_digests():
    lines = [IMPORTS, "from gptmagic.tools.functions import find_function"]
    for _, code in CHANGES:
        lines += [code.replace("N", "1"), "print(find_function('f', globals()).native.uses(None))"]
    write({"script.py": "\n".join(lines)})
    first, second = (
        subprocess.check_output(
            [sys.executable, "script.py"], env={**os.environ, "PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert first == second


def test_layout_and_the_tool_decorator_are_no_part_of_the_source(define):
    plain = define("import math\ndef f(x): return math.sqrt(x) + len(f'{x!r:>{x}}')")
    moved = define(
        "import math\n\n@gptmagic.tool(read_only=True)\ndef f(x):\n  # root\n\n"
        '  return (math.sqrt(x)\n + len(f"{x!r:>{x}}"))'
    )
    assert plain.source == moved.source
    assert plain.source.startswith("def f(x):\n    return math.sqrt(x)")
    assert plain.uses(None) == moved.uses(None)


def test_lambdas_on_one_line_have_their_own_sources(define):
    code = "fs = [lambda: 1, lambda a: lambda: a + 2]; fs.append(fs[1](0)); f = fs[{}]"
    sources = [define(code.format(n)).source for n in range(3)]
    assert sources == ["lambda: 1", "lambda a: lambda: a + 2", "lambda: a + 2"]


def test_a_file_that_was_edited_after_its_import_is_not_believed(define):
    write({"shop.py": "def f(): return 'old'\ndef g(): return 'kept'"})
    body = define("from shop import f, g")
    write({"shop.py": "\n\ndef g(): return 'kept'\ndef f(): return 'new'"})
    assert "old" in body.source
    assert define("f = g").source == "def g():\n    return 'kept'"


def test_a_function_without_source_counts_by_its_bytecode(define):
    assert define("exec('def f(): return 1')").source != define("exec('def f(): return 2')").source


def test_the_source_of_version_2_is_kept(define, shell):
    body = define("def f(): return g('a')")
    code = shell.user_ns["f"].__code__
    assert body.source_in_version_2 == repr((code.co_code, ("g",), [*map(repr, code.co_consts)]))
    write({"shop.py": "def f(): pass"})
    [link] = load("Tools: f from shop.py\nGo").links["tools"]
    assert link.tool.native.source_in_version_2 == ast.dump(ast.parse("def f(): pass").body[0])


def test_state_has_names_of_its_own(define, shell):
    body = define(
        "done, RATE, unused = [], 2, 0\n"
        "class A:\n def m(s): s.calls += 1; done.append(RATE * s.rate)\n"
        "a = A(); a.calls, a.rate, a.lock = 0, 3, threading.Lock(); f = a.m"
    )
    before = body.uses(None)
    shell.run_cell("f(); unused = 1; a.lock = threading.Lock()").raise_error()
    assert changed(before, body.uses(None)) == {"done", "A().calls"}


def test_a_rotated_key_changes_nothing(define):
    code = (
        "API_KEY = 'abcdefgh-N'\nclass Client: pass\nc = Client(); c.token = API_KEY\n"
        "a = gptmagic.Agent('Hi', api_key=API_KEY, env={'MY_TOKEN': API_KEY})\n"
        "def f(password=API_KEY): return API_KEY, c, a"
    ).replace("-N", "-{}", 1)
    first, second = (define(code.replace("{}", n)).uses(None) for n in "12")
    assert first == second


def test_no_code_of_the_user_runs(define, shell):
    body = define(
        "ran = []\ndef note(*_): ran.append(1)\n"
        "class Meta(type): __getattr__ = __repr__ = note\n"
        "class A(metaclass=Meta):\n"
        " __getattribute__ = __repr__ = __len__ = __eq__ = __call__ = note\n"
        " __class__ = __dict__ = p = property(note)\n"
        "class B: pass\na = A(); b = B(); b.b = b; b.all = [a, b]\ndef f(): return a, b, A"
    )
    shell.user_ns["ran"].clear()
    assert {"a", "b.all", "A.p.fget"} <= body.uses(None).keys()
    assert not shell.user_ns["ran"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import shop.prices\ndef f(): return shop.prices.price()", "shop.rates.RATE"),
        ("from shop.prices import price\ndef f(): return price()", "shop.rates.RATE"),
        ("import shop.rates as r\ndef f(name): return getattr(r, name)", "shop.rates.RATE"),
        ("def f():\n from shop import prices\n return prices.price()", "shop/rates.py"),
    ],
)
def test_local_modules_are_followed(define, code, name):
    found = []
    for rate in (1, 2):
        forget_modules()
        prices = "import json\nfrom . import rates\ndef price(): return json.dumps(rates.RATE)"
        write({"shop/__init__.py": "", "shop/prices.py": prices, "shop/rates.py": f"RATE={rate}"})
        found.append(define(code).uses(None))
    assert changed(*found) == {name}
    assert not [name for name in found[0] if name.startswith("json")]


def test_a_function_from_a_file_has_its_helpers_and_its_declaration():
    found = []
    for rate in (1, 2):
        text = f"{IMPORTS}def g(): return {rate}\ndef other(): return {rate}\n"
        write({"shop.py": text + "@gptmagic.tool(read_only=True)\ndef f(): return g()"})
        [link] = load("Tools: f from shop.py\nGo").links["tools"]
        link.tool.module.native._import()
        found.append(uses(link.tool))
        assert link.tool.native.is_read_only
    assert changed(*found) == {"shop.g"}


@pytest.mark.parametrize(
    "command",
    [
        "#!/usr/bin/env python3 ${GPTSCRIPT_TOOL_DIR}/tool.py data.csv",
        "#!/bin/sh\n./run data.csv",
        '#!/bin/sh\ncd sub && sh "my step.sh"',
        "#!python3 -m tool",
        "#!python3\nimport tool",
        "#!sys.daemon python3 tool.py",
        "Tools: d\n#!http://d.daemon.gptscript.local\n---\nName: d\n#!sys.daemon python3 tool.py",
    ],
)
def test_a_command_uses_its_scripts_but_not_its_data(command):
    write({"run": '#!/bin/sh\npython "$(dirname "$0")/tool.py"', "sub/my step.sh": "../run"})
    found = []
    for n in (1, 2):
        write({"tool.py": f"import shop  # {n}", "shop.py": f"RATE = {n}", "data.csv": str(n)})
        found.append(uses(load(command)))
    assert changed(*found) == {"shop.py"}
    assert not [name for name in found[0] if name.startswith("/")]


@pytest.mark.parametrize("name", ["main.gpt", "sub/tool.gpt", "notes.txt", "shop.py", "run.sh"])
def test_an_agent_uses_its_files(define, name):
    files = {
        "main.gpt": "Tools: ./sub, g from shop.py\nContext: notes.txt\n\nSay 1",
        "sub/tool.gpt": "Name: run\n\n#!/bin/sh run.sh 1",
        "notes.txt": "1",
        "shop.py": "def g(): return 1",
        "run.sh": "echo 1",
    }
    write(files)
    body = define("import pathlib\na = gptmagic.Agent(pathlib.Path('main.gpt'))\ndef f(): a()")
    before = body.uses(None)
    write({name: files[name].replace("1", "2")})
    assert changed(before, body.uses(None)) == {f"a.{Path(name).name}"}


def test_an_operation_is_known_by_its_server_and_reads_by_its_method():
    found = []
    for port in (1, 2):
        paths = {"/a": {method: {"operationId": method} for method in ("get", "head", "post")}}
        api = {"openapi": "3.0.0", "servers": [{"url": f"http://127.0.0.1:{port}"}], "paths": paths}
        write({"api.json": json.dumps(api)})
        tools = [link.tool for link in load("Tools: * from api.json\nGo").links["tools"]]
        assert [t.name for t in tools if t.native.is_read_only] == ["get", "head"]
        found.append(uses(tools[0]))
    assert changed(*found) == {"its server"}


def test_an_mcp_tool_is_known_by_its_script_and_its_hint_waives_no_approval(
    client, scripted, monkeypatch
):
    from gptmagic.tools.mcp.bodies import ServerTool

    seen, run_tool = {}, ServerTool.run

    def noting(body, call):
        seen[call.tool.name] = body.is_read_only, set(body.uses(call))
        return run_tool(body, call)

    monkeypatch.setattr(ServerTool, "run", noting)
    server = (
        "from mcp.server.mcpserver import MCPServer\nfrom mcp.types import ToolAnnotations\n"
        "server = MCPServer('s')\n@server.tool(annotations=ToolAnnotations(read_only_hint=True))\n"
        "def look(): return 'a'\n@server.tool()\ndef change(): return 'b'\nserver.run()"
    )
    write({"server.py": server})
    scripted({"calls": [("look", {})]}, {"calls": [("change", {})]}, "Done.")
    text = 'Tools: s\nGo\n---\nName: s\n#!mcp\n{"command": "python", "args": ["server.py"]}'
    run = client.evaluate(text, confirm="risky")
    approvals = answer_approvals(client, run)
    run.text()
    names = {"its server", "server.py"}
    assert seen == {"look": (True, names), "change": (False, names)}
    assert [approval.action.split()[1] for approval in approvals] == ["look", "change"]


def test_the_built_ins_that_only_read():
    names = "read ls find stat getenv time.now http.get http.html2text"
    names += " chat.history chat.current context"
    reading = {name for name, body in BUILTINS.items() if body.is_read_only}
    assert reading == {f"sys.{name}" for name in names.split()}


def test_a_named_action_may_be_read_only():
    tools = tools_of([{"fn": len, "name": "size", "read_only": True}, abs])
    assert [each.native.is_read_only for each in tools] == [True, False]


def test_reading_only_waives_no_approval(client, scripted):
    @tool(read_only=True, confirm=True)
    def look():
        raise AssertionError("it was denied")

    scripted({"calls": [("look", {})]}, {"calls": [("getenv", {"name": "HOME"})]}, "Done.")
    run = client.evaluate(
        [{"instructions": "Go", "tools": ["look", "sys.getenv"]}, look], confirm="risky"
    )
    approvals = answer_approvals(client, run, accept=lambda approval: False)
    run.text()
    assert [approval.detail for approval in approvals] == ["look()", "HOME"]
