"""What a forked child may do with the gate and the requests that it inherits."""

import pytest

from .observing import answer, expect

pytestmark = pytest.mark.unix


def test_two_threads_of_a_child_make_one_owner_that_is_paused(make_peer):
    outcomes = make_peer().run("""
        import collections, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(0.00001)
        def churn():
            while running:
                gate.acquire().release()
                time.sleep(0.0001)
        def use(barrier):
            barrier.wait()
            return gate.acquire(), gate.status().paused
        def in_child():
            with ThreadPoolExecutor(2) as pool:
                used = list(pool.map(use, [threading.Barrier(2)] * 2))
            with Gate(pressure=None) as witness:
                mine = [owner.in_use for owner in witness.status().owners if owner.pid == os.getpid()]
            gate.close()
            # The second owner is the witness.
            return 1 if mine != [2, 0] else 2 if not all(paused for _, paused in used) else 0
        gate.pause()
        running, outcomes = True, collections.Counter()
        churners = [threading.Thread(target=churn) for _ in range(2)]
        for thread in churners:
            thread.start()
        for _ in range(100):
            if (pid := os.fork()) == 0:
                try:
                    signal.alarm(20)
                    os._exit(in_child())
                finally:
                    os._exit(3)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            outcomes[{0: "well", 1: "two owners", 2: "pause lost", 3: "raised"}.get(status, "hung")] += 1
            if outcomes.get("hung"):
                break
        running = False
        for thread in churners:
            thread.join()
        outcomes
    """)
    assert outcomes == {"well": 100}


@pytest.fixture
def parent(make_peer):
    """Its `in_child(work)` gives the pid of a child, which lives on after the work, and `outcome()` how that went."""
    peer = make_peer(limit=1)
    peer.run("""
        import asyncio
        reading, writing = os.pipe()
        def in_child(work):
            if pid := os.fork():
                return pid
            try:
                try:
                    said = repr(work())
                except BaseException as error:
                    said = repr(error)
                os.write(writing, said.encode())
                time.sleep(300)
            finally:
                os._exit(0)
        outcome = lambda: os.read(reading, 4096).decode()
        async def until_waiting(count):
            while gate.status().waiting < count:
                await asyncio.sleep(0.005)
    """)
    return peer


@pytest.mark.parametrize("parent_has_asked", [False, True])
def test_a_request_that_a_child_runs_and_cancels_leaves_nobody_waiting(make_gate, parent, sleepers, parent_has_asked):
    gate = make_gate(limit=1)
    if parent_has_asked:
        parent.run("gate.acquire().release()")
    with gate.acquire():
        child = parent.run("""
            request = gate.acquire_async(wait=True)
            async def cancel():
                task = asyncio.create_task(request)
                await until_waiting(1)
                task.cancel()
                await asyncio.wait([task])
                return task.cancelled()
            in_child(lambda: asyncio.run(cancel()))
        """)
        sleepers.take(child)
        assert answer(parent, "outcome()", "the child hangs") == "True"
        assert gate.status().waiting == 0


def test_a_request_belongs_to_each_process_that_runs_it(make_gate, parent, sleepers):
    gate = make_gate(limit=1)
    with gate.acquire():
        child = parent.run("""
            request = gate.acquire_async(wait=True)
            async def use(request):
                async with request:
                    return [owner.pid for owner in gate.status().owners if owner.in_use]
            async def beside_its_own():
                return await asyncio.gather(use(request), use(gate.acquire_async(wait=True)))
            in_child(lambda: asyncio.run(beside_its_own()))
        """)
        sleepers.take(child)
        expect(lambda: gate.status().waiting == 2, "the child's two requests do not both wait")
    assert answer(parent, "outcome()", "a request of the child was not woken") == repr([[child], [child]])
    assert parent.run("asyncio.run(use(request))") == [parent.pid]
    assert (gate.status().in_use, gate.status().waiting) == (0, 0)


@pytest.mark.parametrize(
    "drop", ["task.cancel(), loop.run_until_complete(asyncio.wait([task]))", "request.close()"], ids=["cancel", "close"]
)
def test_a_child_that_drops_a_waiting_request_leaves_the_parent_its_place_and_loop(make_gate, parent, sleepers, drop):
    gate = make_gate(limit=1)
    with gate.acquire():
        # The two loops share one kernel object, so whatever the child unregisters is lost to the parent.
        child = parent.run(f"""
            loop, request = asyncio.new_event_loop(), gate.acquire_async(wait=True)
            task = loop.create_task(request)
            loop.run_until_complete(until_waiting(1))
            in_child(lambda: [{drop}] and "dropped")
        """)
        sleepers.take(child)
        assert answer(parent, "outcome()", "the child hangs") == "'dropped'"
        assert [(owner.pid, owner.waiting) for owner in gate.status().owners if owner.waiting] == [(parent.pid, 1)]
    answer(parent, "slots.append(loop.run_until_complete(task))", "the parent's request was not woken")
    assert (gate.status().in_use, gate.status().waiting) == (1, 0)
