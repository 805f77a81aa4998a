"""Who goes next: `order="turns"`, the starving, and a waiter that the cap has outgrown."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from command.tools import NOTHING, spawngate
from spawngate import CapReached, Deferred, Gate
from support.waiting import eventually
from support.witness import Witness


def waiters(gate):
    return [waiter for owner in gate.status().owners for waiter in owner.waiters]


@pytest.mark.parametrize(("order", "turns"), [("turns", range(3)), ("oldest", [990])])
def test_a_backlog_of_a_thousand_delays_a_newcomer_by_one_turn(make_gate, make_peer, tmp_path, order, turns):
    gate, other, witness = make_gate(limit=1, order=order), make_peer(limit=1), Witness(tmp_path / "witness")
    witness.attach(other)

    def see(mark):
        with witness.path.open("a") as file:
            file.write(mark)

    async def job(mark):
        async with gate.acquire_async(client=mark, wait=True):
            see(mark)
            if len(witness.path.read_text()) == 10:
                jobs.append(asyncio.create_task(job("c")))
                other.start("with gate.acquire(wait=True): see('d')")
                await asyncio.to_thread(eventually, lambda: gate.status().waiting == 992)

    async def main():
        with gate.acquire():
            jobs.extend(asyncio.create_task(job(".")) for _ in range(1000))
            await asyncio.sleep(0)
        while jobs:
            await jobs.pop()

    jobs = []
    asyncio.run(main())
    other.result()
    afterwards = witness.path.read_text()[10:]
    assert sorted(afterwards) == ["."] * 990 + ["c", "d"]
    assert all(afterwards[: afterwards.index(mark)].count(".") in turns for mark in "cd")


def test_a_backlog_is_in_status_with_its_labels_and_ages(make_gate):
    gate, reader = make_gate(limit=1, order="turns"), make_gate(limit=1)

    async def main():
        with gate.acquire():
            jobs = [asyncio.create_task(gate.acquire_async(wait=True, label=f"job {n}")) for n in range(70)]
            await asyncio.sleep(0)
            found = waiters(reader)
            assert reader.status().waiting == 70
            assert [(it.label, it.reason) for it in found] == [(f"job {n}", "host_cap") for n in range(64)]
            assert [it.age for it in found] == sorted((it.age for it in found if it.age > 0), reverse=True)
            for job in jobs:
                job.cancel()
            await asyncio.wait(jobs)

    asyncio.run(main())
    assert (reader.status().waiting, reader.status().in_use) == (0, 0)


def test_the_order_is_checked_and_survives_pickling(make_gate):
    with pytest.raises(ValueError, match="order must be 'oldest' or 'turns', not 'fair'"):
        Gate(order="fair")
    with pickle.loads(pickle.dumps(make_gate(order="turns"))) as copy:
        assert copy._options["order"] == "turns"


def test_requests_that_do_not_queue_cannot_starve_a_heavy_waiter_and_are_told_why(make_gate, make_peer):
    gate, heavy = make_gate("jobs", limit=4), make_peer(pool="jobs", limit=4)
    with gate.acquire(weight=2):
        heavy.start("gate.acquire(weight=3, wait=True).release()")
        eventually(lambda: any(waiter.age > 1 for waiter in waiters(gate)))
        for request in ({}, {"timeout": 0}):
            with pytest.raises(
                CapReached, match="2 of 4 jobs slots are in use, and the rest are kept for a"
            ) as refusal:
                gate.acquire(**request)
        assert "réservées" in pickle.loads(pickle.dumps(refusal.value)).message("fr")
        with pytest.raises(Deferred, match="kept for a request that came first"):
            gate.acquire(intent="automation")
        assert "the rest are kept" in spawngate("run", "--no-wait", *NOTHING, code=75).stderr
    heavy.result()


@pytest.mark.parametrize("language", ["en", "es", "fr", "ja", "ko", "zh"])
def test_a_request_that_is_too_heavy_for_what_is_free_is_told_so(make_gate, language):
    gate = make_gate(limit=9, name="host")
    with (
        gate.acquire(weight=5),
        pytest.raises(CapReached, match="5 of 9 terminals slots are in use, and this needs 7") as no,
    ):
        gate.acquire(weight=7)
    text = no.value.message(language).partition("host (pid")[0]
    assert (sorted(filter(str.isdigit, text)), "{" in text) == (["5", "7", "9"], False)


@pytest.mark.parametrize(("intent", "refusal"), [(None, CapReached), ("automation", Deferred)])
def test_a_waiter_that_is_heavier_than_a_lowered_cap_is_refused(make_gate, intent, refusal):
    gate = make_gate(limit=4)
    with ThreadPoolExecutor() as threads, gate, gate.acquire(weight=2):
        waiter = threads.submit(gate.acquire, weight=3, intent=intent, wait=True)
        eventually(lambda: waiters(gate))
        spawngate("limit", "terminals", "2")
        assert (type(waiter.exception(20)), waiter.exception().limit, waiters(gate)) == (refusal, 2, [])
        with pytest.raises(ValueError, match="the cap of 2"):
            gate.acquire(weight=3, wait=True)


@pytest.mark.parametrize("timeout", [-1e-9, -0.5, -30])
def test_a_deadline_that_has_just_passed_is_a_timeout_of_0(make_gate, timeout):
    gate = make_gate(limit=1)
    assert gate.run(NOTHING, gate_timeout=timeout).returncode == 0
    with gate.acquire(timeout=timeout), pytest.raises(CapReached):
        gate.acquire(timeout=timeout)
    with pytest.raises(ValueError, match="pass wait=True"):
        gate.acquire(timeout=-1)
