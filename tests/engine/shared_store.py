"""Random programs whose tools read and write a store: files in the workspace, or a dict."""

import json

from hypothesis import strategies as st

from gptmagic import tool

KEYS = list("abcd")
# A prompt is a list of rounds, each a list of parallel calls. A list among those is a sub-agent.
_leaf = st.tuples(st.sampled_from(["add", "add", "look"]), st.integers(0, 3), st.sampled_from("xy"))


def _prompts(calls, rounds):
    return st.lists(st.lists(calls, min_size=1, max_size=2), min_size=1, max_size=rounds)


def _with_keys(rounds, keys):
    """Parallel calls get different keys, so that no result depends on timing."""

    def bound(call, own):
        if isinstance(call, list):
            return {"rounds": _with_keys(call, own)}
        return {"tool": call[0], "key": own[call[1] % len(own)], "word": call[2]}

    return [[bound(c, keys[at :: len(calls)]) for at, c in enumerate(calls)] for calls in rounds]


programs = _prompts(_leaf | _prompts(_leaf, 2), 3).map(
    lambda rounds: [*_with_keys(rounds, KEYS), [{"tool": "look", "key": k} for k in KEYS]]
)

PROMPTS = """Tools: add, look, skip, agent

Follow the outline.
---
Name: agent
Tools: add, look, skip

Follow this part of the outline.
---
Name: skip

#!sys.echo
skipped"""
ON_FILES = f"""{PROMPTS}
---
Name: add

#!/bin/sh
cd "$GPTSCRIPT_WORKSPACE_DIR"; printf %s "$WORD" >> "$KEY"; printf "$KEY=$(cat "$KEY")"
---
Name: look

#!/bin/sh
cd "$GPTSCRIPT_WORKSPACE_DIR"; printf "$KEY:$(cat "$KEY" 2>/dev/null)"
"""


def leaves(rounds):
    """The calls of tools, in the order of a run's steps."""
    for call in (call for calls in rounds for call in calls):
        yield from leaves(call["rounds"]) if "rounds" in call else [call]


def answer(request):
    """Asks for the outline's next round, whatever the results were, and then repeats them all."""
    messages = request["messages"]
    rounds = json.loads(messages[1]["content"])
    done = sum(message["role"] == "assistant" for message in messages)
    if done == len(rounds):
        return " ".join(message["content"] for message in messages if message["role"] == "tool")
    return {"calls": list(map(_call, rounds[done]))}


def _call(call):
    if "rounds" in call:
        return "agent", {"defaultPromptParameter": json.dumps(call["rounds"])}
    return call["tool"], {name: value for name, value in call.items() if name != "tool"}


class Store:
    """A store outside the run, which only the test can rewind. `log` has each call as it begins."""

    def __init__(self, log=()):
        self.log = list(log)

    def add(self, key: str, word: str) -> str:
        self.log.append((key, word))
        return f"{key}={self._words(key)}"

    @tool(read_only=True)
    def look(self, key: str, word: str = "") -> str:
        self.log.append((key, ""))
        return f"{key}:{self._words(key)}"

    def _words(self, key):
        return "".join(word for written, word in self.log if written == key)
