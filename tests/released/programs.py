"""The programs whose stored files lie in `stored/`. Run as a script, this writes those files.

They were written by the first release, commit 1d233df, and must never be written again:

    git archive --prefix release/ 1d233df | tar -x -C ..
    PYTHONPATH=../release python tests/released/programs.py
"""

import json
import os
from pathlib import Path

import keyring
import keyring.backend

from gptmagic import GPTScript, RunEventType
from gptmagic.testing import ScriptedModel

STORED = Path(__file__).absolute().parent / "stored"
PICTURE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TOOLS = f"""
---
Name: tide
Description: The next high tide
Param: harbour: a harbour

#!sys.echo
Høyvann at noon
---
Name: chart

#!sys.echo
The chart:
{PICTURE}
---
Name: booking
Chat: true
Tools: sys.chat.finish

Book a ferry.
"""
SIGNED_CALL = {
    "index": 0,
    "id": "signed",
    "type": "function",
    "function": {"name": "tide", "arguments": '{"harbour": "Bodø"}'},
    "extra_content": {"google": {"thought_signature": "c2ln"}},
}
LOOKS = {"text": "I will look.", "calls": [("tide", {"harbour": "Bergen"}), ("chart", {})]}

# name: (program, input, the model's replies, of which the last is the answer)
CACHED = {
    "plain": ("Name a river.", "", ["The Glomma."]),
    "settings": (
        "Temperature: 0.5\nMax Tokens: 99\nJSON Response: true\nInternal Prompt: false\n\nCount.",
        '{"to": 2}',
        ["[1, 2]"],
    ),
    "tools": (f"Tools: tide, chart\n\nHelp.{TOOLS}", "Når? 🌊", [LOOKS, "At noon."]),
    "signed": (
        f"Tools: tide\n\nThink.{TOOLS}",
        "",
        [{"deltas": [{"reasoning_content": "Hm."}, {"tool_calls": [SIGNED_CALL]}]}, "Noon."],
    ),
    "image": ("Describe it.", f"What is this?\n{PICTURE}", ["A dot."]),
    "paths": ("Say what this file is.", "CWD/notes.txt", ["Notes."]),
    "named": ("Model: beta\n\nName a lake.", "", ["Mjøsa."]),
}
CHAT = f"Chat: true\nTools: tide, chart, booking\n\nYou are a harbour guide.{TOOLS}"
# name: (the user's messages, the model's replies)
CHATS = {
    "plain": (["Hei!", "Who are you?"], ["Hello.", "A guide."]),
    "tools": (
        [f"Where is this?\n{PICTURE}", "And Bodø?"],
        [LOOKS, "Bergen.", {"deltas": [{"tool_calls": [SIGNED_CALL]}]}, "At noon too."],
    ),
    "sub-chat": (
        ["Book a trip.", "To Bergen."],
        [{"calls": [("tide", {"harbour": "Oslo"}), ("booking", {})]}, "Where to?", "Which day?"],
    ),
}
PLAN = """const started = Date.now(), luck = Math.random()
const fares = await Promise.all(cities.map(async city => fare(city)))
let closed = ""
try { fare("Atlantis") } catch (error) { closed = "closed" }
const result = {total: fares[0] + fares[1], closed, booked: book(cities[0]), started, luck}"""
LOCKED = """Credential: github.com/gptscript-ai/credential as harbour with TOKEN as env

#!python3
import os
print(os.environ["TOKEN"][::-1])
"""


class Keyring(keyring.backend.KeyringBackend):
    """A keyring in memory. `entries` are under "SERVICE/NAME"."""

    priority = 1

    def __init__(self, entries=()):
        self.entries = dict(entries)

    def get_password(self, service, username):
        return self.entries.get(f"{service}/{username}")

    def set_password(self, service, username, password):
        self.entries[f"{service}/{username}"] = password


def plan_tools(called, before_booking=lambda: None):
    def fare(city: str) -> int:
        called.append(city)
        return {"Bergen": 45, "Bodø": 60}[city]

    def book(city: str) -> str:
        before_booking()
        called.append("book")
        return f"A seat to {city}"

    return [fare, book]


def _save(name, value):
    text = value if isinstance(value, str) else json.dumps(value, indent=1) + "\n"
    Path(name).write_text(text, "utf-8")


def _write_cache():
    for program, input, replies in CACHED.values():
        with ScriptedModel(replies), GPTScript(cache_dir="cache") as client:
            client.evaluate(program, input=input.replace("CWD", str(Path.cwd()))).text()


def _write_chats():
    for name, ((first, second), replies) in CHATS.items():
        with ScriptedModel([*replies, "Next."]) as model, GPTScript() as client:
            run = client.evaluate(CHAT, input=first).next_chat(second)
            run.text()
            _save(f"chat-{name}.json", run.chat_state)
            run.next_chat("Go on.").text()
            _save(f"chat-{name}-next-messages.json", model.requests[-1]["messages"])


def _write_plans():
    def start(code, before_booking=lambda: None):
        with ScriptedModel([f"Add the fares, then book.\n```js\n{code}\n```"]), GPTScript() as g:
            tools = plan_tools([], lambda: before_booking(run))
            run = g.plan("Book.", tools, {"cities": ["Bergen", "Bodø"]})
            run.wait()
            return run

    finished = start(PLAN, lambda run: _save("plan-half-way.json", run.plan.state))
    _save("plan-finished.json", finished.plan.state)
    _save("plan-result.json", finished.plan.result)
    failing = 'fare(cities[0])\nconst result = fare("Atlantis")'
    _save("plan-failed.json", start(failing).plan.state)


def _write_credentials():
    keyring.set_keyring(ring := Keyring())
    with GPTScript() as client:
        run = client.evaluate(LOCKED, prompt=True)
        values = {"TOKEN": "not-a-real-token", "remember": "yes"}
        run.on(RunEventType.PROMPT, lambda form: client.prompt_response(form.id, values))
        run.text()
    _save("keyring.json", ring.entries)


if __name__ == "__main__":
    STORED.mkdir()
    os.chdir(STORED)
    _write_cache()
    _write_chats()
    _write_plans()
    _write_credentials()
