import json
import math
from datetime import datetime

import pytest

from gptmagic.agentscript import execute, parse_script
from gptmagic.agentscript.names import find_unknown_names
from tests.agentscript.programs import ANSWERS, ORDERS, corpus, expressions

NODE = json.loads(ANSWERS.read_text())["answers"]
CORPUS = corpus()


def fail(message):
    raise ValueError(message)


TOOLS = {"double": lambda n: n * 2, "fail": fail, "orders": lambda: ORDERS}


def comparable(value):
    """As the recorder writes it, and with `True` unequal to 1."""
    match value:
        case bool():
            return ("boolean", value)
        case list():
            return [comparable(item) for item in value]
        case dict():
            return [(key, comparable(item)) for key, item in value.items()]
        case datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value


def test_the_corpus_is_large_enough():
    assert len(CORPUS) >= 150


@pytest.mark.parametrize("name", CORPUS)
def test_a_program_gives_nodes_result(name, capsys):
    assert comparable(execute(CORPUS[name], TOOLS).result) == comparable(NODE[name]["result"])
    assert capsys.readouterr().out == NODE[name].get("log", "")


def test_generated_expressions_give_nodes_results():
    ours = {text: execute(code).result for text, code in expressions().items()}
    assert ours == {text: NODE[text]["result"] for text in ours}


def test_only_one_program_uses_an_unknown_name():
    flagged = [
        name for name, code in CORPUS.items() if find_unknown_names(parse_script(code), TOOLS)
    ]
    assert flagged == ["an unknown name"]
