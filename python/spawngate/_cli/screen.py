"""Status for a person: why was I refused, and whom do I close?"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._native import duration, size
from .._status import BudgetStatus, MemoryStatus, OwnerStatus, SlotStatus, Status, frozen
from . import columns, pools

_BOLD, _DIM, _RED, _GREEN, _YELLOW = "1", "2", "1;31", "32", "33"
_STATES = {"stopped": "stopped", "stale": "not responding", "gone": "exited"}

# Without --all.
_OWNERS_LISTED = 12
_SLOTS_LISTED = 5
_PAUSES_LISTED = 5

_NAME_WIDTH = 28


class Screen:
    def __init__(self, options: Namespace, *, has_colour: bool) -> None:
        self._options = options
        self._has_colour = has_colour

    def render(self, statuses: list[dict[str, Any]]) -> str:
        blocks = ["\n".join(self._pool(frozen("status", status))) for status in statuses]
        return "\n\n".join(blocks or ["No pool is in use."]) + "\n"

    def _pool(self, status: Status) -> Iterator[str]:
        yield from self._headline(status)
        for problem in status.problems:
            yield from self._paragraph(f"problem: {problem}", _RED)
        if status.problems:
            yield from self._paragraph(f"to find the cause: {pools.command_line(self._options, 'doctor')}")
        yield from self._pauses(status)
        if status.shared:
            yield from self._budget(status.budget)
        if status.memory and concerns_memory(status):
            yield from self._memory(status.memory, status)
        if status.owners:
            yield self._paint(_row("OWNER, and its slots", "PID", "SLOTS", "AGE", ["NOTES"]), _DIM)
        owners = sorted(status.owners, key=lambda owner: (-owner.in_use, -_age(owner), owner.pid))
        listed = owners if self._options.all else owners[:_OWNERS_LISTED]
        for owner in listed:
            yield from self._owner(owner, status)
        if rest := owners[len(listed) :]:
            held, waiting = sum(owner.in_use for owner in rest), sum(owner.waiting for owner in rest)
            notes = [f"{waiting} waiting"] * bool(waiting) + ["see --all"]
            yield self._paint(_row(f"and {len(rest)} more", "", held, "", notes), _DIM)

    def _headline(self, status: Status) -> Iterator[str]:
        is_full = status.in_use >= status.limit
        facts = [f"{status.in_use} of {status.limit} in use" if status.shared else "cannot be counted"]
        facts += ["FULL"] * is_full + [f"{status.waiting} waiting"] * bool(status.waiting)
        facts += ["PAUSED"] * bool(status.pauses)
        colour = _RED if is_full or not status.shared else _YELLOW if status.pauses else _GREEN
        for line in columns.wrapped(f"{status.pool}: {', '.join(facts)}", "", "  "):
            yield self._paint(line, f"{_BOLD};{colour}")

    def _pauses(self, status: Status) -> Iterator[str]:
        listed = status.pauses if self._options.all else status.pauses[:_PAUSES_LISTED]
        for pause in listed:
            who = "paused" if pause.pid is None else f"{pause.name} (pid {pause.pid}) is paused"
            yield from self._paragraph(f"{who} for {duration(pause.age)}: {pause.reason}", _YELLOW)
        if rest := len(status.pauses) - len(listed):
            yield from self._paragraph(f"and {rest} more paused, see --all", _YELLOW)
        if listed:
            yield from self._paragraph(f"to lift it: {pools.command_line(self._options, 'resume', status.pool)}")

    def _budget(self, budget: BudgetStatus) -> Iterator[str]:
        is_full = budget.live_in_use >= budget.live
        yield from self._paragraph(
            f"automatic: {budget.live_in_use} of {budget.live} live{' (FULL)' * is_full}, "
            f"{budget.starting_in_use} of {budget.starting} starting, "
            f"{int(budget.tokens)} of {budget.burst} tokens at {budget.rate:g}/s",
            _YELLOW if is_full else None,
        )

    def _memory(self, memory: MemoryStatus, status: Status) -> Iterator[str]:
        wanted = max((waiter.memory or 0 for owner in status.owners for waiter in owner.waiters), default=0)
        yield from self._paragraph(
            f"memory of {'the cgroup' if memory.cgroup else 'the machine'}: {size(memory.free)} free to admit; "
            f"{size(memory.available)} available, {size(memory.promised)} promised, {size(memory.floor)} floor; "
            f"{size(memory.used)} used by slots of all pools",
            _YELLOW if wanted > memory.free else None,
        )

    def _owner(self, owner: OwnerStatus, status: Status) -> Iterator[str]:
        notes = [_STATES[owner.state]] if owner.state in _STATES else []
        notes += ["foreign pid"] * owner.foreign
        wanted = owner.waiters[0].memory if owner.waiters else None
        notes += [f"{owner.waiting} waiting" + (f" for {size(wanted)}" if wanted else "")] * bool(owner.waiting)
        # One that is idle may not have read a saved cap yet.
        if owner.state != "gone" and (owner.in_use or owner.waiting or status.problems):
            notes += [f"cap {owner.limit}"] * (owner.limit not in (None, status.limit))
        notes += ["observes"] * (owner.mode == "observe" and owner.state != "gone")
        age = duration(_age(owner)) if owner.slots or owner.waiters else ""
        name = owner.name or ("(plain entry)" if owner.limit is None else "(no name)")
        yield self._paint(_row(name, owner.pid, owner.in_use, age, notes), _BOLD if owner.in_use else None)
        slots = sorted(owner.slots, key=lambda slot: -slot.age)
        listed = slots if self._options.all else slots[:_SLOTS_LISTED]
        for slot in listed:
            yield self._paint(_slot(slot, owner), _YELLOW if slot.orphan else None)
            if slot.memory:
                style = _YELLOW if (slot.memory_peak or 0) > slot.memory else _DIM
                yield from (self._paint(line, style) for line in columns.wrapped(_use(slot), " " * 6, " " * 8))
        if rest := slots[len(listed) :]:
            held = sum(slot.weight for slot in rest)
            yield self._paint(_row(f"  and {len(rest)} newer", "", held, "", ["see --all"]), _DIM)
        if owner.slots and owner.waiters:
            longest = max(waiter.age for waiter in owner.waiters)
            yield _row("  (longest wait)", "", "", duration(longest), [])

    def _paragraph(self, text: str, style: str | None = None) -> Iterator[str]:
        return (self._paint(line, style) for line in columns.wrapped(text, "  ", "    "))

    def _paint(self, line: str, style: str | None) -> str:
        return f"\x1b[{style}m{line}\x1b[0m" if style and self._has_colour else line


def _age(owner: OwnerStatus) -> float:
    """Of its oldest slot, or else of its oldest waiter."""
    return max([slot.age for slot in owner.slots] or [waiter.age for waiter in owner.waiters], default=0)


def concerns_memory(status: Status) -> bool:
    asked = (item.memory for owner in status.owners for items in (owner.slots, owner.waiters) for item in items)
    return any(asked) or bool(status.memory and (status.memory.promised or status.memory.used))


def _use(slot: SlotStatus) -> str:
    asked = size(slot.memory or 0)
    if slot.memory_used is None:
        return f"memory: {asked}, all of it promised"
    return f"memory: {size(slot.memory_used)} used of {asked}, peak {size(slot.memory_peak or 0)}"


def _slot(slot: SlotStatus, owner: OwnerStatus) -> str:
    notes = ["orphan"] * slot.orphan + ["starting"] * slot.starting + [slot.charge] * (slot.charge != "interactive")
    notes += [f"{slot.borrowed} borrowed"] * bool(slot.borrowed) + ["foreign pid"] * bool(owner.foreign and slot.pid)
    return _row(f"  {slot.label or '(no label)'}", slot.pid or "", slot.weight, duration(slot.age), notes)


def _row(name: str, pid: int | str, slots: int | str, age: str, notes: list[str]) -> str:
    cells = f"  {columns.fitted(name, _NAME_WIDTH)} {pid:>7} {slots:>5} {age:>7}  {', '.join(notes)}"
    return columns.fitted(cells, columns.WIDTH).rstrip()
