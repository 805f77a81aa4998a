"""The rows of a pool's table in a status: its owners with their slots, and then its waiters."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

from .._native import duration, size
from .._status import OwnerStatus, SlotStatus, Status, WaiterStatus
from . import reasons
from .table import BOLD, DIM, YELLOW, Row

_STATES = {"stopped": "stopped", "stale": "not responding", "gone": "exited"}


class Detail(NamedTuple):
    """How many of each a pool lists."""

    owners: int
    slots: int
    waiters: int
    pauses: int
    items: int


EVERYTHING = Detail(*[sys.maxsize] * 5)
USUAL = Detail(owners=12, slots=5, waiters=8, pauses=5, items=8)
# `--watch` tries these in order, until the report fits in the window.
LESS = (
    Detail(owners=8, slots=2, waiters=6, pauses=2, items=8),
    Detail(owners=4, slots=0, waiters=4, pauses=1, items=4),
    Detail(owners=4, slots=0, waiters=2, pauses=1, items=2),
    Detail(owners=2, slots=0, waiters=2, pauses=1, items=2),
    Detail(owners=1, slots=0, waiters=1, pauses=1, items=1),
)


def of_pool(status: Status, detail: Detail) -> list[Row]:
    return [*_owners(status, detail), *_waiters(status, detail)]


def _owners(status: Status, detail: Detail) -> Iterator[Row]:
    """One that only waits is among the waiters."""
    owners = [owner for owner in status.owners if owner.in_use or owner.slots or not owner.waiters]
    owners.sort(key=lambda owner: (-owner.in_use, -_age(owner), owner.pid))
    if owners:
        yield Row("PROGRAM", "PID", "SLOTS", "AGE", ["NOTES"], DIM, is_heading=True)
    listed = owners[: detail.owners]
    for owner in listed:
        yield from _owner(owner, status, detail)
    if rest := owners[len(listed) :]:
        yield Row(f"and {len(rest)} more", "", sum(owner.in_use for owner in rest), "", ["see --all"], DIM)


def _owner(owner: OwnerStatus, status: Status, detail: Detail) -> Iterator[Row]:
    notes = _notes(owner, status) + [f"{owner.waiting} waiting"] * bool(owner.waiting)
    slots = sorted(owner.slots, key=lambda slot: -slot.age)
    # A command has become its program, so the owner and its slot are one process.
    if len(slots) == 1 and slots[0].pid == owner.pid:
        row, name = _slot(slots[0], owner, detail.items), _labelled(owner, slots[0].label)
        notes = [*dict.fromkeys([*row.notes, *notes])]
        yield row._replace(name=name, notes=notes, style=row.style or BOLD, folder=owner.cwd)
        return
    age, listed = duration(_age(owner)) if slots else "", slots[: detail.slots]
    yield Row(name_of(owner), owner.pid, owner.in_use, age, notes, BOLD if owner.in_use else None, owner.cwd)
    yield from (_slot(slot, owner, detail.items) for slot in listed)
    if listed and (rest := slots[len(listed) :]):
        yield Row(f"  and {len(rest)} newer", "", sum(slot.weight for slot in rest), "", ["see --all"], DIM)


def _waiters(status: Status, detail: Detail) -> Iterator[Row]:
    """The longest wait of each owner comes first, so that one backlog hides nobody."""
    found = [(n > 0, waiter, owner) for owner in status.owners for n, waiter in enumerate(_longest_first(owner))]
    found.sort(key=lambda it: (it[0], -it[1].age))
    listed = sorted(found[: detail.waiters], key=lambda it: -it[1].age)
    if listed:
        yield Row("WAITING", "PID", "SLOTS", "AGE", ["FOR"], DIM, is_heading=True)
    yield from (_waiter(waiter, owner, status) for _, waiter, owner in listed)
    if (rest := status.waiting - len(listed)) > 0:
        yield Row(f"and {rest} more waiting", notes=["see --all"] * (len(found) > len(listed)), style=DIM)


def _age(owner: OwnerStatus) -> float:
    return max((slot.age for slot in owner.slots), default=0)


def _longest_first(owner: OwnerStatus) -> list[WaiterStatus]:
    return sorted(owner.waiters, key=lambda waiter: -waiter.age)


def _use(slot: SlotStatus) -> str:
    asked = size(slot.memory or 0)
    if slot.memory_used is None:
        return f"memory: {asked}, all of it promised"
    return f"memory: {size(slot.memory_used)} used of {asked}, peak {size(slot.memory_peak or 0)}"


def _items(names: tuple[str, ...], most: int) -> str:
    listed = names[:most]
    rest = len(names) - len(listed)
    return f"item{'s' * (len(names) > 1)} {','.join(listed)}" + f" and {rest} more" * bool(rest)


def _slot(slot: SlotStatus, owner: OwnerStatus, most_items: int) -> Row:
    notes = [_items(slot.items, most_items)] if slot.items else []
    notes += ["orphan"] * slot.orphan + ["starting"] * slot.starting + [slot.charge] * (slot.charge != "interactive")
    notes += [f"{slot.borrowed} borrowed"] * bool(slot.borrowed) + ["foreign pid"] * bool(owner.foreign and slot.pid)
    style = YELLOW if slot.orphan or (slot.memory_peak or 0) > (slot.memory or 0) else None
    name, memory = f"  {slot.label or '(no label)'}", _use(slot) if slot.memory else ""
    return Row(name, slot.pid or "", slot.weight, duration(slot.age), notes, style, memory=memory)


def _waiter(waiter: WaiterStatus, owner: OwnerStatus, status: Status) -> Row:
    wanted = f"{size(waiter.memory)} of memory" if waiter.memory else ""
    awaited = wanted if waiter.reason == "memory" else reasons.AWAITED.get(waiter.reason, waiter.reason)
    if waiter.reason == "host_cap" and waiter.weight > 1:
        awaited = f"{waiter.weight} free slots"
    notes = [awaited] + [f"then {wanted}"] * bool(wanted and wanted != awaited)
    notes += ["size not learned yet"] * (waiter.sizing == "new") + ([] if owner.in_use else _notes(owner, status))
    # The row of an owner that holds slots has its folder already.
    folder = None if owner.in_use else owner.cwd
    return Row(_labelled(owner, waiter.label), owner.pid, waiter.weight, duration(waiter.age), notes, folder=folder)


def _labelled(owner: OwnerStatus, label: str | None) -> str:
    return name_of(owner) + f": {label}" * bool(label)


def name_of(owner: OwnerStatus) -> str:
    return owner.name or ("(plain entry)" if owner.limit is None else "(no name)")


def _notes(owner: OwnerStatus, status: Status) -> list[str]:
    notes = [_STATES[owner.state]] if owner.state in _STATES else []
    notes += ["foreign pid"] * owner.foreign
    # One that is idle may not have read a saved cap yet.
    if owner.state != "gone" and (owner.in_use or owner.waiting or status.problems):
        notes += [f"cap {owner.limit}"] * (owner.limit not in (None, status.limit))
    return notes + ["observes"] * (owner.mode == "observe" and owner.state != "gone")
