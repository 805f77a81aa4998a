"""A gate for each request is costly, so the program is told the cure, and the cure works."""

import subprocess
import sys
import textwrap

import psutil
import pytest
from faults.test_shortages import set_limit

from .observing import expect

CURE = "share one Gate"
RECORDING = "import warnings; shown = warnings.catch_warnings(record=True).__enter__(); warnings.simplefilter('always')"
# A warning comes once for a process, so each test has a process of its own.
TOLD = "[(warning.category.__name__, str(warning.message)) for warning in shown], warned"

pytestmark = pytest.mark.unix


def test_the_sixty_fifth_open_gate_on_a_pool_brings_one_warning(make_daemon):
    daemon = make_daemon(with_gate=False, before=f"{set_limit('RLIMIT_NOFILE', 1024)}; {RECORDING}")
    daemon.run("""
        for _ in range(40):
            join().close()
            join()
        gates = [Gate("other", pressure=None) for _ in range(10)] + [join() for _ in range(64)]
    """)
    assert daemon.run(TOLD) == [[], []]
    for more in (1, 10):
        shown, logged = daemon.run(f"gates += [join() for _ in range({more})]; {TOLD}")
        assert [(category, CURE in text) for category, text in shown] == [("RuntimeWarning", True)]
        assert [CURE in text for text in logged] == [True]


def test_that_warning_is_never_raised(make_daemon):
    daemon = make_daemon(with_gate=False, before=set_limit("RLIMIT_NOFILE", 1024))
    free, logged = daemon.run("""
        import warnings
        warnings.simplefilter("error")
        *others, gate = [join() for _ in range(65)]
        free(), warned
    """)
    assert (free, [CURE in text for text in logged]) == (4, [True])


@pytest.mark.parametrize("is_open", [False, True], ids=["joining", "in use"])
def test_a_gate_that_runs_out_of_descriptors_names_the_cure(make_daemon, is_open):
    daemon = make_daemon(with_gate=is_open)
    daemon.run(set_limit("RLIMIT_NOFILE", 3))
    daemon.run("free()" if is_open else "gate = join()")
    assert [CURE in text for text in daemon.run("warned")] == [True]


def test_seven_hundred_gates_are_never_over_the_cap_in_silence():
    program = """
        import os, resource
        from spawngate import CapReached, Gate
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        gates, slots = [], []
        for _ in range(700):
            gates.append(Gate(limit=4, pressure=None))
            try:
                slots.append(gates[-1].acquire())
            except CapReached:
                pass
        print(len(slots), flush=True)
        os._exit(0)
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert CURE in ended.stderr, f"{ended.stdout.strip()} held at a cap of 4, and not a word"


CROWDS = {
    "threads": """
        def job():
            with gate.acquire(wait=True):
                enter()
                time.sleep(0.001)
                inside.pop()
        jobs = [threading.Thread(target=job) for _ in range(400)]
        for thread in jobs:
            thread.start()
        for thread in jobs:
            thread.join()
    """,
    "asyncio": """
        async def job():
            async with gate.acquire_async(wait=True):
                enter()
                await asyncio.sleep(0.001)
                inside.pop()
        async def main():
            await asyncio.gather(*(job() for _ in range(400)))
        asyncio.run(main())
    """,
}


def assert_serves_a_crowd(gate, peer, crowd):
    """Both have a cap of 4. The crowd is code that makes 400 requests."""
    peer.run("inside, peaks = [], []; enter = lambda: (inside.append(1), peaks.append(len(inside)))")
    process = psutil.Process(peer.pid)
    before = process.num_fds()
    with gate.acquire(weight=4):
        peer.start(crowd)
        expect(lambda: gate.status().waiting == 400, "they do not all wait")
        # Among them are those of the keeper, and of an event loop.
        assert process.num_fds() - before <= 16
    expect(lambda: not gate.status().waiting, "they were not all woken")
    peer.result()
    peak, served = peer.run("max(peaks), len(peaks)")
    assert peak <= 4
    assert (served, gate.status().in_use) == (400, 0)


@pytest.mark.parametrize("crowd", CROWDS.values(), ids=CROWDS)
def test_four_hundred_requests_on_one_gate_need_few_descriptors(make_gate, make_peer, crowd):
    peer = make_peer(limit=4)
    peer.run("import asyncio, threading")
    assert_serves_a_crowd(make_gate(limit=4), peer, crowd)
