"""How often a model writes a plan that gives the right result.

python -m benchmarks.plans [MODEL]
"""

import json
import sys

from gptmagic import GPTScript, GPTScriptError

PRICES = {"rope": 12, "tar": 5, "sail": 90}
DEPTHS = {"Bergen": 11, "Oslo": 9, "Tromsø": 14}
BOATS = [
    {"name": "Tern", "length": 8, "moored": True},
    {"name": "Auk", "length": 14, "moored": False},
    {"name": "Skua", "length": 11, "moored": True},
]


def price(item: str) -> int:
    """The price of one item."""
    return PRICES[item]


def depth(harbour: str) -> int:
    """The depth of a harbour, in metres."""
    return DEPTHS[harbour]


def home_port(boat: str) -> str:
    """The harbour that a boat belongs to."""
    return {"Tern": "Oslo", "Auk": "Tromsø", "Skua": "Bergen"}[boat]


def list_harbours() -> list[str]:
    """The names of all harbours."""
    return list(DEPTHS)


items, boats = {"items": list(PRICES)}, {"boats": BOATS}
# Each task with its tools, its variables and the right result.
TASKS: list[tuple[str, list[object], dict[str, object], object]] = [
    ("Get the price of rope.", [price], {}, 12),
    ("Add up all the numbers.", [], {"numbers": [3, 9, 20]}, 32),
    ("List the words in upper case.", [], {"words": ["fore", "aft"]}, ["FORE", "AFT"]),
    ("Count the boats that are moored.", [], boats, 2),
    ("List the names of the boats with a length above 10.", [], boats, ["Auk", "Skua"]),
    ("Find the name of the longest boat.", [], boats, "Auk"),
    ("List the price of each of the items.", [price], items, [12, 5, 90]),
    ("Get the total price of all the items.", [price], items, 107),
    ("List the items whose price is below 20.", [price], items, ["rope", "tar"]),
    ("Get the depth of the home port of the boat Auk.", [home_port, depth], {}, 14),
    ("Find the name of the deepest harbour.", [list_harbours, depth], {}, "Tromsø"),
    ("List the home port of each moored boat.", [home_port], boats, ["Oslo", "Bergen"]),
]


def main(model: str = "local") -> None:
    right = 0
    with GPTScript(default_model=model, cache=False, confirm=False) as client:
        for task, tools, variables, expected in TASKS:
            run = client.plan(task, tools, variables)
            try:
                run.text()
                outcome = json.dumps(run.plan.result, ensure_ascii=False, default=str)
            except GPTScriptError as error:
                outcome = type(error).__name__
            is_right = run.plan.result == expected
            right += is_right
            repairs = sum(call.name == "repair" for call in run.calls)
            print(f"{'right' if is_right else 'wrong'}  {repairs} repairs  {task}  {outcome[:60]}")
    print(f"{right} of {len(TASKS)} right")


if __name__ == "__main__":
    main(*sys.argv[1:])
