"""The programs of the saved runs in each release's `stored/runs/`.

A saved step is recognised by its tool's definition, so never edit a tool or a prompt here, not even
its layout. Each tool notes its call in a file, which shows whether a resumed run has repeated it.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gptmagic import Agent, Run
from tests.released.programs import PICTURE

FUNCTIONS, AGENTS = {"fare", "book"}, {"pilot", "clerk", "planner"}
FARES = {"Bergen": 45, "Bodø": 60, "Oslo": 30}
REFUSED = {"status": 401, "error": "The key has expired."}


def calls_made():
    log = Path("calls.log")
    return sorted(log.read_text("utf-8").splitlines()) if log.exists() else []


def note(call):
    with Path("calls.log").open("a", encoding="utf-8") as log:
        log.write(f"{call}\n")


def fare(city: str) -> int:
    """The fare to a city."""
    note(f"fare {city}")
    return FARES[city]


async def book(city: str, seats: int = 1) -> dict:
    """Book seats to a city."""
    note(f"book {city}")
    return {"city": city, "seats": seats}


TIDE = """
---
Name: tide
Param: city: a city

#!python3
import os
with open("calls.log", "a", encoding="utf-8") as log:
    log.write(f"tide {os.environ['CITY']}\\n")
print("At noon")
"""
TRIP = "Tools: fare, book\n\nFind the cheaper fare, and book it."
CLERK = "Name: clerk\nParam: city: a city\nTools: fare\n\nFind the fare to ${city}."
PLAN = """const fares = await Promise.all(cities.map(async city => fare(city)))
const result = [fares[0] + fares[1], book(cities[0]).city].join(" ")"""


def asks(tool, *cities):
    return {"calls": [(tool, {"city": city}) for city in cities]}


def runs_code(label, line):
    code = f"with open('calls.log', 'a') as log: log.write('sys.python {label}\\n')\n{line}"
    return {"calls": [("python", {"code": code})]}


def program(text, *functions, **settings):
    def start(client, **options):
        return client.evaluate([*client.parse(text).tools, *functions], **settings, **options)

    return start


def with_a_clerk(client, **options):
    return program("Tools: clerk\n\nAsk the clerk.", Agent(CLERK, fare))(client, **options)


def batch(client, **options):
    return Agent(CLERK, fare, **options).each(list(FARES))


def answer_all_but_oslo(request):
    city = next(city for city in FARES if city in str(request["messages"]))
    if request["messages"][-1]["role"] != "tool":
        return asks("fare", city)
    return REFUSED if city == "Oslo" else f"{FARES[city]}."


def plan(client, **options):
    """A plan is resumed without its task and variables, which are in the file."""
    return client.plan("", [fare, book], **options)


def to_the_end(start, client, file):
    start(client, save_state=file).wait()


def second_turn(start, client, file):
    first = start(client, input="When is high tide in Bergen?")
    first.text()
    start(client, chat_state=first.chat_state, input="And in Oslo?", save_state=file).text()


def with_a_result_edited(start, client, file):
    parent = start(client)
    parent.text()
    parent.fork(parent.steps[1], output="99", save_state=file).text()


def killed_before_booking(start, client, file):
    """A copy of the file while the run goes on is what a killed kernel leaves."""

    def book(city: str, seats: int = 1) -> dict:
        """Book seats to a city."""
        shutil.copy("live.json", file)
        return {}

    program(TRIP, fare, book)(client, save_state="live.json").wait()


def stopped_before_booking(start, client, file):
    def book(city: str) -> None:
        run.abort()

    run = client.plan("Book.", [fare, book], {"cities": ["Bergen", "Bodø"]}, save_state=file)
    run.wait()


@dataclass(frozen=True)
class SavedRun:
    """A run that had the model's `replies` and made the `calls` by the time it was saved.

    To give its `answer`, a resumed run needs only the `later_replies` and the `later_calls`.
    """

    start: Callable[..., Run]
    replies: Sequence[object] | Callable[[dict], object]
    calls: Sequence[str]
    answer: object
    later_replies: Sequence[object] = ()
    later_calls: Sequence[str] = ()
    save: Callable[..., None] = to_the_end

    @property
    def tools_called(self):
        return sorted(call.split()[0] for call in self.calls)

    def write(self, client, file):
        self.save(self.start, client, file)


BOTH_FARES = ["fare Bergen", "fare Bodø"]
RUNS = {
    "functions": SavedRun(
        program(TRIP, fare, book),
        [asks("fare", "Bergen", "Bodø"), asks("book", "Bergen"), "Booked."],
        [*BOTH_FARES, "book Bergen"],
        "Booked.",
    ),
    "failed": SavedRun(
        program(TRIP, fare, book),
        [asks("fare", "Bergen", "Bodø"), REFUSED],
        BOTH_FARES,
        "Booked.",
        later_replies=[asks("book", "Bergen"), "Booked."],
        later_calls=["book Bergen"],
    ),
    "killed": SavedRun(
        program(TRIP, fare, book),
        [asks("fare", "Bergen", "Bodø"), asks("book", "Bergen"), REFUSED],
        BOTH_FARES,
        "Booked.",
        later_replies=["Booked."],
        later_calls=["book Bergen"],
        save=killed_before_booking,
    ),
    "command": SavedRun(
        program(f"Tools: tide\n\nAsk twice.{TIDE}"),
        [asks("tide", "Bergen"), asks("tide", "Bergen"), "Noon."],
        ["tide Bergen", "tide Bergen"],
        "Noon.",
    ),
    "sub-agent": SavedRun(
        program(
            "Tools: pilot\n\nAsk the pilot.\n---\n"
            f"Name: pilot\nParam: city: a city\nTools: tide\n\nFind the tide.{TIDE}"
        ),
        [asks("pilot", "Oslo"), asks("tide", "Oslo"), REFUSED],
        ["tide Oslo"],
        "Sail at noon.",
        later_replies=["Noon.", "Sail at noon."],
    ),
    "agent-as-tool": SavedRun(
        with_a_clerk,
        [asks("clerk", "Oslo"), asks("fare", "Oslo"), "30.", "It costs 30."],
        ["fare Oslo"],
        "It costs 30.",
    ),
    "python": SavedRun(
        program("Tools: sys.python\n\nAdd the fares.", vars={"fares": [45, 60]}),
        [runs_code("sum", "total = sum(fares)"), runs_code("show", "total"), "105."],
        ["sys.python sum", "sys.python show"],
        "105.",
    ),
    "image": SavedRun(
        program(f"Tools: tide\n\nFind the tide there.{TIDE}", input=f"Where?\n{PICTURE}"),
        [asks("tide", "Bergen"), "Bergen, at noon."],
        ["tide Bergen"],
        "Bergen, at noon.",
    ),
    "chat": SavedRun(
        program(f"Chat: true\nTools: tide\n\nYou are a harbour guide.{TIDE}"),
        ["I do not know.", asks("tide", "Oslo"), "At noon."],
        ["tide Oslo"],
        "At noon.",
        save=second_turn,
    ),
    "batch": SavedRun(
        batch,
        answer_all_but_oslo,
        [*BOTH_FARES, "fare Oslo"],
        ["45.", "60.", "30."],
        later_replies=["30."],
    ),
    "fork": SavedRun(
        program(TRIP, fare, book),
        [asks("fare", "Bergen", "Bodø"), "Bergen.", asks("book", "Bodø"), "Bodø is booked."],
        [*BOTH_FARES, "book Bodø"],
        "Bodø is booked.",
        save=with_a_result_edited,
    ),
    "plan": SavedRun(
        plan,
        [f"Add the fares, then book.\n```js\n{PLAN}\n```"],
        BOTH_FARES,
        "105 Bergen",
        later_calls=["book Bergen"],
        save=stopped_before_booking,
    ),
}
