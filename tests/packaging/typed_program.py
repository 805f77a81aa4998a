"""A user's program that touches every public name. It passes `mypy --strict` against the wheel, and runs."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import spawngate
from spawngate import (
    Budget,
    CapReached,
    Deferred,
    Gate,
    GateClosed,
    Intent,
    LedgerError,
    Refused,
    Status,
    UnderPressure,
)

NOTHING = [sys.executable, "-c", ""]


def explain(error: Refused | LedgerError | GateClosed) -> str:
    if isinstance(error, CapReached):
        return f"{error.message('fr')} {[holder.pid for holder in error.holders]}"
    if isinstance(error, Deferred | UnderPressure):
        return f"{error.code} {error.retry_after} {error.memory_needed} {error.memory_free}"
    return error.path if isinstance(error, LedgerError) else str(error)


def oldest(status: Status) -> float:
    return max(slot.age for owner in status.owners for slot in owner.slots)


def spawn(gate: Gate) -> int:
    with gate.acquire(intent=Intent.USER_RESUME, client=("tab", 1), timeout=5, weight=2, label="shell") as slot:
        slot.started()
        assert oldest(gate.status()) >= 0
    with gate.acquire(max_weight="cpus") as elastic:
        assert elastic.weight >= 1
    with gate.acquire(memory="auto", label="kind") as learned:
        assert (learned.memory_peak or 0) + len(",".join(learned.items)) == 0
    with gate.acquire(memory="1M"):
        memory = gate.status().memory
        assert memory is None or memory.promised > 0
    with gate.acquire(wait=True, defer=False) as tied:
        tied.tie(os.getpid(), warm_up=1.5)
        assert all(waiter.label or waiter.reason for owner in gate.status().owners for waiter in owner.waiters)
        tied.release()
    gate.run(NOTHING, input="", text=True, env={**os.environ}, cwd=Path(), timeout=30, gate_timeout=30, check=True)
    gate.adopt(os.getpid()).release()
    process, master = gate.spawn_pty(NOTHING)
    process.wait()
    os.close(master)
    return gate.popen(NOTHING, stdout=subprocess.DEVNULL).wait() + gate.run(NOTHING, wait=True).returncode


async def spawn_async(gate: Gate) -> int:
    async with gate.acquire_async(intent="automation") as slot:
        slot.started()
    awaited: spawngate.Slot = await asyncio.create_task(gate.acquire_async())
    awaited.release()
    return await (await gate.create_subprocess_exec(*NOTHING)).wait()


with Gate("typed", limit=4, budget=Budget(rate=2), mode="observe", order="turns", pressure=lambda: "ok") as gate:
    gate.pause()
    gate.resume()
    assert spawn(gate) == asyncio.run(spawn_async(gate)) == 0

with Gate.orca(Path("orca"), limit=1) as guest, guest.acquire():
    try:
        guest.acquire()
    except Refused as refusal:
        print(spawngate.__version__.split("."), explain(refusal))

if TYPE_CHECKING:
    # Mistakes are found: --strict fails on an ignore that silences nothing, as it would if a type were Any.
    Gate(mode="watch")  # type: ignore[arg-type]
    gate.popen(NOTHING, gate_timeuot=1)  # type: ignore[call-arg]
    gate.popen(NOTHING, capture_output=True)  # type: ignore[call-arg]
    gate.run(NOTHING, weight="2")  # type: ignore[arg-type]
    gate.spawn_pty(NOTHING, lable="shell")  # type: ignore[call-arg]
    asyncio.run(gate.spawn_pty_async(NOTHING, warmup=1))  # type: ignore[call-arg]
    asyncio.run(gate.create_subprocess_exec("true", std_out=None))  # type: ignore[call-arg]
    Gate.orca(limt=1)  # type: ignore[call-arg]
    Budget(live="8")  # type: ignore[arg-type]
    gate.acquire().started("pid")  # type: ignore[arg-type]
    gate.status().budget.token  # type: ignore[attr-defined]  # noqa: B018
