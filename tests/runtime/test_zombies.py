"""A stopped owner can neither reap its children nor say that they have ended."""

import pytest
from spawngate import CapReached

from .observing import expect_served, queue_thread

pytestmark = pytest.mark.unix


@pytest.fixture(params=["child", "adopted", "group of one", "group, leader last", "group, member last"])
def last_process(request, make_peer, sleepers):
    """The pid of all that still keeps a stopped owner's slot."""
    owner = make_peer(limit=1)
    if request.param == "adopted":
        pids = [sleepers.start().pid]
        owner.run(f"slots.append(gate.adopt({pids[0]}))")
    elif request.param.endswith("last"):
        # The leader becomes a `sleep`, which does not reap the member either.
        pids = owner.run("""
            from subprocess import PIPE
            leader = gate.popen(["sh", "-c", "sleep 300 & echo $!; exec sleep 300"], follow_group=True, stdout=PIPE)
            leader.pid, int(leader.stdout.readline())
        """)
    else:
        pids = [owner.spawn(follow_group=request.param == "group of one")]
    for pid in pids:
        sleepers.take(pid)
    owner.stop()
    if len(pids) == 2:
        sleepers.end(pids.pop(request.param == "group, leader last"))
    return pids[0]


def test_its_slot_is_free_once_only_zombies_are_left(make_gate, sleepers, last_process):
    gate = make_gate(limit=1)
    with pytest.raises(CapReached):
        gate.acquire()
    sleepers.end(last_process)
    gate.acquire().release()
    assert make_gate().status().in_use == 0


def test_a_waiter_gets_that_slot(make_gate, make_peer, sleepers, last_process):
    peer = make_peer(limit=1)
    queue_thread(peer, make_gate(limit=1))
    sleepers.end(last_process)
    expect_served(peer)
