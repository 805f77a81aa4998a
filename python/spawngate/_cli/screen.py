"""Status for a person: why was I refused, and whom do I close?"""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._native import duration, size
from .._status import BudgetStatus, MemoryStatus, OwnerStatus, SlotStatus, Status, WaiterStatus, frozen
from . import columns, pools, reasons, table
from .table import Row

_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "32", "33"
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
# For a window that is too low for the usual.
LESS = (
    Detail(8, 2, 6, 2, 8),
    Detail(4, 0, 4, 1, 4),
    Detail(4, 0, 2, 1, 2),
    Detail(2, 0, 2, 1, 2),
    Detail(1, 0, 1, 1, 1),
)

_SLOW_START = 60
DAY = 24 * 3600


class Screen:
    def __init__(self, options: Namespace, detail: Detail, *, has_colour: bool) -> None:
        self._options = options
        self._detail = detail
        self._has_colour = has_colour
        self._room = columns.room()
        self._has_shown_memory = False

    def render(self, statuses: list[dict[str, Any]], setbacks: dict[str, str]) -> str:
        """`setbacks` has what `setbacks_in` says of each pool, if anything."""
        by_name = sorted((frozen("status", status) for status in statuses), key=lambda status: status.pool)
        busy_first = sorted(by_name, key=lambda status: (*_calm(status), status.pool not in setbacks))
        blocks = ["\n".join(self._pool(status, setbacks.get(status.pool))) for status in busy_first]
        return "\n\n".join(blocks or ["No pool is in use."]) + "\n"

    def _pool(self, status: Status, setbacks: str | None) -> Iterator[str]:
        yield from self._headline(status)
        for problem in status.problems:
            yield from self._paragraph(f"problem: {problem}", _RED)
        if status.problems:
            yield from self._paragraph(f"to find the cause: {pools.command_line(self._options, 'doctor')}")
        yield from self._pauses(status)
        yield from self._slow_starts(status)
        if setbacks and self._detail not in LESS:
            command = pools.command_line(self._options, "log", status.pool)
            parts = [f"in the last 24 h: {setbacks};", f"see: {command}"]
            for part in [" ".join(parts)] if len(" ".join(parts)) + 2 <= self._room else parts:
                yield from self._paragraph(part, _YELLOW)
        if status.shared and _has_automatic_work(status):
            yield from self._budget(status.budget, status)
        # It is the same for all pools.
        if status.memory and concerns_memory(status) and not self._has_shown_memory:
            self._has_shown_memory = True
            yield from self._memory(status.memory, status)
        rows = [*self._owners(status), *self._waiters(status)]
        for line, style in table.lines(rows, self._room, whole_folders=self._options.all):
            yield self._paint(line, style)

    def _headline(self, status: Status) -> Iterator[str]:
        is_full = status.in_use >= status.limit
        facts = [pools.use(status.pool, status.in_use, status.limit) if status.shared else "cannot be counted"]
        facts += ["FULL"] * is_full + [f"{status.waiting} waiting"] * bool(status.waiting)
        facts += ["PAUSED"] * bool(status.pauses)
        colour = _RED if is_full or not status.shared else _YELLOW if status.pauses else _GREEN
        for line in columns.wrapped(f"{status.pool}: {', '.join(facts)}", "", "  ", self._room):
            yield self._paint(line, f"{_BOLD};{colour}")

    def _pauses(self, status: Status) -> Iterator[str]:
        listed = status.pauses[: self._detail.pauses]
        for pause in listed:
            who = "paused" if pause.pid is None else f"{pause.name} (pid {pause.pid}) is paused"
            yield from self._paragraph(f"{who} for {duration(pause.age)}: {pause.reason}", _YELLOW)
        if rest := len(status.pauses) - len(listed):
            yield from self._paragraph(f"and {rest} more paused, see --all", _YELLOW)
        if listed:
            yield from self._paragraph(f"to lift it: {pools.command_line(self._options, 'resume', status.pool)}")

    def _slow_starts(self, status: Status) -> Iterator[str]:
        starting = [(slot, owner) for owner in status.owners for slot in owner.slots if slot.starting]
        slow = [(slot, owner) for slot, owner in starting if slot.charge != "interactive" and slot.age > _SLOW_START]
        for slot, owner in slow[: self._detail.pauses]:
            which = (slot.label or "a slot") + f" (pid {slot.pid})" * bool(slot.pid)
            yield from self._paragraph(
                f"{which} of {_name(owner)} has been starting for {duration(slot.age)}, and holds back other restores",
                _YELLOW,
            )

    def _budget(self, budget: BudgetStatus, status: Status) -> Iterator[str]:
        is_full = budget.live_in_use >= budget.live
        yield from self._paragraph(
            f"automatic: {budget.live_in_use} of {budget.live} live{' (FULL)' * is_full}, "
            f"{budget.starting_in_use} of {budget.starting} starting, "
            f"rate {budget.rate:g}/s, {int(budget.tokens)} of a burst of {budget.burst} left",
            _YELLOW if is_full else None,
        )
        if any(waiter.reason == "live_cap" for owner in status.owners for waiter in owner.waiters):
            command = pools.command_line(self._options, "budget", status.pool, "--live", "N")
            yield from self._paragraph(f"to allow more: {command}")

    def _memory(self, memory: MemoryStatus, status: Status) -> Iterator[str]:
        wanted = max((waiter.memory or 0 for owner in status.owners for waiter in owner.waiters), default=0)
        yield from self._paragraph(
            f"memory of {'the cgroup' if memory.cgroup else 'the machine'}: {size(memory.free)} free for new jobs; "
            f"{size(memory.available)} available, {size(memory.promised)} promised, {size(memory.floor)} floor; "
            f"{size(memory.used)} used by slots of all pools",
            _YELLOW if wanted > memory.free else None,
        )

    def _owners(self, status: Status) -> Iterator[Row]:
        """One that only waits is among the waiters."""
        owners = [owner for owner in status.owners if owner.in_use or owner.slots or not owner.waiters]
        owners.sort(key=lambda owner: (-owner.in_use, -_age(owner), owner.pid))
        if owners:
            yield Row("PROGRAM", "PID", "SLOTS", "AGE", ["NOTES"], _DIM, is_heading=True)
        listed = owners[: self._detail.owners]
        for owner in listed:
            yield from self._owner(owner, status)
        if rest := owners[len(listed) :]:
            yield Row(f"and {len(rest)} more", "", sum(owner.in_use for owner in rest), "", ["see --all"], _DIM)

    def _owner(self, owner: OwnerStatus, status: Status) -> Iterator[Row]:
        notes = _notes(owner, status) + [f"{owner.waiting} waiting"] * bool(owner.waiting)
        slots = sorted(owner.slots, key=lambda slot: -slot.age)
        # A command has become its program, so the owner and its slot are one process.
        if len(slots) == 1 and slots[0].pid == owner.pid:
            row, name = _slot(slots[0], owner, self._detail.items), _labelled(owner, slots[0].label)
            notes = [*dict.fromkeys([*row.notes, *notes])]
            yield row._replace(name=name, notes=notes, style=row.style or _BOLD, folder=owner.cwd)
            return
        age, listed = duration(_age(owner)) if slots else "", slots[: self._detail.slots]
        yield Row(_name(owner), owner.pid, owner.in_use, age, notes, _BOLD if owner.in_use else None, owner.cwd)
        yield from (_slot(slot, owner, self._detail.items) for slot in listed)
        if listed and (rest := slots[len(listed) :]):
            yield Row(f"  and {len(rest)} newer", "", sum(slot.weight for slot in rest), "", ["see --all"], _DIM)

    def _waiters(self, status: Status) -> Iterator[Row]:
        """The longest wait of each owner comes first, so that one backlog hides nobody."""
        found = [(n > 0, waiter, owner) for owner in status.owners for n, waiter in enumerate(_longest_first(owner))]
        found.sort(key=lambda it: (it[0], -it[1].age))
        listed = sorted(found[: self._detail.waiters], key=lambda it: -it[1].age)
        if listed:
            yield Row("WAITING", "PID", "SLOTS", "AGE", ["FOR"], _DIM, is_heading=True)
        yield from (_waiter(waiter, owner, status) for _, waiter, owner in listed)
        if (rest := status.waiting - len(listed)) > 0:
            yield Row(f"and {rest} more waiting", notes=["see --all"] * (len(found) > len(listed)), style=_DIM)

    def _paragraph(self, text: str, style: str | None = None) -> Iterator[str]:
        return (self._paint(line, style) for line in columns.wrapped(text, "  ", "    ", self._room))

    def _paint(self, line: str, style: str | None) -> str:
        return f"\x1b[{style}m{line}\x1b[0m" if style and self._has_colour else line


def _age(owner: OwnerStatus) -> float:
    return max((slot.age for slot in owner.slots), default=0)


def _longest_first(owner: OwnerStatus) -> list[WaiterStatus]:
    return sorted(owner.waiters, key=lambda waiter: -waiter.age)


def _calm(status: Status) -> tuple[float, ...]:
    is_well = not (status.problems or status.pauses)
    room = (os.cpu_count() or 1) if pools.has_no_cap(status.pool, status.limit) else status.limit
    return status.shared, not status.waiting, -min(status.in_use / room, 1), is_well


def setbacks_in(lines: list[dict[str, Any]]) -> str:
    """Of a log, in a few words. It is empty if there were none."""
    words = {"refused": "refusal", "deferred": "deferral", "waited": "wait", "trouble": "problem"}
    found = [line for line in lines if line["event"] in words]
    if not found:
        return ""
    counts: Counter[str] = Counter()
    for line in found:
        counts[line["event"]] += line["count"]
    ago = duration(max(time.time() - max(line["last_time"] for line in found), 0))
    parts = [f"{counts[event]:,} {word}{'s' * (counts[event] > 1)}" for event, word in words.items() if counts[event]]
    return f"{', '.join(parts)}, the latest {ago} ago"


def concerns_memory(status: Status) -> bool:
    return _asks_for_memory(status) or bool(status.memory and (status.memory.promised or status.memory.used))


def _has_automatic_work(status: Status) -> bool:
    waits = any(waiter.charge == "automatic" for owner in status.owners for waiter in owner.waiters)
    return waits or status.budget.live_in_use > 0 or status.budget.tokens < 1


def _asks_for_memory(status: Status) -> bool:
    return any(item.memory for owner in status.owners for items in (owner.slots, owner.waiters) for item in items)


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
    style = _YELLOW if slot.orphan or (slot.memory_peak or 0) > (slot.memory or 0) else None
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
    return _name(owner) + f": {label}" * bool(label)


def _name(owner: OwnerStatus) -> str:
    return owner.name or ("(plain entry)" if owner.limit is None else "(no name)")


def _notes(owner: OwnerStatus, status: Status) -> list[str]:
    notes = [_STATES[owner.state]] if owner.state in _STATES else []
    notes += ["foreign pid"] * owner.foreign
    # One that is idle may not have read a saved cap yet.
    if owner.state != "gone" and (owner.in_use or owner.waiting or status.problems):
        notes += [f"cap {owner.limit}"] * (owner.limit not in (None, status.limit))
    return notes + ["observes"] * (owner.mode == "observe" and owner.state != "gone")
