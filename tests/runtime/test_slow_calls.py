"""A call to the system that takes its time holds up whoever needs its answer, and nobody else."""

import subprocess
import sys
import sysconfig
import time

import pytest

from .interposer import Action
from .observing import answer, expect, expect_refreshes, expect_served, queue_thread, start_thread, threads

pytestmark = pytest.mark.linux

STALLED = "the daemon's other threads have stalled"
AUTOMATIC = "acquire(intent='automation').release()"
# What is done beforehand, and the call that must reach the disk.
FLUSHES = {
    "crash marker": ("pass", f"gate.{AUTOMATIC}"),
    "pause": ("pass", "gate.pause()"),
    "resume": ("gate.pause()", "gate.resume()"),
    "close of another gate": (
        f"other = Gate('other', state_dir=state, pressure=None); other.{AUTOMATIC}",
        "other.close()",
    ),
}
# The pool whose saved settings are slow, and the call that reads them.
READS = {
    "in the background": ("terminals", "None"),
    "status": ("terminals", "gate.status()"),
    "another gate opens": ("other", "Gate('other').close()"),
}


def assert_runs_on(peer, ledger):
    answer(peer, "pass", STALLED)
    answer(peer, "with gate.acquire() as slot: slot.started()", "interactive work is held up")
    expect_refreshes(ledger, peer)


def assert_wakes_waiters(peer, gate):
    with gate.acquire(weight=gate.status().limit - gate.status().in_use):
        queue_thread(peer, gate)
    expect_served(peer)


@pytest.mark.parametrize(("before", "call"), FLUSHES.values(), ids=FLUSHES)
def test_a_slow_flush_holds_up_nobody_else(make_gate, make_peer, interposer, ledger, tmp_path, before, call):
    state = tmp_path / "state"
    state.mkdir()
    gate, peer = make_gate(limit=4), make_peer(env=interposer.env, limit=4, refresh=0.02, state_dir=str(state))
    peer.hold()
    peer.run(f"state = {str(state)!r}; {before}")
    with interposer.doing(Action.HOLD_FSYNC, f"{state}*"):
        start_thread(peer, "slow", call)
        interposer.wait_until_held()
        assert_runs_on(peer, ledger)
        assert_wakes_waiters(peer, gate)
        assert not peer.run("slow.done()"), "it returned before its file was on the disk"
    answer(peer, "slow.result()", "the slow call never ended")


@pytest.mark.parametrize(("pool", "call"), READS.values(), ids=READS)
def test_a_slow_home_folder_holds_up_nobody_else(make_gate, make_peer, interposer, ledger, tmp_path, pool, call):
    subprocess.run([sys.executable, "-m", "spawngate", "limit", pool, "4"], check=True, capture_output=True)
    gate, peer = make_gate(limit=4), make_peer(env=interposer.env, limit=4, refresh=0.02)
    peer.hold()
    with interposer.doing(Action.HOLD_OPEN, f"{tmp_path}/saved/*/{pool}/*"):
        start_thread(peer, "slow", call)
        interposer.wait_until_held()
        assert_runs_on(peer, ledger)
        assert_wakes_waiters(peer, gate)
    answer(peer, "slow.result()", "the slow call never ended")


@pytest.mark.parametrize("pattern", ["/proc/meminfo", "/proc?(/)"], ids=["memory", "process table"])
def test_a_slow_guard_holds_up_nobody_else(make_gate, make_peer, interposer, ledger, pattern):
    gate, peer = make_gate(limit=4), make_peer(env=interposer.env, with_gate=False)
    # It only observes, so that the pressure on the test machine defers nothing.
    peer.run("gate = Gate(limit=4, refresh=0.02, mode='observe')")
    peer.hold()
    with interposer.doing(Action.HOLD_OPEN, pattern):
        start_thread(peer, "slow", f"gate.{AUTOMATIC}")
        interposer.wait_until_held()
        assert_runs_on(peer, ledger)
    answer(peer, "slow.result()", "the slow call never ended")
    assert_wakes_waiters(peer, gate)


def test_a_slow_search_for_a_groups_members_holds_up_nobody_else(make_gate, make_peer, interposer, sleepers, ledger):
    gate, peer = make_gate(), make_peer(env=interposer.env, refresh=0.02)
    leader, member = peer.run("""
        from subprocess import PIPE
        leader = gate.popen(["sh", "-c", "sleep 300 & echo $!; wait"], follow_group=True, stdout=PIPE)
        leader.pid, int(leader.stdout.readline())
    """)
    sleepers.take(member)
    with interposer.doing(Action.HOLD_OPEN, "/proc?(/)"):
        sleepers.end(sleepers.take(leader))
        interposer.wait_until_held()
        assert_runs_on(peer, ledger)
        assert gate.status().in_use == 1


@pytest.mark.root
def test_a_frozen_ledger_under_an_idle_gate_stops_no_thread(sandbox, make_daemon):
    disk = sandbox.mount("ext4")
    daemon = make_daemon(prefix=sandbox.as_root, directory=disk, refresh=0.02)
    daemon.hold()
    try:
        sandbox.sh(f"fsfreeze --freeze {disk}")
        expect(lambda: any(state == "D" for _, state in threads(daemon)), "no refresh ran into the freeze")
        answer(daemon, "pass", STALLED)
        start_thread(daemon, "slow", "gate.status().in_use")
        # Each sleep offers the GIL to that thread, which would not give it back.
        answer(daemon, "for _ in range(50): time.sleep(0.002)", STALLED)
    finally:
        sandbox.sh(f"fsfreeze --unfreeze {disk}")
    assert answer(daemon, "slow.result(), free(), warned", "the thaw went unnoticed") == [1, 3, []]


def test_an_uncontended_grant_keeps_the_gil(make_gate, make_peer, interposer, ledger):
    """Winning it back from a busy thread would take 5 ms."""
    peer = make_peer(env=interposer.env)
    peer.run("""
        import threading
        def rival():
            global turns
            while True:
                turns += 1
                time.sleep(0.001)
        gate.acquire().release()
        # From now on the rival runs only when the GIL is given up.
        sys.setswitchinterval(1000)
        turns = 0
        threading.Thread(target=rival, daemon=True).start()
    """)
    # A new entry, which the grant has to open.
    make_gate()
    for call in ("slot = gate.acquire()", "slot.started()", "slot.release()"):
        with interposer.doing(Action.HOLD_OPEN, f"{ledger}/*"):
            peer.start(f"before = turns; {call}; turns - before")
            if "acquire" in call:
                interposer.wait_until_held()
            # The rival's chance. A slow machine could only hide a fault.
            time.sleep(0.05)
        assert peer.result() == 0, call


if sysconfig.get_config_var("Py_GIL_DISABLED"):
    del test_an_uncontended_grant_keeps_the_gil
