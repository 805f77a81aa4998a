from __future__ import annotations

import os
import sys

from . import _native, _status
from ._acquiring import Acquiring
from ._engine import Engine
from ._native import Budget, Slot, new_request
from ._spawning import Spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    import subprocess
    from collections.abc import Callable, Hashable, Iterable
    from types import EllipsisType
    from typing import Any, Literal

    from typing_extensions import Self, Unpack

    from ._keywords import AsyncOptions, GateOptions, PopenOptions, RunOptions
    from ._spawning import Command

    Path = str | os.PathLike[str]


class Gate:
    """A program's handle on a pool: one cap, and one budget for automatic work, shared by all of a user's gates.

        gate = Gate("chrome", limit=8)
        browser = gate.popen(["chrome", "--headless"])  # CapReached if 8 run, whoever started them

    It is safe to share among threads and event loops, and it works in a forked child, as a new owner.
    """

    def __init__(
        self,
        pool: str = "terminals",
        *,
        limit: int | Literal["cpus"] | None = None,
        items: Iterable[str | int] | None = None,
        budget: Budget = Budget(),  # noqa: B008
        mode: Literal["enforce", "observe"] = "enforce",
        order: Literal["oldest", "turns"] = "oldest",
        name: str | None = None,
        directory: Path | None = None,
        refresh: float = 60.0,
        stale_after: float | None = 300.0,
        on_ledger_error: Literal["local", "raise"] = "local",
        pressure: Callable[[], str] | EllipsisType | None = ...,
        state_dir: Path | None = None,
    ) -> None:
        self._open(
            pool,
            limit=limit,
            items=items,
            budget=budget,
            mode=mode,
            order=order,
            name=name,
            directory=directory,
            refresh=refresh,
            stale_after=stale_after,
            on_ledger_error=on_ledger_error,
            pressure=pressure,
            state_dir=state_dir,
        )

    @classmethod
    def orca(cls, directory: Path | None = None, **options: Unpack[GateOptions]) -> Self:
        """Joins the pool of Orca's terminal daemons. It takes the options of `Gate`."""
        if "orca" in options:
            raise TypeError("there is no option 'orca'")
        return cls._from_options("terminals", {**options, "directory": directory, "orca": True})

    @classmethod
    def _from_options(cls, pool: str, options: dict[str, Any]) -> Self:
        """Also for what only `orca` may set. Pickles name this method."""
        gate = cls.__new__(cls)
        gate._open(pool, **options)
        return gate

    def _open(self, pool: str, /, *, pressure: Any = ..., name: str | None = None, **options: Any) -> None:
        options["name"] = _program_name() if name is None else name
        settings = _native.Settings(pool, pressure=pressure, **options)
        settled = {"directory": settings.directory, "state_dir": settings.state_dir, "items": settings.items}
        self._options = {**options, **settled, "pressure": pressure}
        self._engine = Engine(pool, settings, pressure)

    def acquire(
        self,
        *,
        intent: str | None = None,
        restore: bool = False,
        client: Hashable = None,
        timeout: float | None = None,
        wait: bool | None = None,
        defer: bool = True,
        weight: int = 1,
        max_weight: int | Literal["cpus"] | None = None,
        memory: int | str | None = None,
        label: str | None = None,
    ) -> Slot:
        """Takes a slot, or raises `Refused`.

            with gate.acquire(timeout=30) as slot:
                slot.started(start_something().pid)

        At a full cap it is refused at once, unless `timeout` or `wait=True` queues it. Automatic work (by `intent`
        or `restore`) may also wait for the budget, for 12 s by default. If it queues, `defer=False` keeps its place
        through a pause and critical pressure.

        With `max_weight` the slot is as heavy as is free, from `weight` up to that, and `slot.weight` tells. With
        `memory="700M"`, the peak that its processes are expected to reach, it also needs that much to be free, after
        what the slots of all pools are yet to take. `memory="auto"` learns that size from earlier slots with the
        same `label`. If the gate has `items`, `slot.items` tells which are this slot's.
        """
        engine = self._engine
        return engine.acquire(
            new_request(
                engine.core, intent, restore, client, timeout, wait, defer, weight, max_weight, memory, label, False
            )
        )

    def acquire_async(
        self,
        *,
        intent: str | None = None,
        restore: bool = False,
        client: Hashable = None,
        timeout: float | None = None,
        wait: bool | None = None,
        defer: bool = True,
        weight: int = 1,
        max_weight: int | Literal["cpus"] | None = None,
        memory: int | str | None = None,
        label: str | None = None,
    ) -> Acquiring:
        """`acquire` for asyncio, trio and anyio: await it, or enter it with `async with`. Cancelling holds nothing."""
        engine = self._engine
        request = new_request(
            engine.core, intent, restore, client, timeout, wait, defer, weight, max_weight, memory, label, False
        )
        return Acquiring(engine.acquire_async(request))

    def popen(self, args: Command, **options: Unpack[PopenOptions]) -> subprocess.Popen[Any]:
        """`subprocess.Popen` under a slot that lasts as long as the process.

        It takes the arguments of `acquire`, whose timeout is called `gate_timeout` here. `follow_group=True` keeps
        the slot for the child's whole process group, and `warm_up` keeps it starting for that many seconds.
        `item_env="NAME"` puts the slot's items in that variable of the child, joined by commas.
        """
        return Spawn(self._engine, False, **options).popen(args)

    def run(self, args: Command, **options: Unpack[RunOptions]) -> subprocess.CompletedProcess[Any]:
        """`subprocess.run` under a slot. It takes the extra arguments of `popen`."""
        return Spawn(self._engine, True, **options).run(args)

    async def create_subprocess_exec(
        self, program: Any, *args: Any, **options: Unpack[AsyncOptions]
    ) -> asyncio.subprocess.Process:
        """`asyncio.create_subprocess_exec` under a slot. It takes the extra arguments of `popen`."""
        return await Spawn(self._engine, False, **options).create_subprocess_exec(program, *args)

    def spawn_pty(self, args: Command, **options: Unpack[PopenOptions]) -> tuple[subprocess.Popen[Any], int]:
        """`popen` on a new controlling terminal. Returns the process and the master descriptor, yours to close."""
        return Spawn(self._engine, False, **options).pty(args)

    async def spawn_pty_async(
        self, args: Command, **options: Unpack[AsyncOptions]
    ) -> tuple[asyncio.subprocess.Process, int]:
        """`spawn_pty` for asyncio. Other tasks run while it waits for its turn, and the process is asyncio's."""
        return await Spawn(self._engine, False, **options).pty_async(args)

    def adopt(self, pid: int) -> Slot:
        """Counts a process that already runs, even over the cap, and only once if it is counted already."""
        return self._engine.core.adopt(pid)

    def status(self) -> _status.Status:
        """Who holds what in the pool now, who waits, and what is wrong."""
        status: _status.Status = _status.frozen("status", self._engine.core.status())
        return status

    def pause(self) -> None:
        """Defers this gate's automatic work until `resume`, across restarts if it has a `state_dir`."""
        self._engine.core.pause("the program called pause()")

    def resume(self) -> None:
        """Lifts this gate's own pause, whatever caused it, and resets its breaker. A pause of the whole pool stays."""
        self._engine.core.resume()

    def close(self) -> None:
        """Frees the slots that are tied to no process. Waiters and later calls get `GateClosed`."""
        self._engine.core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_options, (self._engine.pool, self._options)

    def __repr__(self) -> str:
        core = self._engine.core
        return f"<Gate {self._engine.pool!r}, {'closed' if core.closed else f'limit {core.limit}'}>"


def _program_name() -> str:
    module = getattr(sys.modules.get("__main__"), "__spec__", None)
    script = sys.argv[0] if sys.argv and sys.argv[0] not in ("", "-", "-c") else sys.executable
    name: str = module.name.removesuffix(".__main__") if module else os.path.basename(script or "python")
    return name[: _native.MAX_TEXT]
