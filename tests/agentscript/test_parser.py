import json

import pytest

from gptmagic.agentscript import execute, parse_code_response, parse_script
from gptmagic.agentscript.names import find_unknown_names
from gptmagic.errors import ModelError, ScriptError
from tests.agentscript.programs import corpus


def ident(name):
    return {"type": "ident", "name": name}


def literal(value):
    return {"type": "literal", "value": value}


def tree(code):
    return parse_script(code).to_dict()["ast"]


A, B = ident("a"), ident("b")
A_DOT_B = {"type": "member", "obj": A, "prop": B}


@pytest.mark.parametrize(
    ("code", "node"),
    [
        (
            "const x = a(1)",
            {
                "type": "var",
                "name": "x",
                "value": {"type": "call", "func": A, "args": [literal(1)]},
            },
        ),
        ("let x: number", {"type": "var", "name": "x"}),
        ("a.b", A_DOT_B),
        ("a[b]", A_DOT_B | {"computed": True}),
        ("a?.b", A_DOT_B | {"optional": True}),
        ("a['b']", A_DOT_B | {"prop": literal("b")}),
        ("a.b(a)", {"type": "call", "func": A_DOT_B, "args": [A]}),
        ("new Date", {"type": "new", "func": ident("Date"), "args": []}),
        ("a = -1", {"type": "assign", "left": A, "right": literal(-1)}),
        ("({a})", {"type": "obj", "props": [{"key": A, "value": A}]}),
        ("({'a': 1.5})", {"type": "obj", "props": [{"key": literal("a"), "value": literal(1.5)}]}),
        ("[null, false, 0]", {"type": "arr", "items": [*map(literal, [None, False, 0])]}),
    ],
)
def test_the_json_of_a_node(code, node):
    assert json.dumps(tree(code)) == json.dumps([node])


def test_every_tree_is_json():
    for code in corpus().values():
        data = parse_script(code).to_dict()
        assert json.loads(json.dumps(data)) == data


def test_lines_are_joined():
    assert parse_script(["a", "b"]).to_dict() == {"code": "a\nb", "ast": [A, B]}


def test_a_comment_belongs_to_what_is_below_it():
    code = "// one\r\n// two\r\na // trailing\nb\n/**\n * three\n * four\n */\nlet c\n/* five */ d"
    comments = [node.get("comment") for node in tree(code)]
    assert comments == ["one\ntwo", None, "three\nfour", "five"]


def test_comments_on_arguments_props_and_items():
    (argument,) = tree("f(\n// argument\n{\n// prop\na: [\n// item\n1]})")[0]["args"]
    (prop,) = argument["props"]
    (item,) = prop["value"]["items"]
    assert [node["comment"] for node in (argument, prop, item)] == ["argument", "prop", "item"]


def test_types_are_ignored():
    code = """
    interface Row { n: number }
    type Rows = Array<Row>
    declare function tool(a: string): void
    function first<T>(items: T[], at?: number): T { return items[at ?? 0] }
    const seen = new Map<string, number>(), row = first<Row>([{n: 3}] as Rows)
    const result: number = 1 + row.n! * 2 + <number>seen.size
    """
    assert execute(code).result == 7


@pytest.mark.parametrize(
    ("code", "line", "column", "reason"),
    [
        ("a\n  class A {}", 2, 3, "class declaration"),
        ("import fs from 'fs'", 1, 1, "import"),
        ("function* g() {}", 1, 1, "generator"),
        ("'é😀'; tag`x`", 1, 7, "tagged templates"),
        ("x = {get a() {}}", 1, 6, "getters"),
        ("x = 10n", 1, 5, "plain number"),
        ("x = '\\u{110000}'", 1, 5, "valid string"),
        ("a\nf(1, 2", 2, None, "syntax error"),
        ("a\nconst = 1\nb", 2, None, "syntax error"),
        ("a\nb = 'open", 2, None, "syntax error"),
        ("if (a) { break }", 1, 10, "not inside a loop"),
        ("while (a) () => { continue }", 1, 19, "not inside a loop"),
        ("let a\nconst {a} = b", 2, 7, "already been declared"),
        ("const a", 1, 7, "needs a value"),
        ("f()++", 1, 1, "only a variable or a property"),
        ("(a + b) = 1", 1, 1, "only a variable or a property"),
        ("try {}", 1, 1, "needs a `catch`"),
    ],
)
def test_an_error_has_its_place(code, line, column, reason):
    with pytest.raises(ScriptError, match=reason) as caught:
        parse_script(code)
    assert caught.value.line == line
    assert column in (None, caught.value.column)


@pytest.mark.parametrize(
    ("before", "after"),
    [("[", "]"), ("(", ")"), ("f(", ")"), ("1 + ", ""), ("", "?.a"), ("x => ", ""), ("{", "}")],
)
def test_nesting_works_up_to_a_located_error(before, after):
    def nested(depth):
        return "const f = x => x;\n" + before * depth + "1" + after * depth

    script = parse_script(nested({"f(": 72, "x => ": 48}.get(before, 145)))
    assert script.to_dict()["ast"]
    assert not find_unknown_names(script)
    execute(script.code)
    with pytest.raises(ScriptError, match=r"line 2, column \d+: this is nested"):
        parse_script(nested(3000))


def unknown(code, *known):
    return [tuple(found) for found in find_unknown_names(parse_script(code), known)]


def test_unknown_names_come_with_a_place_and_a_suggestion():
    code = "const total = 1\ngetweather(totl, {fetch}, totl)"
    assert unknown(code, "getWeather") == [
        ("getweather", 2, 1, "getWeather"),
        ("totl", 2, 12, "total"),
        ("fetch", 2, 19, None),
    ]


def test_a_name_is_known_only_in_its_scope():
    code = "{ let a } (b => b); for (const c of []); try {} catch (d) {} a; b; c; d"
    assert [name for name, *_ in unknown(code)] == ["a", "b", "c", "d"]


def test_members_of_the_library_and_of_dotted_tools_are_checked():
    found = unknown("sys.read(); sys.raed(); Math.flor(1); data.anything", "sys.read", "data")
    assert found == [("sys.raed", 1, 13, "sys.read"), ("Math.flor", 1, 25, "Math.floor")]


@pytest.mark.parametrize(
    "reply",
    [
        "Plan.\n```\nf()\ng()\n```",
        "Plan.\r\n\r\n```TypeScript\r\nf()\r\ng()\r\n```\r\nHope that helps! ```x```",
        "Plan. ```js\nf()\ng()```",
        "Plan.\n  ~~~python title=x\n  f()\n  g()\n  ~~~",
        "Plan.\n```js\nf()\ng()",
        "Plan.\n```js\nf()\ng()\n```\nIt prints:\n```text\n1\n```",
        "<think>```js\nno()\n```</think>Plan.\n```js\nf()\ng()\n```",
    ],
)
def test_a_reply_has_a_plan_and_code(reply):
    response = parse_code_response(reply)
    assert (response.plan, response.code) == ("Plan.", "f()\ng()")


def test_the_program_is_told_from_other_fences():
    assert parse_code_response("```text\n1. Go\n```\n```js\nf('```')\n```").code == "f('```')"
    assert parse_code_response("Plan. ```js f()```\nDone.") == ("Plan.", "f()")


@pytest.mark.parametrize("reply", ["", "I cannot do that.", "Plan.\n```js\n\n```"])
def test_a_reply_without_code(reply):
    with pytest.raises(ModelError, match="No code"):
        parse_code_response(reply)
