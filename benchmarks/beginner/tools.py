"""The functions and answer types that the tasks name."""

from typing import Literal

from pydantic import BaseModel


def weather(city: str) -> str:
    """Today's weather in a city."""
    return {"Lima": "fog, 17 degrees", "Turku": "snow, -4 degrees"}.get(city, "sun, 25 degrees")


def stock(item: str) -> int:
    """How many of an item are in stock."""
    return 37 if "lamp" in item.lower() else 112


def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


def book(title: str) -> dict[str, object]:
    """Look a book up in the library's catalogue."""
    return {"title": title, "shelf": "K9", "copies": 3, "on_loan": 1}


def departures(station: str) -> list[str]:
    """The next trains from a station."""
    return ["09:12 to Ghent", "09:40 to Liege", "10:05 to Namur"]


def customer_id(name: str) -> str:
    """Find a customer's id by name."""
    return "C-481"


def balance(customer_id: str) -> str:
    """The balance of the account with this customer id."""
    return {"C-481": "290 euros"}[customer_id]


def my_city() -> str:
    """The city that the user is in."""
    return "Turku"


def latest_order(customer: str) -> str:
    """The number of a customer's latest order."""
    return "7731"


def order_status(order_number: str) -> str:
    """Where an order is now."""
    return {"7731": "held at customs"}[order_number]


def room_of(course: str) -> str:
    """The room in which a course is taught."""
    return "B204"


def seats(room: str) -> int:
    """The number of seats in a room."""
    return {"B204": 46}[room]


def set_timer(seconds: int) -> str:
    """Start a timer."""
    return "The timer is running."


def postage(grams: int) -> str:
    """The price of sending a parcel, by its weight in grams."""
    return "8 euros"


def reserve_room(minutes: int) -> str:
    """Reserve the meeting room for a number of minutes."""
    return "Reserved."


def pay(cents: int) -> str:
    """Pay an amount, given in cents."""
    return "Paid."


class Review(BaseModel):
    sentiment: Literal["positive", "negative"]


class Trip(BaseModel):
    city: str
    nights: int


class Shopping(BaseModel):
    items: list[str]


class Ticket(BaseModel):
    team: Literal["billing", "technical", "sales"]


class Stock(BaseModel):
    item: str
    count: int
