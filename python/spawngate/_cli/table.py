"""The owners, slots and waiters of a status, in columns that fit the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import columns

# An indent, and the three columns of numbers.
_AROUND_THE_NAME = 24
_USUAL_NAME = 28
_USUAL_NOTES = 26
_LEAST_NOTES = 12


class Row(NamedTuple):
    name: str
    pid: int | str = ""
    slots: int | str = ""
    age: str = ""
    notes: Sequence[str] = ()
    style: str | None = None
    # A line of its own.
    below: str = ""
    is_heading: bool = False


def lines(rows: list[Row], room: int) -> Iterator[tuple[str, str | None]]:
    """Each with its style. Names get what the notes leave, and notes that do not fit go on the next line."""
    for_both = room - _AROUND_THE_NAME - 2
    has_notes = for_both - _USUAL_NAME >= _LEAST_NOTES
    longest = max((columns.width(columns.shown(row.name)) for row in rows), default=0)
    for_name = max(_USUAL_NAME, min(longest, for_both - _USUAL_NOTES)) if has_notes else for_both + 2
    for row in rows:
        line, notes = (
            f"  {columns.fitted(row.name, for_name)} {row.pid:>7} {row.slots:>5} {row.age:>7}",
            ", ".join(row.notes),
        )
        if has_notes and notes:
            parts = columns.wrapped(notes, "", "", for_both - for_name)
            indent = " " * (for_name + _AROUND_THE_NAME)
            yield from ((f"{indent if n else line}  {part}", row.style) for n, part in enumerate(parts))
        else:
            yield line.rstrip(), row.style
        for text in (notes * (not has_notes and not row.is_heading), row.below):
            if text:
                yield from ((part, row.style) for part in columns.wrapped(text, " " * 6, " " * 8, room))
