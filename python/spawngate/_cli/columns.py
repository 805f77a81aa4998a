"""Fitting users' text into a terminal's columns."""

from __future__ import annotations

import shutil
import sys
import unicodedata

from .output import printable

_NARROWEST = 40


def room() -> int:
    """The terminal's width, or 80 elsewhere."""
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def shown(text: str) -> str:
    """As it will appear: with control characters, and those that the output's encoding lacks, spelled out."""
    encoding = sys.stdout.encoding if sys.stdout else "ascii"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_width_of_letter, text))


def fitted(text: str, room: int) -> str:
    """Exactly `room` columns wide."""
    text = shown(text)
    if width(text) > room:
        text = _head(text, room - 3) + "..."
    return text + " " * (room - width(text))


def wrapped(text: str, first: str, later: str, room: int) -> list[str]:
    """Lines that begin with `first`, and then with `later`. A word is split only if no line could hold it."""
    lines, rest, indent = [], shown(text), first
    while width(rest) > room - len(indent):
        head = _head(rest, room - len(indent))
        head = rest[: len(head) + 1].rpartition(" ")[0] or head
        lines.append(indent + head)
        rest, indent = rest[len(head) :].lstrip(" "), later
    return [*lines, indent + rest]


def _head(text: str, room: int) -> str:
    if text.isascii():
        return text[:room]
    for position, letter in enumerate(text):
        room -= _width_of_letter(letter)
        if room < 0:
            return text[:position]
    return text


def _width_of_letter(letter: str) -> int:
    # This selector makes the symbol before it a wide emoji.
    if letter == "\ufe0f":
        return 1
    if unicodedata.category(letter) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in "WF" else 1
