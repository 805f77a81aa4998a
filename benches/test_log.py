"""What the log costs a caller that is refused, and an operator who reads it.

`make bench-compare K=refusal` sets the first against a release that had no log.
"""

import itertools
import json
import statistics
import subprocess
import time

import pytest
from spawngate import CapReached, Gate, Slot
from timing import SPAWNGATE, microseconds, spawn

# The pause before each, and its label. After a second's pause, each is a write of its own.
WAYS = {
    "in a storm": (0, lambda _: "job"),
    "in a storm of labels": (0, lambda number: f"job {number}"),
    "20 a second": (0.05, lambda _: "job"),
    "alone": (1, lambda _: "job"),
}


@pytest.mark.parametrize("way", WAYS)
def test_refusal(others, folder, stack, timer, report, way):
    others(cap=8)
    gate, (pause, label), numbers = stack.enter_context(Gate(limit=8)), WAYS[way], itertools.count()

    def refusal(label):
        try:
            gate.acquire(label=label)
        except CapReached:
            return
        raise AssertionError("the pool is not full")

    def case():
        time.sleep(pause) if pause else None
        labels = [label(next(numbers)) for _ in range(1 if pause else 500)]
        return microseconds(lambda: [refusal(it) for it in labels]) / len(labels)

    case()
    times, _ = timer.against(case, lambda: microseconds(spawn), 100 if pause == 1 else 600)
    took = statistics.median(times)
    report.add(f"A refusal beside 8 owners, {way}", f"{took:.0f} µs", took, "µs")


@pytest.mark.skipif(not hasattr(Slot, "tie"), reason="this release has no log")
@pytest.mark.parametrize("form", ["text", "json"])
def test_reading_a_full_log(folder, timer, report, form):
    """All of it is from the last hour, so all of it is shown."""
    with Gate("bench", limit=1) as holder, holder.acquire():
        for number in itertools.count():
            with Gate("bench", limit=1, name=f"daemon {number}") as gate:
                for label in range(32):
                    with pytest.raises(CapReached):
                        gate.acquire(label=f"session {label}")
            size = sum(path.stat().st_size for path in folder.glob("saved/logs/*/bench/*"))
            if size > 1.2 * 2**20:
                break
    command = [SPAWNGATE, "log", "--since", "1h", *["--json"] * (form == "json")]
    lines = subprocess.check_output(command).splitlines()
    assert form == "text" or json.loads(lines[-1])["name"] == f"daemon {number}"

    def time_of(*command):
        return lambda: microseconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))

    times, version = timer.against(time_of(*command), time_of(SPAWNGATE, "--version"), 20)
    took = statistics.median(times)
    figure = f"{took / 1e6:.2f} s for {len(lines):,} lines, {took / version:.1f} times `--version`"
    report.add(f"`log --since 1h` on a full log, as {form}", figure, took / version, "times")
