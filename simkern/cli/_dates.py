"""A column of dates, however they are spelled, without guessing between day and month."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from simkern.cli._files import InputError

# Seconds or milliseconds; but 201606021430 is a date and a time.
_UNIX_TIME = re.compile(r"(\d{9,10}(\.\d+)?)|(?!19|20)\d{12}|\d{13}")
# dateutil would take GMT+2 as POSIX does, for two hours behind.
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")
_YEAR_FIRST = re.compile(r"\D*(\d{4}(?!\d)|\d{8})")
# A part that the text lacks comes from the default, so these two then give different dates.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


def parse_dates(places: Mapping[str, str], day_first: bool | None) -> dict[str, datetime]:
    """The time, in UTC, of each text in `places`, which says where it first stands.

    Without `day_first`, a date such as 13/01/2016 settles the order for those such as 02/01/2016.
    """
    readings = {text: _readings(text.strip(), place) for text, place in places.items()}
    if day_first is None:
        orders = {next(iter(found)) for found in readings.values() if len(found) == 1}
        day_first = orders.pop() if len(orders) == 1 else None
    times = {}
    for text, found in readings.items():
        if len(set(found.values())) > 1 and day_first is None:
            raise InputError(
                f"{places[text]}: {text!r} may be {found[True]:%d %B} or {found[False]:%d %B}; "
                "give --day-first or --month-first"
            )
        if day_first is not None and day_first not in found:
            first = "day" if day_first else "month"
            raise InputError(f"{places[text]}: {text!r} does not have the {first} first")
        time = next(iter(found.values())) if day_first is None else found[day_first]
        try:
            times[text] = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
        except OverflowError:
            raise InputError(f"{places[text]}: {text!r} is outside the years 1 to 9999") from None
    return times


def _readings(text: str, place: str) -> dict[bool, datetime]:
    """What the text means if days come first (True) and if months do, where it can."""
    if unix := _UNIX_TIME.fullmatch(text):
        time = datetime.fromtimestamp(float(text) / (1 if unix[1] else 1000), UTC)
        return {True: time, False: time}
    with suppress(ValueError):
        return dict.fromkeys((True, False), datetime.fromisoformat(text))

    time = _parse(text, place, day_first=False)
    if _YEAR_FIRST.match(text):
        return {True: time, False: time}
    if numbers := re.search(r"(\d+)([-/.]) ?\d+\2 ?\d+", text):
        if int(numbers[1]) > 12:
            return {True: time}
        if time.day > 12:
            return {False: time}
    return {True: _parse(text, place, day_first=True), False: time}


def _parse(text: str, place: str, day_first: bool) -> datetime:
    plain = _BEFORE_OFFSET.sub("", text)
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone is only a warning
            time, other = (parser.parse(plain, default=d, dayfirst=day_first) for d in _DEFAULTS)
        if time == other:
            return time
    except (ValueError, OverflowError, Warning):
        pass
    raise InputError(
        f"{place}: {text[:40]!r} is not a whole date with a known time zone or none; "
        "write it as 2016-06-01 or 2016-06-01T14:30+02:00"
    )
