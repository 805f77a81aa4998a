"""How soon a waiter or the ledger learns of a change."""

import time

import pytest
from spawngate import Gate
from support.processes import SLEEP
from support.waiting import eventually
from timing import microseconds, spawn, summary

WAIT = "with gate.acquire(wait=True): granted = time.monotonic()\ngranted"


@pytest.fixture
def gate(folder):
    with Gate(limit=1) as gate:
        yield gate


@pytest.fixture
def make_waiter(make_peer):
    def make_waiter():
        peer = make_peer()
        peer.run("gate = Gate(limit=1)")
        return peer

    return make_waiter


def queue_up(gate, waiter, code=WAIT):
    waiting = gate.status().waiting
    waiter.start(code)
    eventually(lambda: gate.status().waiting > waiting)
    time.sleep(0.003)


def report_delay(report, timer, case, delay, rounds):
    delays, yardstick = timer.against(lambda: delay() * 1e6, lambda: microseconds(spawn), rounds)
    median = summary(delays)["median"]
    figure = f"median {median / 1000:.2f} ms ({median / yardstick:.1f} spawns), worst {max(delays) / 1000:.1f} ms"
    report.add(case, figure, median, "µs")


@pytest.mark.headline
def test_a_release_reaches_another_process(gate, make_waiter, timer, report):
    waiter = make_waiter()

    def hand_over():
        with gate.acquire(wait=True):
            queue_up(gate, waiter)
            released = time.monotonic()
        return waiter.result() - released

    report_delay(report, timer, "a release reaches a waiter in another process", hand_over, 200)


def test_a_death_reaches_a_waiter(gate, make_waiter, timer, report):
    waiter = make_waiter()

    def kill():
        holder = make_waiter()
        holder.hold()
        queue_up(gate, waiter)
        killed = time.monotonic()
        holder.kill()
        return waiter.result() - killed

    report_delay(report, timer, "SIGKILL of the holder reaches a waiter", kill, 30)


# New children are polled, and the other build's turns would decide where in the period each one ends.
@pytest.mark.uninterrupted
@pytest.mark.parametrize("children", [1, 200])
def test_an_exit_frees_its_slot(folder, stack, timer, report, children):
    gate, running = stack.enter_context(Gate()), []
    [entry] = folder.glob("terminals/*.held")

    def end_the_newest():
        running.extend(stack.enter_context(gate.popen(SLEEP)) for _ in range(children - len(running)))
        child = running.pop()
        killed = time.monotonic()
        child.kill()
        while f'"pid":{child.pid},' in entry.read_text():
            time.sleep(0.0001)
        return time.monotonic() - killed

    try:
        report_delay(
            report, timer, f"an exit that nobody waits for frees its slot, {children} running", end_the_newest, 60
        )
    finally:
        for child in running:
            child.kill()
