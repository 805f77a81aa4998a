"""When the guard reads, and what that may cost the program."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from spawngate import Budget, _native
from support.waiting import eventually

AMPLE = Budget(rate=10_000, burst=1000)


def test_only_automatic_work_makes_a_gate_sample(machine, make_gate, verdict, caplog):
    (machine.root / "proc/meminfo").unlink()
    gate, unguarded = make_gate(pressure=...), make_gate()
    assert (verdict(gate, "interactive"), verdict(gate, "user-resume"), verdict(unguarded)) == ("go",) * 3
    assert (gate.status().pressure, caplog.messages) == ("unknown", [])
    assert verdict(gate) == "go"
    eventually(lambda: "the available memory is unknown" in caplog.text)


def test_a_gate_samples_without_psutil(make_peer):
    peer = make_peer(with_gate=False)
    peer.run("gate = Gate(mode='observe'); gate.acquire(intent='automation').release()")
    assert peer.run("gate.status().pressure != 'unknown', 'psutil' in sys.modules") == [True, False]


def test_the_process_table_agrees_with_psutil(sleepers):
    child = sleepers.start()
    table = dict(_native.read_sensors()[2])
    assert table[child.pid] == psutil.Process(child.pid).ppid() == os.getpid()


@pytest.mark.skipif(sys.platform == "darwin", reason="psutil takes all inactive pages there for available")
def test_the_memory_agrees_with_psutil():
    def agree():
        (available, total, _), theirs = _native.read_sensors(), psutil.virtual_memory()
        return total == theirs.total and abs(available - theirs.available) < total / 200

    # Other programs take and free memory between the two readings.
    eventually(agree)


def test_a_burst_of_requests_shares_its_samples(machine, make_gate, verdict):
    gate = make_gate(pressure=..., budget=AMPLE)
    assert verdict(gate) == "go"
    start, changes, last = time.monotonic(), 0, "go"
    for number in range(200):
        machine.memory(available=(0.1, 5)[number % 2])
        changes += last != (last := verdict(gate))
    # One reading for each second, and the breaker's.
    assert changes <= 2 * (1 + time.monotonic() - start)


def test_the_keeper_notices_pressure_without_a_request(machine, make_gate, verdict):
    gate = make_gate(pressure=...)
    gate._engine.core.sample_every(0.02)
    assert verdict(gate) == "go"
    machine.memory(available=0.1)
    eventually(lambda: gate.status().pressure == "critical")


def test_a_process_table_that_cannot_be_read_is_logged_once(machine, make_gate, verdict, caplog):
    (machine.root / "proc/7/stat").mkdir(parents=True)
    gate = make_gate(pressure=...)
    gate._engine.core.sample_every(0.02)
    assert verdict(gate) == "go"
    # Only a sample, which also walks the table, can show each of these.
    for available, level in [(0.1, "critical"), (5, "ok")] * 2:
        machine.memory(available)
        eventually(lambda level=level: gate.status().pressure == level)
    eventually(lambda: "cannot read the process table" in caplog.text)
    assert caplog.text.count("cannot read the process table") == 1
    assert verdict(gate) == "go"


def fail():
    raise RuntimeError("no sensor")


@pytest.mark.parametrize("bad", [fail, lambda: None, lambda: "CRITICAL", lambda: 3, lambda: ["critical"]])
def test_a_callable_that_fails_or_gives_no_level_is_unknown(make_gate, verdict, bad, caplog):
    answers = [bad]
    gate = make_gate(pressure=lambda: answers[-1](), budget=AMPLE)
    assert (verdict(gate), verdict(gate), gate.status().pressure) == ("go", "go", "unknown")
    assert caplog.text.count("its callable failed") == 1
    answers.append(lambda: "critical")
    assert verdict(gate) == "pressure"
    answers.append(bad)
    assert verdict(gate) == "go"
    assert caplog.text.count("its callable failed") == 2


def test_an_interrupt_in_a_callable_reaches_the_program(make_gate):
    def interrupted():
        raise KeyboardInterrupt

    gate = make_gate(pressure=interrupted)
    with pytest.raises(KeyboardInterrupt):
        gate.acquire(intent="automation")
    assert gate.status().in_use == 0


def test_a_callable_that_eases_wakes_a_waiter(make_gate):
    levels = ["critical"]
    with ThreadPoolExecutor() as threads, make_gate(pressure=lambda: levels[-1]) as gate:
        waiter = threads.submit(gate.acquire, restore=True, wait=True)
        eventually(lambda: gate.status().waiting)
        levels.append("elevated")
        waiter.result(10).release()
