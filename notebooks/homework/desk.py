"""A help desk for a ferry line. Replace each `raise NotImplementedError` with your code."""

from gptmagic import Agent

DELAYS = {"Bergen": 1200, "Stavanger": 300}  # seconds
RULES = [
    "Dogs travel free, and must stay on a lead.",
    "A bicycle costs 5 euros, and goes on the car deck.",
    "Children under four need no ticket.",
]
payments: list[int] = []


def traffic_agent() -> Agent:
    """Task 1. An agent with one described tool, `delay(city)`.

    The tool gives the delay in whole minutes, and names that unit. For any other city, the model
    is told which cities there are.
    """
    raise NotImplementedError


def topic_of(mail: str) -> str:
    """Task 2. Ask a model whether `mail` is about "payment" or "luggage".

    A schema with the one field `topic` allows no other answer. No email address reaches the model.
    """
    raise NotImplementedError


def answer_from_rules(question: str) -> str:
    """Task 3. Send a model the question, with only the rule that shares most words with it.

    If no rule shares a word, ask no model, and give "I do not know."
    """
    raise NotImplementedError


def refund_agent() -> Agent:
    """Task 4. An agent that takes a mail, and has the tool `refund(euros)`.

    The tool adds the amount to `payments`, but only after a person has allowed it.
    """
    raise NotImplementedError


def should_switch(old: Agent, new: Agent, rows: list[dict[str, str]]) -> bool:
    """Task 5. Whether `new` is better than `old` by more than chance, at p < 0.05.

    Each row has a `mail`, and the `topic` that is the right answer.
    """
    raise NotImplementedError
