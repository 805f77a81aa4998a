"""Promises between real daemons, on the machine as it is."""

import asyncio
import os
import shutil

import pytest
from command.tools import NOTHING, files_in, pools
from spawngate import CapReached, LedgerError, UnderPressure
from support.processes import SLEEP
from support.waiting import eventually


def fits(gate, memory, **options):
    try:
        gate.acquire(memory=memory, **options).release()
    except UnderPressure:
        return False
    return True


def queue(peer, watcher, memory):
    waiting = watcher.status().waiting
    peer.start(f"slots.append(gate.acquire(memory={memory}, wait=True))")
    eventually(lambda: watcher.status().waiting == waiting + 1)


def test_racers_of_different_pools_never_spend_the_same_bytes(make_peer, share):
    racers = [make_peer(pool=f"pool-{number % 3}") for number in range(6)]
    for _ in range(15):
        for racer in racers:
            racer.start(f"""
                try:
                    slots.append(gate.acquire(memory={share(0.4)}))
                except UnderPressure:
                    pass
                len(slots)
            """)
        assert sum(racer.result() for racer in racers) == 2
        for racer in racers:
            racer.run("slots and slots.pop().release()")


@pytest.mark.parametrize("fate", ["exit", "kill"])
def test_an_orphan_keeps_its_promise_and_counts_once_when_adopted(make_gate, make_peer, sleepers, share, base, fate):
    daemon, gate, large = make_peer(pool="encoders"), make_gate(), share(0.6)
    daemon.hold(memory=share(0.3))
    orphan = sleepers.take(daemon.spawn(memory=large))
    getattr(daemon, fate)()
    assert (fits(gate, large), fits(gate, share(0.2))) == (False, True)

    successor = make_gate("encoders")
    successor.adopt(orphan)
    assert [slot.memory for owner in successor.status().owners for slot in owner.slots] == [large]
    assert (fits(gate, large), fits(gate, share(0.2))) == (False, True)
    sleepers.end(orphan)
    assert fits(gate, large)
    for it in (gate, successor):
        it.close()
    pools()
    assert files_in(base) == []


def test_a_slot_and_its_memory_are_taken_together_or_not_at_all(make_gate, make_peer, share):
    full, other, large = make_gate("full", limit=1), make_gate("other", limit=1), share(0.6)
    waiter = make_peer(pool="full", limit=1)
    with full.acquire():
        with pytest.raises(CapReached) as refusal:
            full.acquire(memory=large)
        assert refusal.value.memory_needed is None
        # It waits for a slot, and meanwhile keeps no memory from another pool.
        queue(waiter, full, large)
        held = other.acquire(memory=large, timeout=20)
    # Now it waits for memory, and holds no slot.
    assert (full.status().in_use, full.status().waiting) == (0, 1)
    held.release()
    waiter.result()
    assert (full.status().in_use, full.status().memory.promised) == (1, large)


def test_small_requests_of_another_pool_do_not_starve_a_large_one(make_gate, make_peer, whole):
    small, large = make_gate("small"), make_gate("large")
    elder, younger = make_peer(pool="large"), make_peer(pool="small")
    with small.acquire(memory=whole(0.4)):
        queue(elder, large, whole(0.8))
        queue(younger, small, whole(0.3))
        with pytest.raises(UnderPressure, match="kept for earlier waiters"):
            small.acquire(memory=whole(0.3), timeout=0.6)
        small.acquire().release()
    elder.result()
    assert small.status().waiting == 1
    elder.run("slots.pop().release()")
    younger.result()


def test_other_pools_leave_memory_for_a_waiter_from_the_moment_that_it_waits(make_gate, whole):
    small, large = make_gate("small"), make_gate("large")

    async def is_passed():
        waiter = asyncio.ensure_future(large.acquire_async(memory=whole(0.8), wait=True))
        await asyncio.sleep(0)
        passed = fits(small, whole(0.3), timeout=0.02)
        assert large.status().waiting == 1
        waiter.cancel()
        await asyncio.wait([waiter])
        return passed

    with small.acquire(memory=whole(0.4)):
        assert sum(asyncio.run(is_passed()) for _ in range(20)) == 0
        assert fits(small, whole(0.3))


@pytest.mark.parametrize("fate", ["kill", pytest.param("stop", marks=pytest.mark.unix)])
def test_a_waiter_that_is_dead_or_stopped_keeps_no_memory(make_gate, make_peer, share, fate):
    gate, waiter = make_gate(), make_peer(pool="large")
    with gate.acquire(memory=share(0.4)):
        queue(waiter, make_gate("large"), share(0.8))
        getattr(waiter, fate)()
        gate.acquire(memory=share(0.3), timeout=20).release()


def test_a_cancelled_wait_and_a_failed_spawn_leave_no_promise(make_gate, share):
    gate, large = make_gate(), share(0.6)

    async def give_up():
        with gate.acquire(memory=large), pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(gate.create_subprocess_exec(*NOTHING, memory=large, wait=True), 0.3)

    asyncio.run(give_up())
    with pytest.raises(FileNotFoundError):
        gate.popen(["no-such-program"], memory=large)
    status = make_gate("other").status()
    assert (status.memory.promised, gate.status().waiting) == (0, 0)


def test_a_promise_ends_with_its_child(make_gate, sleepers, share):
    gate, other, large = make_gate(), make_gate("other"), share(0.6)
    child = sleepers.keep(gate.popen(SLEEP, memory=large))
    assert not fits(other, large)
    child.kill()
    child.wait()
    assert fits(other, large)


@pytest.mark.unix
def test_a_forked_child_does_not_double_its_parents_promise(make_gate, make_peer, share):
    daemon, small = make_peer(), share(0.1)
    daemon.hold(memory=small)
    code = f"""
        if not (child := os.fork()):
            with gate.acquire(memory={small}):
                os._exit(gate.status().memory.promised != {2 * small})
        os.waitpid(child, 0)[1]
    """
    assert daemon.run(code) == 0
    assert make_gate().status().memory.promised == small


def test_a_gate_that_asks_for_no_memory_has_no_part_in_its_ledger(make_gate, base):
    gate = make_gate()
    gate.run(NOTHING)
    gate.status()
    assert os.listdir(base) == ["terminals"]


@pytest.mark.unix
def test_a_removed_ledger_of_memory_gets_the_promises_back(make_gate, base, share):
    gate, large = make_gate(), share(0.6)
    with gate.acquire(memory=large):
        shutil.rmtree(base / ".memory")
        assert not fits(gate, large)
        assert not fits(make_gate("other"), large)


@pytest.mark.unix
def test_an_unusable_ledger_of_memory_is_reported_and_a_gate_keeps_its_own_promises(make_gate, base, share, caplog):
    gate, large = make_gate(), share(0.6)
    (base / ".memory").touch()
    with pytest.raises(LedgerError):
        make_gate(on_ledger_error="raise").acquire(memory=1)
    caplog.clear()
    with gate.acquire(memory=large):
        assert not fits(gate, large)
        [problem] = gate.status().problems
        assert problem.startswith("the ledger of memory cannot be used")
        assert caplog.text.count(problem) == 1
        (base / ".memory").unlink()
        other = make_gate("other")
        eventually(lambda: not fits(other, large))
        eventually(lambda: not gate.status().problems)


@pytest.mark.unix
def test_junk_among_the_promises_is_reported_and_blocks_nothing(make_gate, base, share):
    gate = make_gate()
    assert fits(gate, 1)
    os.mkfifo(base / ".memory/1-1-1-1.held")
    (base / ".memory/notes").write_text("{")
    assert fits(gate, share(0.6))
    assert sum("../.memory/" in problem for problem in gate.status().problems) == 2
