"""Date. Local time is UTC, and the locale is en-US."""

import math
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TypeAlias

from gptmagic.agentscript import dates
from gptmagic.agentscript.coercion import to_number, to_primitive, to_string
from gptmagic.agentscript.values import Constructor, Date, Table, Value, range_error

Draw: TypeAlias = Callable[[Callable[[], float]], float]

METHODS = Table(Date)

_FIELDS = ("FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds")
_LAYOUTS = {
    "toDateString": dates.DAY_LAYOUT,
    "toTimeString": dates.CLOCK_LAYOUT,
    "toUTCString": "{weekday:.3}, {0:%d} {month:.3} {0.year:04} {0:%H:%M:%S} GMT",
}
_DAY_OPTIONS = {"year": "numeric", "month": "numeric", "day": "numeric"}
_CLOCK_OPTIONS = {"hour": "numeric", "minute": "2-digit", "second": "2-digit"}


def make_date(draw: Draw) -> Constructor:
    def now() -> float:
        return draw(lambda: float(time.time_ns() // 1_000_000))

    def construct(*args: Value) -> Date:
        if len(args) == 1:
            return Date(_time_of(args[0]))
        return Date(_from_fields(*args) if args else now())

    statics = Table()
    statics.add("now", now)
    statics.add("parse", lambda text: dates.parse_time(to_string(text)))
    statics.add("UTC", _from_fields)
    return Constructor(
        "Date", lambda v: isinstance(v, Date), construct, lambda: to_string(construct()), statics
    )


def _time_of(value: Value) -> float:
    value = value.time if isinstance(value, Date) else to_primitive(value)
    return dates.parse_time(value) if isinstance(value, str) else dates.clip(to_number(value))


def _from_fields(*args: Value) -> float:
    fields = [*map(to_number, args[:7]), *[math.nan, 0, 1, 0, 0, 0, 0][len(args) :]]
    if 0 <= fields[0] <= 99:
        fields[0] += 1900
    return dates.make_time(fields)


def _get(date: Date, *, field: int) -> float:
    return dates.split_time(date.time)[field]


def _set(date: Date, first: Value, *rest: Value, field: int) -> float:
    fields = dates.split_time(date.time)
    fields[field : field + 1 + len(rest)] = map(to_number, [first, *rest])
    return set_time(date, dates.make_time(fields[:7]))


@METHODS.define
def set_time(date: Date, value: Value) -> float:
    date.time = dates.clip(to_number(value))
    return date.time


def _to_iso(date: Date) -> str:
    if math.isnan(date.time):
        raise range_error("Invalid time value")
    return dates.iso_time(date.time)


def to_json(date: Date) -> str | None:
    return None if math.isnan(date.time) else dates.iso_time(date.time)


def _describe(date: Date, *, layout: str) -> str:
    return dates.describe_time(date.time, layout)


def _localize(date: Date, _locale: Value, options: Value, *, default: dict[str, str]) -> str:
    if math.isnan(date.time):
        return to_string(date)
    given = options if isinstance(options, dict) else {}
    parts = {*_DAY_OPTIONS, *_CLOCK_OPTIONS, "weekday"}
    styles = {name: to_string(given[name]) for name in parts & given.keys()} or default
    moment = dates.to_datetime(date.time)
    day, clock = _local_day(moment, styles), _local_clock(moment, styles, given.get("hour12", True))
    return (" at " if styles.get("month") == "long" else ", ").join(filter(None, [day, clock]))


def _styled(style: str | None, number: int, name: str = "") -> str:
    forms = {
        "numeric": str(number),
        "2-digit": f"{number % 100:02}",
        "long": name,
        "short": name[:3],
    }
    return forms.get(style or "", "")


def _local_day(moment: datetime, styles: dict[str, str]) -> str:
    weekday = _styled(styles.get("weekday"), 0, dates.WEEKDAYS[moment.weekday()])
    month = _styled(styles.get("month"), moment.month, dates.MONTHS[moment.month - 1])
    day, year = _styled(styles.get("day"), moment.day), _styled(styles.get("year"), moment.year)
    if month.isalpha():
        written = " ".join(filter(None, [month, f"{day}," if day and year else day, year]))
    else:
        written = "/".join(filter(None, [month, day, year]))
    return ", ".join(filter(None, [weekday, written]))


def _local_clock(moment: datetime, styles: dict[str, str], hour12: Value) -> str:
    if "hour" not in styles:
        return ""
    rest = "".join(
        f":{getattr(moment, part):02}" for part in ("minute", "second") if part in styles
    )
    if hour12 is False:
        return f"{moment.hour:02}{rest}"
    hour = _styled(styles["hour"], moment.hour % 12 or 12)
    return f"{hour}{rest} {'AM' if moment.hour < 12 else 'PM'}"


for _zone in ("", "UTC"):
    METHODS.add(f"get{_zone}Day", lambda date: (date.time // 86_400_000 + 4) % 7)
    for _field, _name in enumerate(_FIELDS):
        METHODS.add(f"get{_zone}{_name}", partial(_get, field=_field))
        METHODS.add(f"set{_zone}{_name}", partial(_set, field=_field))
for _name, _layout in _LAYOUTS.items():
    METHODS.add(_name, partial(_describe, layout=_layout))
METHODS.add("getTime", lambda date: date.time)
METHODS.add("valueOf", lambda date: date.time)
METHODS.add("getTimezoneOffset", lambda date: 0)
METHODS.add("toISOString", _to_iso)
METHODS.add("toJSON", to_json)
METHODS.add("toLocaleDateString", partial(_localize, default=_DAY_OPTIONS))
METHODS.add("toLocaleTimeString", partial(_localize, default=_CLOCK_OPTIONS))
METHODS.add("toLocaleString", partial(_localize, default=_DAY_OPTIONS | _CLOCK_OPTIONS))
