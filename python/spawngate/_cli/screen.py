"""Status for a person: why was I refused, and whom do I close?"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._native import duration, size
from .._status import BudgetStatus, MemoryStatus, Status, frozen
from . import columns, pools, rows, table
from .rows import LESS, Detail
from .table import BOLD, GREEN, RED, YELLOW

_SLOW_START = 60
DAY = 24 * 3600


class Screen:
    def __init__(self, options: Namespace, detail: Detail, *, has_colour: bool) -> None:
        self._options = options
        self._detail = detail
        self._has_colour = has_colour
        self._room = columns.room()

    def render(self, statuses: list[dict[str, Any]], setbacks: dict[str, str]) -> str:
        """`setbacks` has what `setbacks_in` says of each pool, if anything."""
        by_name = sorted((frozen("status", status) for status in statuses), key=lambda status: status.pool)
        busy_first = sorted(by_name, key=lambda status: (*_calm(status), status.pool not in setbacks))
        # Memory is the same for all pools, so it is shown once: with the first that asks for some, if any does.
        with_memory = max(filter(concerns_memory, busy_first), key=_asks_for_memory, default=None)
        blocks = ["\n".join(self._pool(it, setbacks.get(it.pool), it is with_memory)) for it in busy_first]
        return "\n\n".join(blocks or ["No pool is in use."]) + "\n"

    def _pool(self, status: Status, setbacks: str | None, shows_memory: bool) -> Iterator[str]:
        yield from self._headline(status)
        for problem in status.problems:
            yield from self._paragraph(f"problem: {problem}", RED)
        if status.problems:
            yield from self._paragraph(f"to find the cause: {pools.command_line(self._options, 'doctor')}")
        yield from self._pauses(status)
        yield from self._slow_starts(status)
        if setbacks and self._detail not in LESS:
            command = pools.command_line(self._options, "log", status.pool)
            parts = [f"in the last 24 h: {setbacks};", f"see: {command}"]
            for part in [" ".join(parts)] if len(" ".join(parts)) + 2 <= self._room else parts:
                yield from self._paragraph(part, YELLOW)
        if status.shared and _has_automatic_work(status):
            yield from self._budget(status.budget, status)
        if status.memory and shows_memory:
            yield from self._memory(status.memory, status)
        for line, style in table.lines(rows.of_pool(status, self._detail), self._room, whole_folders=self._options.all):
            yield self._paint(line, style)

    def _headline(self, status: Status) -> Iterator[str]:
        is_full = status.in_use >= status.limit
        facts = [pools.use(status.pool, status.in_use, status.limit) if status.shared else "cannot be counted"]
        facts += ["FULL"] * is_full + [f"{status.waiting} waiting"] * bool(status.waiting)
        facts += ["PAUSED"] * bool(status.pauses)
        colour = RED if is_full or not status.shared else YELLOW if status.pauses else GREEN
        for line in columns.wrapped(f"{status.pool}: {', '.join(facts)}", "", "  ", self._room):
            yield self._paint(line, f"{BOLD};{colour}")

    def _pauses(self, status: Status) -> Iterator[str]:
        listed = status.pauses[: self._detail.pauses]
        for pause in listed:
            who = "paused" if pause.pid is None else f"{pause.name} (pid {pause.pid}) is paused"
            yield from self._paragraph(f"{who} for {duration(pause.age)}: {pause.reason}", YELLOW)
        if rest := len(status.pauses) - len(listed):
            yield from self._paragraph(f"and {rest} more paused, see --all", YELLOW)
        if listed:
            yield from self._paragraph(f"to lift it: {pools.command_line(self._options, 'resume', status.pool)}")

    def _slow_starts(self, status: Status) -> Iterator[str]:
        starting = [(slot, owner) for owner in status.owners for slot in owner.slots if slot.starting]
        slow = [(slot, owner) for slot, owner in starting if slot.charge != "interactive" and slot.age > _SLOW_START]
        for slot, owner in slow[: self._detail.pauses]:
            which = (slot.label or "a slot") + f" (pid {slot.pid})" * bool(slot.pid)
            who, age = f"{which} of {rows.name_of(owner)}", duration(slot.age)
            yield from self._paragraph(f"{who} has been starting for {age}, and holds back other restores", YELLOW)

    def _budget(self, budget: BudgetStatus, status: Status) -> Iterator[str]:
        is_full = budget.live_in_use >= budget.live
        yield from self._paragraph(
            f"automatic: {budget.live_in_use} of {budget.live} live{' (FULL)' * is_full}, "
            f"{budget.starting_in_use} of {budget.starting} starting, "
            f"rate {budget.rate:g}/s, {int(budget.tokens)} of a burst of {budget.burst} left",
            YELLOW if is_full else None,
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
            YELLOW if wanted > memory.free else None,
        )

    def _paragraph(self, text: str, style: str | None = None) -> Iterator[str]:
        return (self._paint(line, style) for line in columns.wrapped(text, "  ", "    ", self._room))

    def _paint(self, line: str, style: str | None) -> str:
        return f"\x1b[{style}m{line}\x1b[0m" if style and self._has_colour else line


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
