"""What spawngate adds to a spawn, to an import and to a command."""

import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from spawngate import Gate
from timing import microseconds

pytestmark = pytest.mark.headline


def time_of(*command):
    return lambda: microseconds(lambda: subprocess.run(command, check=True))


@pytest.mark.parametrize("folder", ["disk", "tmpfs"], indirect=True, ids=str)
def test_run(folder, stack, timer, report, request):
    gate, *others = (stack.enter_context(Gate()) for _ in range(9))
    for other in others:
        stack.enter_context(other.acquire())
    times, plain = timer.against(lambda: microseconds(lambda: gate.run(["/bin/true"])), time_of("/bin/true"), 2000)
    case = f"`gate.run` against `subprocess.run`, 8 owners, {request.node.callspec.id}"
    ratio = statistics.median(times) / plain
    report.add(case, f"{ratio:.2f} times", ratio, "times")


@pytest.mark.parametrize(
    ("case", "command"),
    [
        ("import spawngate", [sys.executable, "-c", "import spawngate"]),
        ("spawngate run -- true", [Path(sys.executable).with_name("spawngate"), "run", "--", "true"]),
    ],
)
def test_start(folder, timer, report, case, command):
    times, bare = timer.against(time_of(*command), time_of(sys.executable, "-c", "pass"), 60)
    added = (statistics.median(times) - bare) / 1000
    report.add(f"`{case}`", f"{added:.1f} ms more than a bare interpreter's {bare / 1000:.1f} ms", added, "ms added")
