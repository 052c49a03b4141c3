"""The programs of the cache entries, chats, plans and credentials in each release's `stored/`."""

import keyring.backend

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
    "rounds": (
        f"Tools: tide\n\nAsk for each harbour.{TOOLS}",
        "",
        [*({"calls": [("tide", {"harbour": h})]} for h in ("Oslo", "Bergen", "Bodø")), "All noon."],
    ),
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
