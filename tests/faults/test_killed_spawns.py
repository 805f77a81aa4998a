"""A daemon that is killed after its fork: before its entry names the child, or just after."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.waiting import eventually

# The real Popen, and then a kill before the gate hears of it. In a group of its own, as a shell's job is.
DIE_AFTER_THE_FORK = """
    import pathlib, subprocess
    real = subprocess.Popen

    def popen(*words, **options):
        pathlib.Path({!r}).write_text(str(real(*words, **options).pid))
        os.kill(os.getpid(), 9)

    subprocess.Popen = popen
    os.setpgid(0, 0)
"""


@pytest.fixture
def lose_child(make_peer, sleepers, tmp_path):
    def lose(command, **options):
        daemon = make_peer()
        daemon.run(DIE_AFTER_THE_FORK.format(str(tmp_path / "pid")))
        daemon.start(f"gate.popen({command!r}, **{options!r})")
        assert daemon.process.wait() == -9
        return sleepers.take(int((tmp_path / "pid").read_text()))

    return lose


def slots(gate):
    return [slot for owner in gate.status().owners for slot in owner.slots]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (["sleep", "301.1"], {}),
        ("exec setsid sleep 301.2", {"shell": True}),
        ([b"sleep", b"301.3"], {"start_new_session": True}),
    ],
)
def test_the_child_counts_by_its_pid_with_its_weight_and_memory_until_it_ends(
    lose_child, make_gate, sleepers, command, options
):
    pid, gate = lose_child(command, weight=2, memory="10M", **options), make_gate()
    [slot] = slots(gate)
    assert (slot.pid, slot.weight, slot.memory, slot.orphan) == (pid, 2, 10 << 20, True)
    sleepers.end(pid)
    # A process of another test may now be taken for the child.
    assert pid not in [slot.pid for slot in slots(gate)]


def test_a_child_that_no_search_would_find_counts_once_popen_has_returned(make_peer, make_gate, sleepers, tmp_path):
    daemon, told = make_peer(), tmp_path / "pid"
    daemon.start(f"""
        import pathlib
        # In a run of spawns the tie is appended.
        for _ in range(2):
            gate.run(["true"])
        child = gate.popen(["sh", "-c", "exec setsid sleep 301.5", "its last word"])
        pathlib.Path({str(told)!r}).write_text(str(child.pid))
        os.kill(os.getpid(), 9)
    """)
    assert daemon.process.wait() == -9
    pid = sleepers.take(int(told.read_text()))
    eventually(lambda: psutil.Process(pid).name() == "sleep")
    assert [(slot.pid, slot.orphan) for slot in slots(make_gate())] == [(pid, True)]


def test_its_end_wakes_a_waiter_and_it_can_be_adopted(lose_child, make_gate, make_peer, sleepers):
    pid = lose_child(["sleep", "301.4"])
    gate, waiter = make_gate(limit=1), make_peer(limit=1)
    assert gate.adopt(pid)
    waiter.start("gate.acquire(timeout=30).release()")
    eventually(lambda: (gate.status().in_use, gate.status().waiting) == (1, 1))
    sleepers.end(pid)
    waiter.result()


def test_random_kills_leave_no_child_uncounted():
    done = subprocess.run(
        [sys.executable, "-m", "faults.kills", "30"], cwd=Path(__file__).parents[1], stdout=subprocess.PIPE
    )
    totals = json.loads(done.stdout)
    assert (totals["uncounted"], totals["children"] > 0) == (0, True), totals
