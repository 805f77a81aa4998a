"""`max_weight`, and `cpus` for it and for a cap."""

import asyncio
import os
import pickle
import sys

import pytest
from spawngate import CapReached
from support.processes import SLEEP
from support.waiting import eventually
from support.witness import Witness


def test_the_grant_is_as_large_as_is_free(make_gate):
    gate = make_gate(limit=8)
    with gate.acquire(max_weight=3) as first, gate.acquire(weight=2, max_weight=10**10) as second:
        assert (first.weight, second.weight, gate.status().in_use) == (3, 5, 8)
        with pytest.raises(CapReached):
            gate.acquire(max_weight=8)
    assert first.weight == 3


def test_every_slot_tells_its_weight(make_gate, sleepers):
    gate, other = make_gate(limit=8), make_gate(limit=8)
    child = sleepers.keep(gate.popen(SLEEP, max_weight=3))

    async def acquire():
        async with gate.acquire_async(max_weight=99) as slot:
            return slot.weight

    assert (asyncio.run(acquire()), other.adopt(child.pid).weight) == (5, 3)
    with gate.acquire(weight=2) as slot:
        assert slot.weight == 2


def test_each_waiter_behind_is_left_its_least_where_both_fit(make_gate, make_peer):
    gate, peers = make_gate(limit=6), [make_peer(limit=6) for _ in range(3)]
    with gate.acquire(weight=6):
        for place, (peer, least) in enumerate(zip(peers, (2, 5, 1), strict=True), 1):
            peer.start(f"slots.append(gate.acquire(weight={least}, max_weight=6, wait=True)); slots[0].weight")
            eventually(lambda place=place: gate.status().waiting == place)
    assert peers[0].result() == 5
    peers[0].run("slots[0].release()")
    assert [peer.result() for peer in peers[1:]] == [5, 1]


def test_racers_together_keep_the_cap(make_peer, tmp_path):
    witness, peers = Witness(tmp_path / "witness"), [make_peer(limit=5) for _ in range(4)]
    for most, peer in enumerate(peers, 2):
        witness.attach(peer)
        peer.start(f"""
            for _ in range(50):
                with gate.acquire(max_weight={most}, wait=True) as slot:
                    see("+" * slot.weight)
                    see("-" * slot.weight)
        """)
    for peer in peers:
        peer.result()
    assert witness.count("+") > 200
    assert witness.peak() <= 5


@pytest.mark.parametrize(("most", "error"), [(1, ValueError), (0, ValueError), (2.5, TypeError), ("all", TypeError)])
def test_a_wrong_most_is_named_and_nothing_is_held(make_gate, most, error):
    gate = make_gate()
    for call in (gate.acquire, gate.acquire_async, lambda **options: gate.run([sys.executable], **options)):
        with pytest.raises(error, match="max_weight must be a whole number, no less than weight"):
            call(weight=2, max_weight=most)
    assert gate.status().in_use == 0


@pytest.mark.linux
def test_cpus_follow_the_affinity_of_the_process_that_makes_the_gate(make_gate, make_peer):
    peer = make_peer(limit=9)
    peer.run(f"import pickle; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])")
    assert peer.run("[gate.acquire(weight=least, max_weight='cpus').weight for least in (1, 2)]") == [1, 2]
    assert peer.run(f"pickle.loads({pickle.dumps(make_gate('cores', limit='cpus'))!r}).status().limit") == 1
