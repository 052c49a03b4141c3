"""Calendar arithmetic on milliseconds since 1970. A program's time zone is always UTC."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DAY_FORMS = (
    r"(?P<year>\d{4})(?:[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?)?",
    r"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})",
    r"(?:[a-z]+,? )?(?P<month>[a-z]{3})[a-z]*\.? (?:(?P<day>\d\d?),? )?(?P<year>\d{4})",
    r"(?:[a-z]+,? )?(?P<day>\d\d?) (?P<month>[a-z]{3})[a-z]*,? (?P<year>\d{4})",
)
_CLOCK = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap]m))?)?"
    r" ?(?:Z|GMT|UTC)?(?:(?P<sign>[+-])(?P<zone>\d\d:?\d\d))?(?: \(.*\))?"
)
_FORMS = [re.compile(day + _CLOCK, re.IGNORECASE | re.ASCII) for day in _DAY_FORMS]
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}


def to_datetime(time: float) -> datetime:
    return _EPOCH + time * _MILLISECOND


def from_datetime(moment: datetime) -> float:
    """A time with no zone is taken to be in UTC."""
    return float((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND)


def clip(time: float) -> float:
    """Whole milliseconds, or NaN outside the years 1 to 9999."""
    return float(int(time)) if -62_135_596_800_000 <= time < 253_402_300_800_000 else math.nan


def split_time(time: float) -> list[float]:
    """Year, month from 0, day, hours, minutes, seconds and milliseconds."""
    if math.isnan(time):
        return [math.nan] * 7
    moment = to_datetime(time)
    year, month, *rest = moment.timetuple()[:6]
    return [year, month - 1, *rest, moment.microsecond // 1000]


def make_time(fields: Sequence[float]) -> float:
    """The inverse of `split_time`. A field that is too large carries into the next."""
    try:
        year, month, day, hours, minutes, seconds, milliseconds = map(int, fields)
        first = datetime(year + month // 12, month % 12 + 1, 1)
        seconds += (((day - 1) * 24 + hours) * 60 + minutes) * 60
        return clip(from_datetime(first) + seconds * 1000 + milliseconds)
    except (ValueError, OverflowError):
        return math.nan


def parse_time(text: str) -> float:
    """Read ISO 8601 or one of the usual English forms. Anything else is NaN."""
    found = next(filter(None, (form.fullmatch(text.strip()[:100]) for form in _FORMS)), None)
    if not found:
        return math.nan
    written = (found["month"] or "1").lower()
    month = int(written) if written.isdigit() else _MONTH_NUMBERS.get(written, 0)
    day, hour = int(found["day"] or 1), int(found["hour"] or 0)
    if not (1 <= month <= 12 and 1 <= day <= 31 and hour <= 24):
        return math.nan
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    minute = int(found["minute"] or 0)
    if zone := found["zone"]:
        minute -= int(found["sign"] + "1") * (int(zone[:2]) * 60 + int(zone[-2:]))
    second, _, fraction = (found["second"] or "0").partition(".")
    millisecond = int(fraction.ljust(3, "0")[:3])
    return make_time([int(found["year"]), month - 1, day, hour, minute, int(second), millisecond])


def iso_time(time: float) -> str:
    return to_datetime(time).isoformat(timespec="milliseconds").replace("+00:00", "Z")


DAY_LAYOUT = "{weekday:.3} {month:.3} {0:%d} {0.year:04}"
CLOCK_LAYOUT = "{0:%H:%M:%S} GMT+0000 (Coordinated Universal Time)"


def describe_time(time: float, layout: str = f"{DAY_LAYOUT} {CLOCK_LAYOUT}") -> str:
    """Fill `layout` with the datetime and, whatever the locale, its English names."""
    if math.isnan(time):
        return "Invalid Date"
    moment = to_datetime(time)
    return layout.format(moment, weekday=WEEKDAYS[moment.weekday()], month=MONTHS[moment.month - 1])
