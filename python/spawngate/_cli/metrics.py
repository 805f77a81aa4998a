"""Status in Prometheus's text format. The names are a promise."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, starmap
from typing import Any

from .._status import frozen
from .output import printable
from .screen import concerns_memory

_GAUGES = {
    "limit": "The cap.",
    "in_use": "Starting and live slots, by weight.",
    "waiting": "Requests that wait.",
    "orphans": "Slots, by weight, whose process has outlived its daemon.",
    "oldest_slot_age_seconds": "How long the oldest slot has been held.",
    "oldest_waiter_age_seconds": "How long the oldest request has waited.",
    "shared": "1 if the ledger can be used.",
    "problems": "Problems that status lists.",
    "pauses": "Pauses in force, of the pool and of its gates.",
    "automatic_live": "Automatic slots, starting or live.",
    "automatic_live_limit": "The budget's limit on automatic slots.",
    "automatic_starting": "Automatic slots that are starting.",
    "automatic_starting_limit": "The budget's limit on automatic slots that are starting.",
    "automatic_tokens": "Automatic starts that the rate allows now.",
    "owner_in_use": "Slots, by weight, of the owners with this name.",
    "owner_waiting": "Waiting requests of the owners with this name.",
    "item_in_use": "How often the owners with this name hold an item.",
    "memory_available_bytes": "What is available on the machine, or in the cgroup that leaves the least.",
    "memory_floor_bytes": "What no request may take of that.",
    "memory_promised_bytes": "What the slots of all pools are yet to take of it.",
    "memory_used_bytes": "What the slots of all pools that have a memory use.",
    "memory_free_bytes": "What a request could have.",
    "slot_memory_bytes": "The memory that a slot asked for.",
    "slot_memory_used_bytes": "What its processes use.",
    "slot_memory_peak_bytes": "The most that they were seen to use.",
}
_COUNTERS = {
    "refusals_total": "Requests that were refused.",
    "deferrals_total": "Requests that were deferred.",
    "waits_total": "Waits of a second or more that did not end in a refusal or a deferral.",
    "wait_seconds_total": "How long those waits took.",
}
# For each event of the log, its counter and the reasons that it can have.
_COUNTED = {
    "refused": ("refusals_total", ("host_cap", "pressure")),
    "deferred": ("deferrals_total", ("live_cap", "paused", "pressure", "deadline")),
    "waited": ("waits_total", ("host_cap", "live_cap", "starting", "rate", "paused", "pressure", "memory")),
}


def render(statuses: list[dict[str, Any]], totals: dict[str, list[dict[str, Any]]]) -> str:
    """`totals` are those of each pool's log."""
    series: dict[str, dict[str, float]] = {name: defaultdict(int) for name in _GAUGES | _COUNTERS}
    for name, labels, value in chain(*map(_samples, statuses), *starmap(_counts, totals.items())):
        series[name][labels] += value
    lines = []
    for name, meaning in (_GAUGES | _COUNTERS).items():
        kind = "counter" if name in _COUNTERS else "gauge"
        lines += [f"# HELP spawngate_{name} {meaning}", f"# TYPE spawngate_{name} {kind}"]
        lines += [f"spawngate_{name}{{{labels}}} {round(value, 3)}" for labels, value in series[name].items()]
    return "\n".join(lines) + "\n"


def _samples(status: dict[str, Any]) -> Iterator[tuple[str, str, float]]:
    owners, budget = status["owners"], status["budget"]
    slots = [slot for owner in owners for slot in owner["slots"]]
    waiters = [waiter for owner in owners for waiter in owner["waiters"]]
    of_pool = {
        **{name: status[name] for name in ("limit", "in_use", "waiting", "shared")},
        **{name: len(status[name]) for name in ("problems", "pauses")},
        "orphans": sum(slot["weight"] for slot in slots if slot["orphan"]),
        "oldest_slot_age_seconds": max((slot["age"] for slot in slots), default=0),
        "oldest_waiter_age_seconds": max((waiter["age"] for waiter in waiters), default=0),
        "automatic_live": budget["live_in_use"],
        "automatic_live_limit": budget["live"],
        "automatic_starting": budget["starting_in_use"],
        "automatic_starting_limit": budget["starting"],
        "automatic_tokens": budget["tokens"],
    }
    memory = status["memory"]
    if memory and concerns_memory(frozen("status", status)):
        of_pool |= {f"memory_{name}_bytes": memory[name] for name in ("available", "floor", "promised", "used", "free")}
    pool = f'pool="{status["pool"]}"'
    for name, value in of_pool.items():
        yield name, pool, value
    # By name and not by pid, or every job would leave a new series in the database.
    alike: Counter[str] = Counter()
    for owner in owners:
        labels = f'{pool},name="{_escaped(owner["name"])}"'
        yield "owner_in_use", labels, owner["in_use"]
        yield "owner_waiting", labels, owner["waiting"]
        for item in (item for slot in owner["slots"] for item in slot["items"]):
            yield "item_in_use", f'{labels},item="{_escaped(item)}"', 1
        for slot in (slot for slot in owner["slots"] if slot["memory"]):
            of_slot = f'{labels},label="{_escaped(slot["label"] or "")}"'
            alike[of_slot] += 1
            for name in ("memory", "memory_used", "memory_peak"):
                if slot[name] is not None:
                    yield f"slot_{name}_bytes", f'{of_slot},slot="{alike[of_slot]}"', slot[name]


def _counts(pool: str, totals: list[dict[str, Any]]) -> Iterator[tuple[str, str, float]]:
    """A series that is there from 0 shows its first rise."""
    zeros = [(event, reason, 0, 0) for event, (_, reasons) in _COUNTED.items() for reason in reasons if totals]
    for event, reason, count, waited_ms in chain(zeros, (total.values() for total in totals)):
        labels = f'pool="{pool}",reason="{_escaped(reason)}"'
        yield _COUNTED[event][0], labels, count
        if event == "waited":
            yield "wait_seconds_total", labels, waited_ms / 1000


def _escaped(text: str) -> str:
    """The format has an escape for a newline, but none for other control characters, which are spelled out."""
    lines = (printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in text.split("\n"))
    return "\\n".join(lines)
