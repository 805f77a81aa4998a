"""Nested requests that no order could serve. One is refused, and the rest go on."""

import re
import shlex
import sys
import time

import pytest
from support.waiting import eventually

from .namespaces import SANDBOX, needs_namespaces
from .test_run_memory import memory
from .test_run_nesting import ON_CUE, RUN, cue, detached, together
from .tools import NOTHING, PYTHON, logged, pools, spawngate

# A deadlock is refused within this many seconds.
REFUSED_WITHIN = 5


def only(pool):
    return ["--pool", pool, "--limit=1"]


def outcomes(jobs):
    said = [job.communicate()[1] for job in jobs]
    return sorted(job.returncode for job in jobs), "".join(said)


@pytest.mark.parametrize("ring", ["ab", "abc"])
def test_pools_that_are_nested_in_a_circle(start, ring):
    pairs = zip(ring, ring[1:] + ring[0], strict=True)
    codes, said = outcomes(together(start, *[(only(outer), [*RUN, *only(inner), *NOTHING]) for outer, inner in pairs]))
    assert codes == [0] * (len(ring) - 1) + [75]
    [line] = said.splitlines()
    assert line.startswith("spawngate: deadlock: ")
    assert sorted(re.findall(r"waits for a slot of (\w)", line)) == list(ring)
    assert [event["reason"] for pool in ring for event in logged(pool) if event["event"] == "refused"] == ["deadlock"]


def test_the_youngest_is_the_one_that_is_refused(start):
    jobs = [start("run", *only(outer), *ON_CUE, *RUN, *only(inner), *NOTHING) for outer, inner in ("ab", "ba")]
    for job in jobs:
        job.stdout.readline()
    cue(jobs[0])
    eventually(lambda: pools("b")[0]["waiting"])
    assert [job.wait() for job in (cue(jobs[1]), jobs[0])] == [75, 0]


def test_a_pool_and_memory(start, whole):
    has_memory = (["--pool", "a", *memory(whole(0.6))], [*RUN, *only("b"), *NOTHING])
    has_slot = (only("b"), [*RUN, "--pool", "c", *memory(whole(0.6)), *NOTHING])
    codes, said = outcomes(together(start, has_memory, has_slot))
    assert codes == [0, 75]
    assert re.search("waits for .* of memory", said)


def test_memory_alone(start, whole):
    codes, _ = outcomes(together(start, *[(memory(whole(0.35)), [*RUN, *memory(whole(0.7)), *NOTHING])] * 2))
    assert codes == [0, 75]


def test_two_that_each_need_the_others_slot_in_one_pool(start):
    assert outcomes(together(start, *[(["--limit=2"], [*RUN, "--weight=2", *NOTHING])] * 2))[0] == [0, 75]


@needs_namespaces
def test_across_sandboxes(start):
    runs = [(only(outer), [*SANDBOX, *RUN, *only(inner), *NOTHING]) for outer, inner in ("ab", "ba")]
    assert outcomes(together(start, *runs))[0] == [0, 75]


def test_a_python_gate_raises_refused(start):
    program = """
import spawngate, sys
try:
    spawngate.Gate(sys.argv[1], limit=1).acquire(wait=True)
except spawngate.Refused as refused:
    print(type(refused).__name__, refused.reason, refused)
"""
    jobs = together(start, *[(only(outer), [sys.executable, "-c", program, inner]) for outer, inner in ("ab", "ba")])
    [said] = filter(None, [job.communicate()[0] for job in jobs])
    assert said.startswith("Refused deadlock deadlock: ")


@pytest.mark.unix
def test_none_is_refused_where_a_wait_would_do(start, make_gate, whole):
    # A chain that ends at a slot in which nobody waits.
    end = make_gate("c", limit=1).acquire()
    chain = together(start, *[(only(outer), [*RUN, *only(inner), *NOTHING]) for outer, inner in ("ab", "bc")])
    # A circle of which one link has detached, so that its slot can end.
    step = shlex.join([*RUN, *only("e"), *NOTHING])
    detaching = start("run", *only("d"), "sh", "-c", f"echo; {detached(f'{step}; echo $?')}")
    detaching.stdout.readline()
    chain += together(start, (only("e"), [*RUN, *only("d"), *NOTHING]))
    cue(detaching)
    # Memory that a third slot will free.
    third = make_gate("f").acquire(memory=whole(0.6))
    chain += together(start, *[(memory(whole(0.05)), [*RUN, *memory(whole(0.5)), *NOTHING])] * 2)

    eventually(lambda: sum(pool["waiting"] for pool in pools()) == 6)
    time.sleep(REFUSED_WITHIN)
    end.release()
    third.release()
    assert detaching.communicate() == ("0\n", "")
    assert outcomes(chain) == ([0] * 5, "")


def test_a_request_that_needs_the_memory_which_its_own_slot_uses(whole):
    fills = f"import subprocess, sys; held = b'x' * {whole(0.3)}; sys.exit(subprocess.call(sys.argv[1:]))"
    said = spawngate("run", *memory(whole(0.4)), *PYTHON, fills, *RUN, *memory(whole(0.8)), *NOTHING, code=75).stderr
    assert said.endswith("; it can go only once that has ended\n")
