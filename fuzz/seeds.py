"""The inputs from which the fuzzer starts. Each target accepts its seeds, except the `REFUSED`."""

import json
from pathlib import Path

from tests.agentscript.programs import corpus

_TESTS = Path(__file__).parent.parent / "tests"
_CALL = {"index": 0, "id": "a", "function": {"name": "tide", "arguments": '{"at": 1}'}, "x": [1]}
_USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
_DELTAS = [
    {"content": "Tide \U0001f30a"},
    {"content": [{"text": "High"}], "reasoning_content": "Hm."},
    {"tool_calls": [_CALL, {"function": {"name": "\U0001f30a", "arguments": {"at": 2}}}]},
]
_CHUNKS = [
    json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": _USAGE})
    for delta in _DELTAS
]

REFUSED = ['error: {"error": {"message": "maximum context"}}\n']
SEEDS = {
    "script": [
        *(path.read_text("utf-8") for path in sorted(_TESTS.glob("conformance/programs/*.gpt"))),
        "Name: a\nMeta Data: k: v\n===\nHi\n---\n!metadata:a:k\nx\ny\n---\n!markdown\nText\n",
    ],
    "reference": [
        'tide from sea.gpt as t with ${City} as city and "a b" as day\n{"city": 1}',
        "login as key checked with probe with *",
    ],
    "stream": [
        *_CHUNKS,
        *(f": ping\n\ndata: {chunk}\r\n\r\ndata: [DONE]\n\n" for chunk in _CHUNKS),
        *REFUSED,
    ],
    "agentscript": [
        "A plan.\n```js\nconst result: number = await tide({at: `a${1}`});\n```",
        *corpus().values(),
    ],
}
