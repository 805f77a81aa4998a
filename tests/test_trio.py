"""`acquire_async` under trio, and under anyio on both of its back ends."""

import psutil
import pytest
from spawngate import CapReached, _sleeping
from support.waiting import eventually

trio = pytest.importorskip("trio")
anyio = pytest.importorskip("anyio")

on_both = pytest.mark.parametrize("backend", ["trio", "asyncio"])


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    """A waiter that is not woken sleeps until its test has timed out."""
    for name in ("spawngate._sleeping._POLL", "spawngate._sleeping._LONG", "spawngate._engine._LONGEST_SLEEP"):
        monkeypatch.setattr(name, 3600)
    yield
    assert _sleeping._listeners == {}


async def until(condition):
    await anyio.to_thread.run_sync(eventually, condition)


@on_both
def test_waiters_are_woken_in_order_by_another_daemons_release(make_gate, make_peer, backend):
    gate, holder, served = make_gate(limit=1), make_peer(limit=1), []
    holder.hold()

    async def job(number, request):
        async with request:
            served.append(number)
            await anyio.sleep(0)

    async def main():
        async with anyio.create_task_group() as tasks:
            for number in range(50):
                tasks.start_soon(job, number, gate.acquire_async(wait=True))
            await until(lambda: gate.status().waiting == 50)
            holder.run("slots.pop().release()")

    anyio.run(main, backend=backend)
    assert served == list(range(50))


@on_both
def test_a_cancellation_and_a_timeout_leave_nothing(make_gate, backend):
    gate = make_gate(limit=1)

    async def main():
        for _ in range(100):
            with anyio.move_on_after(0.001) as scope:
                await gate.acquire_async(wait=True)
            assert scope.cancelled_caught
        with pytest.raises(CapReached):
            await gate.acquire_async(timeout=0.01)

    with gate.acquire():
        anyio.run(main, backend=backend)
    assert (gate.status().in_use, gate.status().waiting) == (0, 0)


def test_a_cancelled_scope_of_trio_gets_no_slot_although_one_is_free(make_gate):
    gate = make_gate()

    async def main():
        with trio.CancelScope() as scope:
            scope.cancel()
            await gate.acquire_async()
        return scope.cancelled_caught

    assert (trio.run(main), gate.status().counters.granted) == (True, 0)


@pytest.mark.unix
def test_cancellations_that_race_with_hand_overs_lose_no_slot_and_no_descriptor(make_gate):
    gate, grants = make_gate(limit=2), []

    async def worker(timeout):
        for _ in range(100):
            with trio.move_on_after(timeout):
                async with gate.acquire_async(wait=True):
                    grants.append(gate.status().in_use)
                    await trio.sleep(0)

    async def main():
        async with trio.open_nursery() as nursery:
            for timeout in (0.0002, 0.0005, 0.001, 0.002, 0.004, 60):
                nursery.start_soon(worker, timeout)

    trio.run(main)
    descriptors = psutil.Process().num_fds()
    trio.run(main)
    assert (max(grants) <= 2, len(grants) >= 200, gate.status().in_use, gate.status().waiting) == (True, True, 0, 0)
    eventually(lambda: psutil.Process().num_fds() <= descriptors)


def test_neither_is_a_dependency(make_peer):
    daemon = make_peer(limit=1)
    daemon.hold()
    daemon.run("import asyncio\ntry: asyncio.run(gate.acquire_async(timeout=0.01))\nexcept CapReached: pass")
    assert daemon.run("[name for name in ('trio', 'anyio', 'sniffio') if name in sys.modules]") == []
