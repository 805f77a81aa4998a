"""What the gate adds to a real spawn, beside 8 other owners that each hold a slot."""

import asyncio
import os
import statistics
import subprocess
import sys
import time

import psutil
import pytest
import small_daemon
from spawngate import Gate
from timing import ON_BOTH, microseconds, spawn, time_of

TRUE = ["/bin/true"]


@pytest.fixture
def crowd(others):
    return others()


@pytest.fixture
def gate(crowd, stack):
    return stack.enter_context(Gate())


@pytest.fixture
def loop(stack):
    loop = asyncio.new_event_loop()
    stack.callback(loop.close)
    return loop


@pytest.fixture(params=["pytest's process", "a 1 GiB heap"])
def heap(request):
    ballast = b"x" * 2**30 if "GiB" in request.param else b""
    yield request.param
    del ballast


def in_runs(act, length=10):
    """The mean of a run of calls, so that work which one of them puts off is paid for by the next."""
    return lambda: microseconds(lambda: [act() for _ in range(length)]) / length


@ON_BOTH
@pytest.mark.headline
@pytest.mark.parametrize("helper", ["popen", "run", "create_subprocess_exec"])
def test_helpers(gate, loop, timer, report, folder, helper):
    async def start_and_wait(module):
        await (await module.create_subprocess_exec(*TRUE)).wait()

    gated, plain = {
        "popen": (lambda: gate.popen(TRUE).wait(), spawn),
        "run": (lambda: gate.run(TRUE), lambda: subprocess.run(TRUE)),
        "create_subprocess_exec": [
            lambda module=module: loop.run_until_complete(start_and_wait(module)) for module in (gate, asyncio)
        ],
    }[helper]
    report.add_ratio(f"gate.{helper}", "the plain call", folder, *timer.against(in_runs(gated), in_runs(plain), 120))


@ON_BOTH
def test_helper_on_one_core(gate, stack, timer, report, folder):
    """With no core to spare, nothing that a gate does after the fork overlaps with the child's start."""
    stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
    os.sched_setaffinity(0, [min(cores)])
    times = timer.against(in_runs(lambda: gate.popen(TRUE).wait()), in_runs(spawn), 120)
    report.add_ratio("gate.popen on one core", "the plain call", folder, *times)


@ON_BOTH
@pytest.mark.parametrize(
    "when", [pytest.param("between spawns", marks=pytest.mark.headline), "five in a row", "after all 8 have changed"]
)
def test_acquire(crowd, make, floor_library, timer, report, folder, when):
    ours, floor = make(), make("Floor", library=floor_library)
    count, changes = 5 if when == "five in a row" else 1, "changed" in when

    def admissions(acquire, release):
        if changes:
            crowd.run("for owner in owners: owner.release(owner.acquire())")
        spawn()
        tokens = []
        took = microseconds(lambda: tokens.extend(acquire() for _ in range(count)))
        spawn()
        for token in tokens:
            release(token)
        return took / count

    times = timer.against(
        lambda: admissions(ours.acquire, ours.release),
        lambda: admissions(floor.acquire_and_read if changes else floor.acquire, floor.release),
        600,
    )
    report.add_ratio(f"acquire, {when}", "the bare system calls", folder, *times)


async def start_async(gate):
    """How long the start took, and the longest that the loop stood still meanwhile."""
    start = time.perf_counter()
    starting, turns = asyncio.ensure_future(gate.spawn_pty_async(["/bin/cat"])), []
    loop, select = asyncio.get_running_loop(), None

    # A ticking task would take a core from the child, so the loop's own turns are timed, less their waits.
    def timed_select(timeout):
        turns.append(time.perf_counter() - turns.pop())
        ready = select(timeout)
        turns.append(time.perf_counter())
        return ready

    turns.append(start)
    select, loop._selector.select = loop._selector.select, timed_select
    process, master = await starting
    took = time.perf_counter() - start
    del loop._selector.select
    process.kill()
    await process.wait()
    os.close(master)
    return took * 1e6, max(turns[:-1]) * 1e6


@ON_BOTH
def test_terminals(gate, loop, heap, timer, report, folder):
    def start_all():
        return small_daemon.start_with(gate), *loop.run_until_complete(start_async(gate))

    times, theirs = timer.against(start_all, small_daemon.start_with_ptyprocess, 40 if "GiB" in heap else 200)
    report.add_size(heap, psutil.Process())
    for column, case in enumerate(("spawn_pty", "spawn_pty_async", "the loop's longest stall")):
        report.add_ratio(f"{case}, {heap}", "ptyprocess", folder, [row[column] for row in times], theirs)


@ON_BOTH
def test_terminals_of_a_small_process(crowd, stack, timer, report, folder):
    def start(way):
        command, pipes = (
            [sys.executable, small_daemon.__file__, way],
            {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
        )
        return stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes))

    def run_in(daemon):
        daemon.stdin.write(b"\n")
        return float(daemon.stdout.readline())

    ours, theirs = start("spawn_pty"), start("ptyprocess")
    times = timer.against(lambda: run_in(ours), lambda: run_in(theirs), 80)
    report.add_ratio("spawn_pty, a small process", "ptyprocess", folder, *times)
    report.add_size("a small process", psutil.Process(theirs.pid))


@pytest.mark.uninterrupted
def test_two_hundred_children(crowd, make_peer, timer, report):
    daemon = make_peer()
    daemon.run("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        gate = Gate()
        children = [gate.popen(SLEEP) for _ in range(200)]
        switches = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    """)
    try:
        count = timer.once(lambda: daemon.run("time.sleep(2); then = switches(); time.sleep(10); switches() - then"))
    finally:
        daemon.run("for child in children: child.kill()")
    rate = (count - 1) / 10
    report.add("a gate with 200 children, nothing changes", f"{rate:.1f} wake-ups a second", rate, "a second")


@pytest.mark.headline
def test_import(folder, timer, report):
    times, bare = timer.against(*(time_of(sys.executable, "-c", code) for code in ("import spawngate", "pass")), 24)
    added = (statistics.median(times) - bare) / 1000
    figure = f"{added:.1f} ms more than a bare interpreter's {bare / 1000:.1f} ms"
    report.add("`import spawngate`", figure, added, "ms added")
