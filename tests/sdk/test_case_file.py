"""A file of test cases, as people edit and save it."""

import json
from pathlib import Path

import pytest

from gptmagic import GPTScriptError
from gptmagic.evals.cases import read_cases

FILE = Path("cases.jsonl")
CALL = {"name": "look_up", "arguments": {"city": "Tromsø"}, "result": {"rain": True}}
CASE = {"turns": ["Wet in Tromsø?"], "calls": [CALL], "answer": "Yes."}
RECORD = {"version": 1, **CASE}
LINE = json.dumps(RECORD, ensure_ascii=False)


@pytest.fixture
def run(client):
    return client.evaluate("#!sys.echo\nBlåbær\u2028and more", input="Hi")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (LINE.encode(), 1),
        (json.dumps({**RECORD, "name": None, "calls": [{**CALL, "turn": 1.0}]}).encode(), 1),
        (f"\r\n{LINE}\r\n\r\n".encode("utf-8-sig"), 2),
        (json.dumps(RECORD, indent=2).encode(), 1),
        (f"{LINE}\r\n".encode("utf-16"), 1),
        (f"\n\n{LINE}\n".encode("cp1252"), 3),
    ],
)
def test_a_file_is_read_and_added_to_however_it_was_saved(run, content, line):
    FILE.write_bytes(content)
    saved = run.save_case(FILE)
    rows = read_cases(FILE)
    assert rows.labels == [f"line {line}", f"line {saved.line}"]
    assert [case.as_row() for case in rows.items] == [
        CASE,
        {"turns": ["Hi"], "calls": [], "answer": "Blåbær\u2028and more"},
    ]
    assert "Blåbær" in FILE.read_text("utf-8").splitlines()[saved.line - 1]
    before = FILE.read_bytes()
    assert (run.save_case(FILE).is_new, FILE.read_bytes()) == (False, before)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ('{"version": 1,\n"turns": [Hi]}', "line 3, column 11, in the case that starts on line 2"),
        ({**RECORD, "version": 2}, "line 2: The case has version 2. Upgrade"),
        ({"text": "A row"}, 'line 2: A test case is an object with "version"'),
        ([RECORD], "line 2: This is a JSON list"),
        ({**RECORD, "anwser": 1}, "no field \"anwser\". Did you mean 'answer'"),
        ({**RECORD, "turns": "Hi"}, '"turns" must list'),
        ({**RECORD, "turns": ["Hi", "Bye"]}, 'look_up needs a "turn" from 1 to 2'),
        ({**RECORD, "calls": [{"name": "look_up"}]}, 'just one of "result"'),
        ({**RECORD, "calls": [{**CALL, "arguments": "{}"}]}, '"arguments" must be an object'),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_file_is_left_alone(run, record, words):
    text = f"{LINE}\n{record if isinstance(record, str) else json.dumps(record)}\n"
    FILE.write_text(text, "utf-8")
    with pytest.raises(GPTScriptError, match=words):
        read_cases(FILE)
    with pytest.raises(GPTScriptError, match=f"holds something else.*{words}"):
        run.save_case(FILE)
    assert FILE.read_text("utf-8") == text


def test_a_missing_or_empty_file_is_no_test_that_passes():
    with pytest.raises(GPTScriptError, match="Cannot read the test cases"):
        read_cases(FILE)
    FILE.write_text("\n")
    with pytest.raises(GPTScriptError, match="holds no test case"):
        read_cases(FILE)
