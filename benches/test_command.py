"""`spawngate run` beside the commands that people wrap programs in."""

import statistics
import subprocess
import time

import psutil
import pytest
from spawngate import Gate
from support.waiting import eventually
from timing import SPAWNGATE, time_of

TOOLS = ["spawngate", "flock", "sem", "task-spooler"]


@pytest.fixture
def wrappers(folder, monkeypatch, stack, request):
    """For each tool, what to put before a program so that it waits for the one slot."""
    for name, value in (("PARALLEL_HOME", folder), ("TS_SOCKET", folder / "socket"), ("TMPDIR", folder)):
        monkeypatch.setenv(name, str(value))
    if request.node.callspec.params.get("tool") == "task-spooler":
        stack.callback(subprocess.run, ["tsp", "-K"], check=True)
    return {
        "spawngate": [SPAWNGATE, "run", "--limit", "1", "--"],
        "flock": ["flock", str(folder / "lock")],
        "sem": ["sem", "--will-cite", "--id", folder.name, "--fg", "--quote"],
        "task-spooler": ["tsp", "-f", "-n"],
    }


@pytest.mark.parametrize(
    ("tool", "owners", "folder"),
    [
        pytest.param("spawngate", 8, "disk", marks=pytest.mark.headline),
        ("spawngate", 8, "tmpfs"),
        *((tool, 0, "disk") for tool in ("spawngate", "sem", "task-spooler")),
    ],
    indirect=["folder"],
)
def test_start(wrappers, folder, stack, timer, report, monkeypatch, tool, owners):
    # As for a user, who pays for the look-up of the home folder. Nothing waits, so nothing is written there.
    monkeypatch.delenv("SPAWNGATE_SAVED_DIR")
    for _ in range(owners):
        stack.enter_context(stack.enter_context(Gate("jobs")).acquire())
    command = [SPAWNGATE, "run", "--"] if tool == "spawngate" else wrappers[tool]
    rounds = 30 if tool == "sem" else 600
    times, flock = timer.against(time_of(*command, "true"), time_of(*wrappers["flock"], "true"), rounds)
    took = statistics.median(times)
    case = f"`true` under {tool}{f', beside {owners} owners' if owners else ''}, {report.place(folder)}"
    report.add(
        case, f"{took / 1000:.1f} ms, {took / flock:.2f} times flock's {flock / 1000:.1f}", took / flock, "times"
    )


@pytest.mark.uninterrupted
@pytest.mark.parametrize("waiting", [1, 16])
@pytest.mark.parametrize("tool", TOOLS)
def test_memory_while_waiting(folder, wrappers, stack, timer, report, tool, waiting):
    def start(*program):
        return stack.enter_context(subprocess.Popen([*wrappers[tool], *program], stdin=subprocess.DEVNULL))

    def measure():
        waiters = [psutil.Process(start("true").pid) for _ in range(waiting)]
        # Until each has gone round its loop of waiting a few times.
        time.sleep(4)
        return [member.memory_full_info() for it in waiters for member in (it, *it.children(recursive=True))]

    # A file, since sem keeps a program's output until its end.
    held = folder / "held"
    try:
        start("sh", "-c", 'touch "$0"; while test -e "$0"; do sleep 0.1; done', held)
        eventually(held.exists)
        used = timer.once(measure)
    finally:
        held.unlink(missing_ok=True)
    each = sum(it.pss for it in used) / waiting / 2**20
    report.add(f"a command that waits under {tool}, 1 of {waiting}", f"{each:.2f} MiB", each, "MiB")
