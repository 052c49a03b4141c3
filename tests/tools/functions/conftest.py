from dataclasses import dataclass

import pytest

from gptmagic.engine.trace import CallRecord


@dataclass
class Called:
    """What the model was offered and told, and the row of each call."""

    offered: dict
    told: list
    rows: list[CallRecord]

    @property
    def schema(self):
        return self.offered["parameters"]

    @property
    def result(self):
        return self.told[0]


@pytest.fixture
def use(shell, cell, scripted):
    """`use(code, arguments, ...)` runs `code`, then a cell whose model calls `f` with each."""

    def run(code, *calls, name="f", flags=""):
        def reply(request):
            if not calls or request["messages"][-1]["role"] == "tool":
                return "Done."
            offered = request["tools"][0]["function"]["name"]
            return {"calls": [(offered, arguments) for arguments in calls]}

        model = scripted(reply)
        cell(code)
        cell(f"%%gptscript --run run {flags}\nTools: {name}\n\nGo.")
        last = model.requests[-1]
        told = [message["content"] for message in last["messages"] if message["role"] == "tool"]
        return Called(last["tools"][0]["function"], told, shell.user_ns["run"].calls[1:])

    return run
