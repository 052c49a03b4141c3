"""The programs whose results are compared with Node's: a corpus, and generated expressions."""

import random
import re
from pathlib import Path

HERE = Path(__file__).parent
ANSWERS = HERE / "node_answers.json"

ORDERS = [
    {"id": 1, "city": "Oslo", "total": 12.5},
    {"id": 2, "city": "Bergen", "total": 80},
    {"id": 3, "city": "Oslo", "total": 7.25},
    {"id": 4, "city": "Tromsø", "total": 41},
]

ATOMS = [
    *("0", "-0", "1", "-1", "2", "3", "7", "0.5", "-2.5", "255", "1e21", "1e-7", "4294967296"),
    *("NaN", "Infinity", "true", "false", "null", "undefined"),
    *("''", "' '", "'0'", "'12'", "'1e2'", "'a'", "'a,b,c'", "'Hello World'", "'x😀'"),
    *("[]", "[0]", "[3, 1, 2]", "['b', 'a']", "[[1], [2, [3]]]", "[null]", "({})", "({a: 1})"),
]
OPERATORS = [
    *("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", ">>>"),
    *("<", "<=", ">", ">=", "==", "!=", "===", "!==", "&&", "||"),
]
# Each `#` is an operand in brackets.
FORMS = [
    *("!#", "-#", "+#", "~#", "typeof #", "# ?? #", "# ? # : #", "# ** 2", "[#, #]", "`${#}-${#}`"),
    *("#?.length", "#?.[#]", "[...#]", "({...#})", "Number#", "String#", "Boolean#"),
    *(
        "parseInt(#)",
        "parseFloat(#)",
        "JSON.stringify(#)",
        "Object.keys(#)",
        "new Set([#, #]).size",
    ),
    *("Math.round(#)", "Math.floor(#)", "Math.abs(#)", "Math.max(#, #)", "Math.min(#, #)"),
    *("Number#.toFixed(2)", "Number#.toPrecision(3)", "String#.toUpperCase()", "String#.trim()"),
    *("String#.slice(#, #)", "String#.substring(#, #)", "String#.split(#)", "String#.at(#)"),
    *("String#.indexOf(#, #)", "String#.replace(#, #)", "String#.padStart(5, #)"),
    *("[#, #, #].slice(#)", "[#, #, #].indexOf(#)", "[#, #].includes(#)", "[#, #, #].sort()"),
    *("[#, #].join(#)", "[#].concat(#)", "[#, #].flat(#)", "[#, #, #].splice(#, #)"),
]
# What is compared of an expression. JSON alone would hide -0, NaN and undefined.
OBSERVE = """let result;
try {{ const v = {}; result = [typeof v, Object.is(v, -0), JSON.stringify([String(v), v])] }}
catch (e) {{ result = e.name }}"""


def corpus():
    programs = {}
    for path in sorted((HERE / "corpus").glob("*.js")):
        _, *pieces = re.split(r"^//# (.+)\n", path.read_text("utf-8"), flags=re.MULTILINE)
        programs |= dict(zip(pieces[::2], pieces[1::2], strict=True))
    return programs


def expressions(seed=1, count=600):
    chance = random.Random(seed)
    written = (_expression(chance, depth=1 + number % 3) for number in range(count))
    return {text: OBSERVE.format(text) for text in written}


def _expression(chance, depth):
    def pick(choices):  # Only `random()` is promised to repeat in every version of Python.
        return choices[int(chance.random() * len(choices))]

    if depth == 0:
        return pick(ATOMS)
    form = pick([pick(FORMS), pick(FORMS), f"# {pick(OPERATORS)} # {pick(OPERATORS)} #"])
    return re.sub("#", lambda _: f"({_expression(chance, pick([0, depth - 1]))})", form)
