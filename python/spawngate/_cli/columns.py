"""Fitting users' text into a terminal's columns."""

from __future__ import annotations

import re
import shutil
import sys
from bisect import bisect_right

from .output import printable

_NARROWEST = 40
# At a space, but not between a number and its unit. Also after the comma of a list that has no spaces.
_BREAK = re.compile(r" (?!(?:s|min|h|d|[KMGT]iB)\b)|(?<=,)(?!\d{3}\b)")


def room() -> int:
    """The terminal's width, or 80 elsewhere."""
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def shown(text: str) -> str:
    """As it will appear: with control characters, and those that the output's encoding lacks, spelled out."""
    encoding = sys.stdout.encoding if sys.stdout else "ascii"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def width(text: str) -> int:
    """Of a text that has no control characters."""
    if text.isascii():
        return len(text)
    # Its tables take longer to load than the rest of a status.
    from wcwidth import wcswidth

    return int(wcswidth(text))


def fitted(text: str, room: int) -> str:
    """Exactly `room` columns wide. Labels often differ only at their end, so the middle is what is left out."""
    text = shown(text)
    if width(text) > room:
        text = _head(text, room - room // 2) + tail(text, room // 2)
    return text + " " * (room - width(text))


def tail(text: str, room: int) -> str:
    """At most `room` columns, keeping the end."""
    text = shown(text)
    if width(text) <= room:
        return text
    kept = bisect_right(range(1, len(text)), room - 3, key=lambda length: width(text[-length:]))
    return "..." + text[len(text) - kept :]


def wrapped(text: str, first: str, later: str, room: int) -> list[str]:
    """Lines that begin with `first`, and then with `later`. A word is split only if no line could hold it."""
    lines, rest, indent = [], shown(text), first
    while width(rest) > room - len(indent):
        head = _head(rest, room - len(indent))
        # The search goes a little past the line, so that it sees a unit there.
        breaks = [found.start() for found in _BREAK.finditer(rest, 1, len(head) + len(" MiB "))]
        head = head[: max((at for at in breaks if at <= len(head)), default=len(head))]
        lines.append(indent + head)
        rest, indent = rest[len(head) :].lstrip(" "), later
    return [*lines, indent + rest]


def _head(text: str, room: int) -> str:
    if text.isascii():
        return text[:room]
    # A letter's width can depend on the one before it, so each beginning is measured as a whole.
    length = min(room, len(text))
    while (excess := width(text[:length]) - room) > 0:
        length -= (excess + 1) // 2
    while length < len(text) and width(text[: length + 1]) <= room:
        length += 1
    return text[:length]
