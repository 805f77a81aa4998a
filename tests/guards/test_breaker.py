"""The growth breaker on real process trees, with its samples 0.25 s apart instead of 5 s."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from spawngate import Budget, UnderPressure
from support.waiting import eventually

TREE = [sys.executable, "-IS", str(Path(__file__).with_name("growing_tree.py"))]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture
def make_alert_gate(make_gate, verdict):
    def make(**options):
        gate = make_gate(pressure=..., budget=Budget(rate=10_000, burst=1000), **options)
        gate._engine.core.sample_every(0.25)
        assert verdict(gate) == "go"
        return gate

    return make


def grow_until_tripped(gate, caplog):
    with gate.popen(TREE, label="runaway\nagent", **PIPES) as tree:
        eventually(lambda: "has tripped" in caplog.text)
        print(file=tree.stdin, flush=True)
        started, running = map(int, tree.stdout.readline().split())
    assert running == started >= 30
    assert tree.returncode == 0
    return tree.pid


@pytest.mark.unix
def test_a_growing_tree_trips_it_and_nothing_is_killed(make_alert_gate, verdict, caplog):
    gate = make_alert_gate()
    pid = grow_until_tripped(gate, caplog)
    assert f'fastest: pid {pid} ("runaway\\nagent") by ' in caplog.text
    status = gate.status()
    assert (status.pressure, status.paused) == ("critical", True)
    assert "growth breaker" in status.pauses[0].reason
    assert (verdict(gate), verdict(gate, "user-resume"), verdict(gate, "interactive")) == ("pressure", "go", "go")
    with pytest.raises(UnderPressure):
        gate.acquire(restore=True, timeout=0)
    gate.resume()
    assert verdict(gate) == "go"


@pytest.mark.unix
def test_an_operator_resets_it_for_a_waiter(make_alert_gate, verdict, operator, caplog):
    gate = make_alert_gate()
    # An earlier resume lifts nothing.
    operator("resume", "terminals")
    grow_until_tripped(gate, caplog)
    with ThreadPoolExecutor() as threads, gate:
        waiter = threads.submit(gate.acquire, restore=True, wait=True)
        eventually(lambda: gate.status().waiting)
        operator("resume", "terminals")
        waiter.result(10).release()
        assert verdict(gate) == "go"


@pytest.mark.unix
def test_observe_mode_logs_a_trip_and_pauses_nothing(make_alert_gate, verdict, operator, caplog):
    gate = make_alert_gate(mode="observe")
    grow_until_tripped(gate, caplog)
    assert verdict(gate) == "go"
    status = gate.status()
    assert (status.pressure, status.paused, status.counters.observed.deferred["pressure"]) == ("critical", False, 1)
    operator("resume", "terminals")
    assert gate.status().pressure != "critical"


@pytest.mark.unix
def test_it_follows_an_adopted_stranger_and_its_pause_outlasts_a_restart(make_alert_gate, make_gate, state, caplog):
    gate = make_alert_gate(state_dir=state)
    # The shell ends at once, so the tree is no descendant of this process.
    with subprocess.Popen(["sh", "-c", 'exec 3<&0; "$@" <&3 & echo $!', "-", *TREE], **PIPES) as shell:
        pid = int(shell.stdout.readline())
        shell.wait()
        gate.adopt(pid)
        eventually(lambda: f"fastest: pid {pid} by " in caplog.text)
        shell.stdin.close()
        shell.stdout.read()
    gate.close()
    assert "growth breaker" in make_gate(state_dir=state).status().pauses[0].reason


@pytest.mark.unix
def test_a_forked_child_watches_its_own_tree(make_peer):
    peer = make_peer(with_gate=False)
    code = f"""
        import subprocess
        gate = Gate()
        gate.acquire(intent="automation").release()
        if (child := os.fork()) == 0:
            gate._engine.core.sample_every(0.25)
            with gate.popen({TREE!r}, intent="automation", stdin=subprocess.PIPE):
                deadline = time.monotonic() + 20
                while not gate.status().paused and time.monotonic() < deadline:
                    time.sleep(0.02)
            os._exit(7 if gate.status().paused else 1)
        os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), gate.status().paused
    """
    assert peer.run(code) == [7, False]
