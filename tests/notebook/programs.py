"""The cells and model replies that the kernel and the browser are both taken through."""

import json

PASSWORD = "hunter2-correct-horse"
EXEC = "%%gptscript --out answer\nTools: sys.exec\n\nDo it."
FORM = "%%gptscript\nTools: sys.prompt, sys.exec\n\nSign in."
CHAT = "%%gptscript --out answer --run run\nName: pilot\nChat: true\nTools: sys.exec, sys.chat.finish\n\nHelp."  # noqa: E501
STEPS = (
    "%%gptscript\nTools: step\n\nGo.\n---\nName: step\nParam: n: A number\n\n#!sys.echo\nok ${n}"
)

_FIELDS = [
    {"name": "user", "description": "Your login"},
    {"name": "password", "sensitive": True},
    {"name": "port", "options": ["Bergen", "Oslo"]},
]
ASK = {"calls": [("prompt", {"message": "Who are you?", "fields": json.dumps(_FIELDS)})]}
STORY = {"deltas": [{"content": "Once upon a time.\n\n" * 5}] * 600, "pace": 0.1}  # a minute long


def running(*commands):
    return {"calls": [("exec", {"command": command}) for command in commands]}


def gated(name):
    """A command that prints, and then waits for the file `name`."""
    return f"echo {name}-$((6*7)); until [ -e {name} ]; do sleep 0.05; done"


def long_reply(pace=0.0001):
    """20,000 tokens, in paragraphs."""
    words = [f"w{n}" + (" " if n % 80 else "\n\n") for n in range(1, 20_001)]
    return {"deltas": [{"content": word} for word in words], "pace": pace}


def last_message(model):
    return model.requests[-1]["messages"][-1]["content"]
