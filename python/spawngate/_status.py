"""What `Gate.status()` returns. Ages are in seconds, and memory in bytes."""

from __future__ import annotations

from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal, NoReturn

    Charge = Literal["interactive", "user", "automatic"]
    OwnerState = Literal["running", "stopped", "stale", "gone"]
    Pressure = Literal["ok", "elevated", "critical", "unknown"]
    # To a type checker a SimpleNamespace has every attribute, misspelled ones too.
    Base = object
else:
    Base = SimpleNamespace


class Record(Base):
    """Frozen. Not a dataclass, whose import costs more than all of this package's."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen")


class Holder(Record):
    """One of a pool's largest owners, as a refusal names it."""

    name: str
    pid: int
    foreign: bool
    state: OwnerState
    in_use: int
    oldest_age: float | None


class SlotStatus(Record):
    label: str | None
    weight: int
    borrowed: int
    items: tuple[str, ...]
    charge: Charge
    starting: bool
    pid: int | None
    orphan: bool
    age: float
    memory: int | None
    memory_used: int | None
    memory_peak: int | None


class WaiterStatus(Record):
    weight: int
    charge: Charge
    age: float
    memory: int | None
    sizing: Literal["declared", "learned", "new"]
    label: str | None
    reason: str


class OwnerStatus(Record):
    name: str
    pid: int
    cwd: str | None
    foreign: bool
    state: OwnerState
    in_use: int
    waiting: int
    limit: int | None
    mode: Literal["enforce", "observe"] | None
    slots: tuple[SlotStatus, ...]
    waiters: tuple[WaiterStatus, ...]


class BudgetStatus(Record):
    live: int
    starting: int
    rate: float
    burst: int
    live_in_use: int
    starting_in_use: int
    tokens: float


class PauseStatus(Record):
    reason: str
    age: float
    name: str | None
    pid: int | None


class MemoryStatus(Record):
    """The machine or the cgroup that leaves the least, over all pools."""

    cgroup: bool
    total: int
    available: int
    floor: int
    promised: int
    used: int
    free: int


class Setbacks(Record):
    waited: int
    deferred: Mapping[str, int]
    refused: int


class Counters(Setbacks):
    granted: int
    observed: Setbacks


class Status(Record):
    """A pool at one instant, as one gate sees it."""

    pool: str
    directory: str
    limit: int
    in_use: int
    waiting: int
    shared: bool
    problems: tuple[str, ...]
    owners: tuple[OwnerStatus, ...]
    budget: BudgetStatus
    pauses: tuple[PauseStatus, ...]
    memory: MemoryStatus | None
    paused: bool
    pressure: Pressure
    counters: Counters


_RECORDS: dict[str, type[Record]] = {
    "status": Status,
    "owners": OwnerStatus,
    "slots": SlotStatus,
    "waiters": WaiterStatus,
    "budget": BudgetStatus,
    "pauses": PauseStatus,
    "memory": MemoryStatus,
    "counters": Counters,
    "observed": Setbacks,
    "holders": Holder,
}


def frozen(field: str, value: Any) -> Any:
    """What the core gave for `field`, as records and tuples."""
    if isinstance(value, list):
        return tuple(frozen(field, item) for item in value)
    if field in _RECORDS and isinstance(value, dict):
        return _RECORDS[field](**{name: frozen(name, inner) for name, inner in value.items()})
    return value
