"""The reference solution of `notebooks/homework/desk.py`. It uses only what the lessons show."""

import re
from typing import Literal

from pydantic import BaseModel

import gptmagic
from gptmagic import Agent, compare

DELAYS = {"Bergen": 1200, "Stavanger": 300}  # seconds
RULES = [
    "Dogs travel free, and must stay on a lead.",
    "A bicycle costs 5 euros, and goes on the car deck.",
    "Children under four need no ticket.",
]
payments: list[int] = []


def delay(city: str) -> str:
    """Get the delay of the ferry to a city."""
    if city not in DELAYS:
        raise ValueError(f"Ferries go only to {' and '.join(DELAYS)}.")
    return f"{DELAYS[city] // 60} minutes"


def traffic_agent() -> Agent:
    return Agent("Tools: delay\n\nAnswer the passenger's question.", delay)


class Topic(BaseModel):
    topic: Literal["payment", "luggage"]


def hide_addresses(input: str) -> str:
    return re.sub(r"[\w.+-]+@[\w.-]+\w", "[email]", input)


def topic_of(mail: str) -> str:
    program = "Input Filter: hide_addresses\n\nIs this mail about payment or luggage?"
    return Agent(program, hide_addresses, schema=Topic)(mail).topic


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def answer_from_rules(question: str) -> str:
    rule = max(RULES, key=lambda rule: len(words(rule) & words(question)))
    if not words(rule) & words(question):
        return "I do not know."
    read = Agent("Param: rule: a rule\nParam: question: a question\n\nAnswer from the rule.")
    return read(rule, question)


@gptmagic.tool(confirm=True)
def refund(euros: int) -> str:
    """Pay a refund to the passenger."""
    payments.append(euros)
    return f"Paid {euros} euros."


def refund_agent() -> Agent:
    return Agent("Tools: refund\n\nDeal with this mail.", refund)


def should_switch(old: Agent, new: Agent, rows: list[dict[str, str]]) -> bool:
    report = compare({"old": old, "new": new}, rows, expect="topic")
    pair = report.differences().iloc[0]
    return pair["first"] == "new" and pair["p"] < 0.05
