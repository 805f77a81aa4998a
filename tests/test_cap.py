import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from spawngate import CapReached
from support.manual import EXAMPLES
from support.witness import Witness


def fill(gate):
    """How many slots were free."""
    slots = []
    try:
        while True:
            slots.append(gate.acquire())
    except CapReached:
        return len(slots)
    finally:
        for slot in slots:
            slot.release()


def test_daemons_share_one_cap(make_gate, make_peer):
    gate, peer = make_gate(limit=3), make_peer(limit=3)
    peer.hold(2)
    with gate.acquire():
        with pytest.raises(CapReached) as refusal:
            gate.acquire()
        assert (refusal.value.in_use, refusal.value.limit) == (3, 3)
        peer.run("slots.pop().release()")
        assert fill(gate) == 1


def test_each_gate_of_a_process_is_an_owner_and_pools_are_apart(make_gate):
    first, second, other = make_gate(limit=2), make_gate(limit=2), make_gate("chrome", limit=2)
    with first.acquire():
        assert (fill(second), fill(other)) == (1, 2)


def test_each_gate_applies_its_own_limit_to_the_shared_count(make_gate):
    low, high = make_gate(limit=2), make_gate(limit=5)
    with high.acquire(weight=3):
        assert (fill(low), fill(high)) == (0, 2)
        assert low.status().problems == ("gates disagree on the limit: from 2 to 5",)


def test_a_weight_counts_against_the_cap_and_not_the_budget(make_gate):
    gate = make_gate(limit=20)
    with gate.acquire(intent="automation", weight=15):
        assert fill(gate) == 5
        assert gate.status().budget.live_in_use == 1


def test_release_is_idempotent(make_gate):
    gate = make_gate(limit=2)
    first = gate.acquire()
    first.release()
    with gate.acquire():
        first.release()
        first.started()
        assert gate.status().in_use == 1


def test_a_refused_request_leaves_no_trace(make_gate):
    holder, gate = make_gate(limit=1), make_gate(limit=1, name="late")
    with holder.acquire():
        assert fill(gate) == 0
        status = holder.status()
    assert (status.in_use, status.waiting, status.budget.tokens) == (1, 0, 3)


def test_sixteen_racers_never_exceed_the_cap(make_peer, tmp_path):
    witness = Witness(tmp_path / "witness")
    peers = [make_peer(limit=3) for _ in range(16)]
    for peer in peers:
        witness.attach(peer)
    for peer in peers:
        peer.start("""
            for _ in range(150):
                try:
                    with gate.acquire():
                        see('+'); time.sleep(0.0005); see('-')
                except CapReached:
                    time.sleep(0.0002)
        """)
    for peer in peers:
        peer.result()
    assert witness.peak() == 3


@pytest.mark.parametrize("request_", ["", "timeout=0"])
def test_the_last_slot_always_finds_exactly_one_winner(make_peer, request_):
    peers = [make_peer(limit=1) for _ in range(8)]
    for peer in peers:
        peer.run(f"""
            def race(at):
                time.sleep(max(0, at - time.time()))
                try:
                    slots.append(gate.acquire({request_}))
                except CapReached:
                    pass
                return len(slots)
        """)
    for _ in range(100):
        at = peers[0].run("time.time()") + 0.005
        for peer in peers:
            peer.start(f"race({at})")
        winners = [peer for peer in peers if peer.result()]
        assert len(winners) == 1
        # Everyone sees the slot free, so that all of them reserve it in the next round.
        winners[0].run("slots.pop().release()")
        for peer in peers:
            peer.run("gate.status().in_use")


def test_threads_share_a_gate(make_gate):
    gate, inside, peak = make_gate(limit=3), set(), []

    def work(_):
        with gate.acquire(wait=True):
            inside.add(threading.get_ident())
            peak.append(len(inside))
            threading.Event().wait(0.0005)
            inside.remove(threading.get_ident())

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(work, range(600)))
    assert (max(peak), len(peak), gate.status().in_use) == (3, 600, 0)


def test_a_killed_holder_is_free_while_it_is_a_zombie(make_gate, make_peer):
    gate, peer = make_gate(limit=2), make_peer(limit=2)
    peer.hold(2)
    assert fill(gate) == 0
    peer.kill(reap=False)
    assert fill(gate) == 2


@pytest.mark.timeout(180)
def test_holders_killed_at_random_points_lose_no_slot_and_leave_no_files(make_gate, make_peer, ledger):
    gate, chance = make_gate(limit=4), random.Random(2)
    own_files = set(ledger.rglob("*"))
    for _ in range(100):
        peer = make_peer(limit=4)
        peer.hold(3)
        peer.start("while True: slot = gate.acquire(); slot.started(); slot.release()")
        threading.Event().wait(chance.random() * 0.003)
        peer.kill()
        assert fill(gate) == 4
        assert set(ledger.rglob("*")) == own_files


def test_the_main_job_runs():
    example = EXAMPLES / "three_daemons.py"
    assert "18 jobs ran" in subprocess.run([sys.executable, example], capture_output=True, check=True).stdout.decode()
