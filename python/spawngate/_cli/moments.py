"""Points in time, as people type and read them."""

from __future__ import annotations

import math
import re
import time
from datetime import date, datetime, timedelta

from .._native import typed

_TIMES_OF_DAY = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p")
_DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_moment(text: str, not_before: float = -math.inf) -> float:
    """In Unix seconds. A time without a zone is the local one, and a time of day is the last that has passed.

    If that would be earlier than `not_before`, it is the next one instead.
    """
    words, now = " ".join(text.lower().split()), datetime.now()
    day, _, rest = words.partition(" ")
    if day in _DAYS_BACK and (moment := _on(now.date() - timedelta(_DAYS_BACK[day]), rest or "0:00")):
        return moment.timestamp()
    if moment := _on(now.date(), words):
        last = moment - timedelta(moment > now)
        return (last + timedelta(last.timestamp() < not_before)).timestamp()
    if words == "now":
        return time.time()
    # A bare number could be seconds, an hour or a year.
    if re.search("[a-z]$", age := words.removeprefix("-").removesuffix(" ago")):
        try:
            seconds: float = typed("time", age)
            return time.time() - seconds
        except ValueError:
            pass
    try:
        if rest and (moment := _on(date.fromisoformat(day), rest)):
            return moment.timestamp()
        return datetime.fromisoformat(words.upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ValueError(
            f"must be an age such as 2h, a time of day such as 22:30, or a date such as {now.date()}, not {text[:40]!r}"
        ) from None


def shown(unix_seconds: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_seconds))
    except (ValueError, OverflowError, OSError):
        return "at an unknown time"


def _on(day: date, text: str) -> datetime | None:
    for form in _TIMES_OF_DAY:
        try:
            return datetime.combine(day, datetime.strptime(text.replace(" ", ""), form).time())
        except ValueError:
            pass
    return None
