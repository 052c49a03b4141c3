"""Random trees of prompts and functions, with a model that answers from the request alone."""

import json
import zlib

from hypothesis import strategies as st

from gptmagic import ToolDef

# A prompt is a list of rounds, each a list of parallel calls: 0 or 1 names a function's argument,
# "fail" a call that fails, and a list is a sub-agent.
_leaf = st.sampled_from([0, 1, "fail"])


def _prompts(calls):
    return st.lists(st.lists(calls, min_size=1, max_size=3), min_size=1, max_size=2)


programs = _prompts(_leaf | _prompts(_leaf))

TOOLS = [
    ToolDef(tools=["act", "agent"], instructions="Follow the outline."),
    ToolDef(name="agent", tools=["act"], instructions="Follow this part of the outline."),
]


def outline(program):
    return json.dumps({"path": "", "rounds": program})


def answer(request):
    """Asks for the outline's next round. Each argument depends on all the results before it."""
    messages = request["messages"]
    task = json.loads(messages[1]["content"])
    results = [message["content"] for message in messages if message["role"] == "tool"]
    done = sum(message["role"] == "assistant" for message in messages)
    if done == len(task["rounds"]):
        return " ".join(results)
    path = f"{task['path']}/{done}.{zlib.crc32(str(results).encode())}"
    return {"calls": [_call(f"{path}.{at}", what) for at, what in enumerate(task["rounds"][done])]}


def _call(path, what):
    if isinstance(what, list):
        return "agent", {"defaultPromptParameter": json.dumps({"path": path, "rounds": what})}
    return "act", {"what": f"{path}:{what}"}


class World:
    """Keeps each effect. `results` replace those of some calls."""

    def __init__(self, results=None):
        self.effects = []
        self._results = results or {}

    def act(self, what: str) -> str:
        self.effects.append(what)
        if what in self._results:
            return self._results[what]
        if what.endswith("fail"):
            raise ValueError("it broke")
        return f"did {what}"
