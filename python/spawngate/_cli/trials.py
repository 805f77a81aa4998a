"""The promises that the self-test tries. Each says what it saw, or raises `Failed`."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable

import psutil

from .. import CapReached, Gate, UnderPressure
from .rig import IDLE, Failed, NotHere, Rig, await_, require

_MIB = 2**20
_RACERS, _RACE_CAP, _RACE_SECONDS = 6, 2, 2
# The witness uses no ledger: a holder makes one of as many folders as the cap. One that finds all taken is over it.
_RACER = f"""
print("ready"); input()
grants = refusals = over = 0
deadline = time.monotonic() + {_RACE_SECONDS}
while time.monotonic() < deadline or not grants + refusals:
    try:
        with gate.acquire():
            grants += 1
            for seat in [str(number) for number in range({_RACE_CAP})] * 50:
                try:
                    os.mkdir(seat)
                except (FileExistsError, PermissionError):
                    continue
                time.sleep(0.01 if grants % 8 == 1 else 0)
                os.rmdir(seat)
                break
            else:
                over += 1
    except spawngate.CapReached:
        refusals += 1
print(grants, refusals, over)
"""
_WAKE_UPS = 7
# A waiter that nothing wakes looks every half second.
_WOKEN_WITHIN_SECONDS = 0.2
_GROWER = """
grow = "import sys; heap = b'x' * (48 << 20); print('ready', flush=True); sys.stdin.read()"
gate.popen([sys.executable, "-S", "-c", grow], memory="96M").wait()
"""


def race(rig: Rig) -> str:
    racers = [rig.daemon(_RACE_CAP, _RACER) for _ in range(_RACERS)]
    for racer in racers:
        racer.hear()
    for racer in racers:
        racer.tell()
    grants, refusals, over = map(sum, zip(*(map(int, racer.hear().split()) for racer in racers), strict=True))
    seen = f"{_RACERS} processes at a cap of {_RACE_CAP}: {grants} grants, {refusals} refusals, {over} over the cap"
    require(grants and refusals and not over, seen)
    return seen


def kill(rig: Rig) -> str:
    gate, holder = rig.gate(1), rig.daemon(1, "slot = gate.acquire(); print(os.getpid()); input()")
    pid = int(holder.hear())
    require(_is_full(gate), "another process's slot was not counted")
    _kill(pid)
    require(not _is_full(gate), "a killed holder's slot was still counted")
    return "a killed holder's slot is free at once"


def orphan(rig: Rig) -> str:
    code = f"child = gate.popen({IDLE!r}, stdout=-1); child.stdout.readline(); print(os.getpid()); time.sleep(60)"
    gate, daemon = rig.gate(1), rig.daemon(1, code)
    _kill(int(daemon.hear()))
    require(_is_full(gate), "a child was not counted once its daemon was killed")
    daemon.finish()
    await_(lambda: not _is_full(gate), "an orphan was still counted after its end")
    return "a child counts after its daemon is killed, until it ends"


def wake_up(rig: Rig) -> str:
    gate, delays = rig.gate(1), []
    waiter = rig.daemon(1, "while input() == '': gate.acquire(wait=True).release(); print('served')")
    for _ in range(_WAKE_UPS):
        with gate.acquire():
            waiter.tell()
            await_(lambda: gate.status().waiting, "a waiter was not seen")
            time.sleep(0.05)
            released = time.perf_counter()
        waiter.hear()
        delays.append(time.perf_counter() - released)
    delay = statistics.median(delays)
    seen = f"a release reaches a waiter in another process in {delay * 1000:.1f} ms"
    require(delay < _WOKEN_WITHIN_SECONDS, seen)
    return seen


def command(rig: Rig) -> str:
    gate, queued = rig.gate(1), []
    with gate.acquire():
        for _ in range(4):
            queued.append(rig.run(1, IDLE))
            await_(lambda: gate.status().waiting == len(queued), "a command did not queue")
    for process in queued:
        process.hear()
        require(gate.status().in_use == 1, "a command's program was not counted once")
        require(process.finish() == 0, "a command failed")
    await_(lambda: len(os.listdir(gate.status().directory)) <= 3, "a command's helper left its files")
    return f"{len(queued)} of `spawngate run` queue, run in order, and leave nothing"


def terminal(rig: Rig) -> str:
    if sys.platform == "win32":
        raise NotHere("Windows has no ptys")
    gate = rig.gate(1)
    process, master = gate.spawn_pty(["sh", "-c", "echo ready >/dev/tty; exec cat"])
    rig.enter_context(process)
    rig.callback(process.kill)
    with open(master, "rb", buffering=0) as screen:
        require(screen.readline() == b"ready\r\n", "the program has no controlling terminal")
        require(_is_full(gate), "a terminal was not counted")
    process.wait()
    require(not _is_full(gate), "a terminal was still counted after its end")
    return "a program on a pty is counted, and ends when it is hung up"


def memory(rig: Rig) -> str:
    gate, total = rig.gate(4), psutil.virtual_memory().total
    room = gate.status().memory
    if room is None:
        raise Failed("the machine's memory cannot be read")
    seen = f"{room.available // _MIB} of {room.total // _MIB} MiB available"
    is_right = room.total <= total if room.cgroup else abs(room.total - total) < total / 20
    require(is_right and 0 < room.available <= room.total, f"{seen}, where psutil finds {total // _MIB} MiB in all")
    if room.free < 256 * _MIB:
        raise NotHere(f"{seen}, which leaves no room to try a job")
    rig.daemon(4, _GROWER).hear()

    def uses() -> list[int]:
        return [slot.memory_used or 0 for owner in gate.status().owners for slot in owner.slots if slot.pid]

    await_(uses, "a job was not tied to its slot")
    seen += f"; a job of 48 MiB and its interpreter use {uses()[0] // _MIB}"
    require(48 * _MIB <= uses()[0] < 160 * _MIB, seen)
    try:
        gate.acquire(memory=room.total - room.floor).release()
    except (UnderPressure, ValueError):
        return seen
    raise Failed(f"{seen}, yet a request for all the memory went")


def _is_full(gate: Gate) -> bool:
    try:
        gate.acquire().release()
    except CapReached:
        return True
    return False


def _kill(pid: int) -> None:
    """By the pid that it tells: in a virtual environment on Windows, the process that we start is only a launcher."""
    process = psutil.Process(pid)
    process.kill()
    process.wait()


TRIALS: dict[str, Callable[[Rig], str]] = {
    "race": race,
    "kill": kill,
    "orphan": orphan,
    "wake-up": wake_up,
    "command": command,
    "terminal": terminal,
    "memory": memory,
}
