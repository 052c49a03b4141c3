import json

import pytest

from gptmagic.models.answers import find_json


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ('{"a": "</think> ```"}', {"a": "</think> ```"}),
        ('<think>Perhaps {"a": 0, "b": 0}.</think>\n{"a": 1}', {"a": 1}),
        ("The template opened it: [0, 0].</think>[1]", [1]),
        ('[THINK]{"a": 10}[/THINK]{"a": 1}', {"a": 1}),
        ("Here:\r\n```json\r\n42\r\n```\r\nAnything else?", 42),
        ('As [1] says, {braces} aside, it is {"a": [1, 2]}. Enjoy!', {"a": [1, 2]}),
        ('```json {"a": 1}```', {"a": 1}),
        ('{"team": "not known yet"}\n\n{"team": "bug"}', {"team": "bug"}),
        ('{"team": "not known yet"}{"team": "bug"}', {"team": "bug"}),
        ('```json\n{"a": "a draft"}\n```\nNo, it is {"a": 1}.', {"a": 1}),
        ('{"a": oops}\n```json\n{"a": 1}\n```', {"a": 1}),
        ('It is {"a": 1}, not {}. See [1, 2]. Source: [3]', {"a": 1}),
        ("The primes are [2, 3, 5], as [1] says.", [2, 3, 5]),
        ("At first [1, 2, 3]. Final: [4]", [4]),
        ('["a", "b"]\n[]', []),
        ("```json\n[3, 5, 8]\n```\nI left out [1, 2] as they are small.", [3, 5, 8]),
        ("[3, 5, 8]\nAll lie in the range [0, 20].", [3, 5, 8]),
        ("[3, 5, 8]\nSource: [1]", [3, 5, 8]),
        ("[3, 5]\nCorrection: [3, 5, 8]", [3, 5, 8]),
        ('{"a": 1}\nA clean mail would get {"a": 0} instead.', {"a": 1}),
        ('{"a": 1}\nI ignored the record {"id": 7}.', {"a": 1}),
        ('```json\n{"a": 1}\n```\nThe form is {"a": ...}.', {"a": 1}),
        ('{"a": 1}\nClose it with </think> and go on.', {"a": 1}),
    ],
)
def test_json_is_found(answer, value):
    assert json.loads(find_json(answer)) == value


@pytest.mark.parametrize(
    "answer",
    [
        "No idea.",
        '{"a": [1, 2], "b":',
        '{"a": [1], oops}',
        '```json\n{"a": 0}\n```\nRather: {"a": ',
        '<think>Perhaps {"a": 1}, or',
        "[" * 9999,
    ],
    ids=lambda answer: answer[:20],
)
def test_a_part_of_broken_json_or_of_a_thought_is_no_answer(answer):
    assert find_json(answer) == answer
