"""The owners, slots and waiters of a status, in columns that fit the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import columns, output

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "1;31", "32", "33"

# An indent, the three columns of numbers, and the gap before the notes.
_AROUND_THE_NAME = 26
_USUAL_NAME = 28
_USUAL_NOTES = 26
_LEAST_NOTES = 12
_INDENT = 6


class Row(NamedTuple):
    name: str
    pid: int | str = ""
    slots: int | str = ""
    age: str = ""
    notes: Sequence[str] = ()
    style: str | None = None
    folder: str | None = None
    # It follows the notes, or has a line of its own if it does not fit there.
    memory: str = ""
    is_heading: bool = False


def lines(rows: list[Row], room: int, *, whole_folders: bool) -> Iterator[tuple[str, str | None]]:
    """Each with its style. Names get what the notes leave, and notes that do not fit go on the next line."""
    for_both = room - _AROUND_THE_NAME
    longest = max((columns.width(columns.shown(row.name)) for row in rows), default=0)
    for_name = min(longest, max(_USUAL_NAME, for_both - _USUAL_NOTES), for_both + 2)
    is_beside = for_both - for_name >= _LEAST_NOTES
    for_notes = for_both - for_name if is_beside else room - _INDENT
    folders = _folders(rows, None if whole_folders else for_notes)
    for row in rows:
        line = f"  {columns.fitted(row.name, for_name)} {row.pid:>7} {row.slots:>5} {row.age:>7}"
        notes, below = _joined(row.notes, folders.get(row.folder or ""), for_notes), [row.memory] * bool(row.memory)
        if below and columns.width(both := ", ".join(notes[-1:] + below)) <= for_notes:
            notes[-1:], below = [both], []
        if is_beside:
            starts = [f"{line}  ", *[" " * (for_name + _AROUND_THE_NAME)] * len(notes)]
            shown = [start + part for start, part in zip(starts, notes or [""], strict=False)]
        else:
            shown = [line, *(" " * _INDENT + part for part in notes if not row.is_heading)]
        shown += [part for text in below for part in columns.wrapped(text, " " * _INDENT, " " * (_INDENT + 2), room)]
        yield from ((part.rstrip(), row.style) for part in shown)


def _joined(notes: Sequence[str], folder: str | None, room: int) -> list[str]:
    """The lines of a row's notes and its folder. A folder that fits on a line is not split."""
    parts = columns.wrapped(", ".join(notes), "", "", room) if notes else []
    if folder and parts and columns.width(both := f"{parts[-1]}, {folder}") <= room:
        return [*parts[:-1], both]
    return parts + (columns.wrapped(folder, "", "", room) if folder else [])


def _folders(rows: list[Row], room: int | None) -> dict[str, str]:
    """How each is shown. A long one keeps its end, unless that would make it look like another."""
    whole = {row.folder: columns.shown(output.folder(row.folder)) for row in rows if row.folder}
    cut = {path: text if room is None else columns.tail(text, room - len("in ")) for path, text in whole.items()}
    counts = Counter(cut.values())
    return {path: f"in {text if counts[text] == 1 else whole[path]}" for path, text in cut.items()}
