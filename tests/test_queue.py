import asyncio
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from spawngate import Budget, CapReached, Deferred, GateClosed
from support.processes import PeerError
from support.repeats import repeats
from support.waiting import eventually
from support.witness import Witness

WAIT = "slots.append(gate.acquire(wait=True))"


def queue_up(gate, peer, code=WAIT):
    waiting = gate.status().waiting
    peer.start(code)
    eventually(lambda: gate.status().waiting > waiting)


def is_idle(gate):
    status = gate.status()
    return (status.in_use, status.waiting) == (0, 0)


@pytest.mark.parametrize("how", ["release", "kill", "exit", "orphan"])
def test_a_waiter_gets_the_slot_however_it_is_freed(make_gate, make_peer, sleepers, how):
    gate, holder, waiter = make_gate(limit=1), make_peer(limit=1), make_peer(limit=1)
    if how == "orphan":
        orphan = sleepers.take(holder.spawn())
        holder.kill()
    else:
        holder.hold()
    queue_up(gate, waiter, "slots.append(gate.acquire(timeout=25))")
    ways = {"release": lambda: holder.run("slots.pop().release()"), "orphan": lambda: sleepers.end(orphan)}
    ways.get(how, lambda: getattr(holder, how)())()
    # Well before its own deadline, at which it would look by itself.
    eventually(lambda: not gate.status().waiting, within=15)
    waiter.result()


def test_at_its_deadline_a_queued_request_gets_the_refusal_it_would_have_had(make_gate):
    gate = make_gate(limit=1)
    with gate.acquire():
        with pytest.raises(CapReached):
            gate.acquire(timeout=0.05)
        with pytest.raises(Deferred, match="live_cap"):
            gate.acquire(intent="automation", timeout=0.05)
        with pytest.raises(CapReached):
            gate.acquire(wait=False, timeout=3600)
        assert gate.status().counters.waited == 2
    assert is_idle(gate)


def test_waiters_are_served_oldest_first_across_daemons(make_gate, make_peer, tmp_path):
    gate, witness = make_gate(limit=1), Witness(tmp_path / "witness")
    peers = {mark: make_peer(limit=1) for mark in "abcdef"}
    with gate.acquire():
        for mark, peer in peers.items():
            witness.attach(peer)
            queue_up(gate, peer, f"with gate.acquire(wait=True): see({mark!r})")
    for peer in peers.values():
        peer.result()
    assert witness.path.read_text() == "abcdef"


def test_an_interactive_request_goes_before_fifty_restores(make_gate, make_peer, tmp_path):
    gate, witness = make_gate(limit=1), Witness(tmp_path / "witness")
    restorer, person = make_peer(with_gate=False), make_peer(limit=1)
    witness.attach(restorer)
    witness.attach(person)
    with gate.acquire():
        restorer.start("""
            import asyncio
            gate = Gate(limit=1, budget=Budget(rate=10_000, burst=100), pressure=None)
            async def restore():
                async with gate.acquire_async(intent="automatic-restore", wait=True):
                    see("r")
            async def main():
                await asyncio.gather(*(restore() for _ in range(50)))
            asyncio.run(main())
        """)
        eventually(lambda: gate.status().waiting == 50)
        queue_up(gate, person, "with gate.acquire(wait=True): see('i')")
    restorer.result()
    assert witness.path.read_text() == "i" + "r" * 50


def test_a_daemon_that_reacquires_in_a_loop_does_not_starve_another(make_gate, make_peer):
    gate, waiter = make_gate(limit=1), make_peer(limit=1)
    slot = gate.acquire()
    queue_up(gate, waiter, "with gate.acquire(wait=True): pass")
    slot.release()
    with gate.acquire(wait=True):
        assert gate.status().waiting == 0


def test_a_heavy_waiter_gathers_its_weight_and_only_a_person_takes_a_slot_from_it(make_gate, make_peer):
    gate, heavy = make_gate(limit=3), make_peer(limit=3)
    with gate.acquire():
        queue_up(gate, heavy, "slots.append(gate.acquire(weight=3, wait=True))")
        with pytest.raises(CapReached):
            gate.acquire(timeout=0.05)
        with pytest.raises(Deferred):
            gate.acquire(intent="automation")
        gate.acquire().release()
    heavy.result()


@pytest.mark.parametrize("kept_by", ["its limit", "the budget", "pressure"])
def test_a_waiter_that_could_not_go_holds_up_nobody(make_gate, kept_by):
    options, request = {
        "its limit": ({"limit": 1}, {}),
        "the budget": ({"budget": Budget(live=1)}, {"intent": "automation"}),
        "pressure": ({"pressure": lambda: "critical"}, {"restore": True}),
    }[kept_by]
    gate, stuck = make_gate(limit=2), make_gate(**{"limit": 2, **options})
    with ThreadPoolExecutor() as pool, gate.acquire(intent="automation"):
        waiter = pool.submit(stuck.acquire, wait=True, **request)
        eventually(lambda: gate.status().waiting)
        try:
            gate.acquire(intent="automation", timeout=0).release()
        finally:
            stuck.close()
        with pytest.raises(GateClosed):
            waiter.result()


@pytest.mark.parametrize("fate", ["kill", pytest.param("stop", marks=pytest.mark.unix)])
def test_a_dead_or_stopped_waiter_is_passed(make_gate, make_peer, fate):
    gate, head = make_gate(limit=1), make_peer(limit=1)
    with gate.acquire():
        queue_up(gate, head)
        getattr(head, fate)()
    gate.acquire(timeout=0).release()
    if fate == "stop":
        head.go_on()
        head.result()


def test_a_waiter_whose_event_loop_is_stuck_is_passed(make_gate):
    gate, other = make_gate(limit=1), make_gate(limit=1)

    async def main():
        with gate.acquire():
            head = asyncio.create_task(gate.acquire_async(wait=True))
            await asyncio.sleep(0)
        for same_or_other in (gate, other):
            same_or_other.acquire(wait=True).release()
        (await head).release()

    asyncio.run(main())
    assert is_idle(gate)


def test_threads_and_asyncio_share_a_gate_and_asyncio_needs_no_executor(make_gate):
    gate, inside, peaks = make_gate(limit=2), [], []

    def enter():
        inside.append(1)
        peaks.append(len(inside))

    def in_thread():
        for _ in range(100):
            with gate.acquire(wait=True):
                enter()
                inside.pop()

    async def in_task():
        async with gate.acquire_async(wait=True):
            enter()
            await asyncio.sleep(0.001)
            inside.pop()

    async def main():
        asyncio.get_running_loop().run_in_executor = None
        await asyncio.gather(*(in_task() for _ in range(200)))

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(in_thread) for _ in range(3)]
        asyncio.run(main())
    assert [thread.result() for thread in threads] == [None] * 3
    assert (max(peaks), len(peaks)) == (2, 500)


def test_thousands_of_cancellations_leave_nothing(make_gate):
    """Each cancellation is of the head of the queue, just as the slot is being handed to it."""
    gate, other, chance = make_gate(limit=1), make_gate(), random.Random(21)
    # A waiter's longest nap is 30 s, so one that has the slot within this was woken.
    timeout = 20

    async def hold(granted):
        async with gate.acquire_async(wait=True):
            granted.set()
            await asyncio.Future()

    async def cancel_a_queue():
        grants = [asyncio.Event() for _ in range(20)]
        with gate.acquire():
            tasks = [asyncio.create_task(hold(granted)) for granted in grants]
            await asyncio.sleep(0)
        for task, granted in zip(tasks, grants, strict=True):
            if task is tasks[-1] or chance.random() < 0.1:
                # If one ahead of it took a wake-up or the slot to its grave, this one sleeps on.
                await asyncio.wait_for(granted.wait(), timeout)
            elif chance.random() < 0.7:
                # The one ahead leaves. Then the loop stands still while the wake-up is on its way.
                await asyncio.sleep(0)
                time.sleep(chance.random() * 0.0003)
                for _ in range(chance.randrange(5)):
                    await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        return sum(granted.is_set() for granted in grants)

    async def main():
        return sum([await cancel_a_queue() for _ in range(repeats(500))])

    served = asyncio.run(main())
    assert repeats(1000) < served < repeats(9000), "the hand-over and the cancellation must each win often"
    assert gate.status().counters.waited == repeats(10_000)
    assert is_idle(other)


def test_close_wakes_every_kind_of_waiter(make_gate):
    holder, gate = make_gate(limit=1), make_gate(limit=1)
    with holder.acquire(), ThreadPoolExecutor() as pool:
        waiters = [pool.submit(gate.acquire, wait=True), pool.submit(asyncio.run, gate.acquire_async(wait=True))]
        eventually(lambda: holder.status().waiting == 2)
        gate.close()
        assert [type(waiter.exception(timeout=20)) for waiter in waiters] == [GateClosed] * 2
    assert is_idle(holder)


@pytest.mark.unix
@pytest.mark.parametrize(
    ("handler", "error"), [("signal.default_int_handler", "KeyboardInterrupt"), ("close", "GateClosed")]
)
def test_a_signal_ends_a_wait(make_gate, make_peer, handler, error):
    gate, peer = make_gate(limit=1), make_peer(limit=1)
    peer.run(f"import signal; close = lambda *_: gate.close(); signal.signal(signal.SIGINT, {handler})")
    with gate.acquire():
        queue_up(gate, peer)
        peer.process.send_signal(signal.SIGINT)
        with pytest.raises(PeerError, match=error):
            peer.result()
    assert is_idle(gate)


def test_a_blocked_loop_is_passed_once_for_all_of_its_waiters(make_gate, make_peer):
    gate, blocked = make_gate(limit=1), make_peer(limit=1)
    with gate.acquire():
        blocked.run("""
            import asyncio
            loop = asyncio.new_event_loop()
            async def job():
                async with gate.acquire_async(wait=True):
                    pass
            jobs = [loop.create_task(job()) for _ in range(60)]
            loop.run_until_complete(asyncio.sleep(0))
        """)
        eventually(lambda: gate.status().waiting == 60)
    # A second for each of them would be three times as long.
    gate.acquire(timeout=20).release()
    assert blocked.run("len(loop.run_until_complete(asyncio.gather(*jobs)))") == 60
