"""What spawngate adds to a spawn and to an import."""

import statistics
import sys

import pytest
from spawngate import Gate
from timing import microseconds, time_of

pytestmark = pytest.mark.headline


@pytest.mark.parametrize("folder", ["disk", "tmpfs"], indirect=True, ids=str)
def test_run(folder, stack, timer, report, request):
    gate, *others = (stack.enter_context(Gate()) for _ in range(9))
    for other in others:
        stack.enter_context(other.acquire())
    times, plain = timer.against(lambda: microseconds(lambda: gate.run(["/bin/true"])), time_of("/bin/true"), 2000)
    case = f"`gate.run` against `subprocess.run`, 8 owners, {request.node.callspec.id}"
    ratio = statistics.median(times) / plain
    report.add(case, f"{ratio:.2f} times", ratio, "times")


def test_import(folder, timer, report):
    times, bare = timer.against(*(time_of(sys.executable, "-c", code) for code in ("import spawngate", "pass")), 60)
    added = (statistics.median(times) - bare) / 1000
    figure = f"{added:.1f} ms more than a bare interpreter's {bare / 1000:.1f} ms"
    report.add("`import spawngate`", figure, added, "ms added")
