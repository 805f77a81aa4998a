"""Daemons of two builds contend in one ledger, and a witness that does not use it says what happened."""

import contextlib
import itertools
import string
import time

import pytest
from support.waiting import eventually
from support.witness import Witness

from .builds import LOADED

ROUNDS = 60


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "witness")


def queue_up(onlooker, peer, code):
    waiting = onlooker.run("gate.status().waiting")
    peer.start(code)
    eventually(lambda: onlooker.run("gate.status().waiting") > waiting)


def race(daemons, witness, code):
    for daemon in daemons:
        witness.attach(daemon)
    for daemon in daemons:
        daemon.start(
            f"see('r')\nwhile open({str(witness.path)!r}).read().count('r') < {len(daemons)}: time.sleep(0.001)"
        )
        daemon.start(code)
    for daemon in daemons:
        daemon.result()
    return [daemon.result() for daemon in daemons]


def test_the_two_sides_are_different_builds(old, new):
    assert not set(old.peer().run(LOADED)) & set(new.peer().run(LOADED))


@pytest.mark.parametrize("wait", [False, True], ids=["racing", "queueing"])
@pytest.mark.parametrize(
    ("options", "request_", "hold"),
    [
        ({"limit": 2}, {}, "slot.started()"),
        ({"budget": {"live": 2, "starting": 8}}, {"intent": "automation"}, "slot.started()"),
        ({"budget": {"live": 8, "starting": 2}}, {"intent": "automation"}, "pass"),
    ],
    ids=["cap", "live", "starting"],
)
def test_a_storm_fills_a_limit_and_never_passes_it(old, new, witness, options, request_, hold, wait):
    daemons = [build.daemon(**options) for build in (old, new) * 3]
    request = {**request_, **({"wait": True} if wait else {"timeout": 0})}
    code = f"""
        granted = 0
        while granted < {ROUNDS}:
            try:
                with gate.acquire(**{request!r}) as slot:
                    see("+")
                    {hold}
                    time.sleep(random.random() / 1000)
                    see("-")
                    granted += 1
            except Refused:
                assert not {wait}
            time.sleep(random.random() / 1000)
    """
    race(daemons, witness, code)
    assert (witness.peak(), witness.count("+")) == (2, ROUNDS * len(daemons))
    assert [daemon.run("gate.status().in_use, gate.status().problems") for daemon in daemons] == [[0, []]] * 6


def test_one_racer_gets_the_last_slot(old, new, witness):
    daemons = [build.daemon(limit=1) for build in (old, new) * 2]
    # Nobody releases until all have asked, and nobody asks again until all have released.
    code = f"""
        def meet(mark, round):
            see(mark)
            while open({str(witness.path)!r}).read().count(mark) < round * {len(daemons)}:
                os.sched_yield()
        won = []
        for round in range(1, 41):
            try:
                slots.append(gate.acquire())
                won.append(round)
            except CapReached:
                pass
            meet("a", round)
            slots and slots.pop().release()
            meet("b", round)
        won
    """
    assert sorted(itertools.chain(*race(daemons, witness, code))) == list(range(1, 41))


def test_a_storm_keeps_to_one_rate(old, new, witness):
    rate, burst = 40, 3
    daemons = [build.daemon(budget={"rate": rate, "burst": burst}) for build in (old, new) * 2]
    code = """
        starts = []
        while len(starts) < 12:
            before = time.monotonic()
            if ask(intent="automation") == "go":
                starts.append((before, time.monotonic()))
            time.sleep(random.random() / 500)
        starts
    """
    # Each grant lies between its two instants, so a slow machine can only widen a window.
    starts = list(itertools.chain(*race(daemons, witness, code)))
    for (opens, _), (_, closes) in itertools.product(starts, starts):
        inside = sum(opens <= before and after <= closes for before, after in starts)
        assert inside <= burst + rate * max(0, closes - opens)


def test_waiters_are_served_oldest_first(first, second, witness):
    holder = first.daemon(limit=1)
    holder.hold()
    waiters = dict(zip("abcdef", (build.daemon(limit=1) for build in itertools.cycle((second, first))), strict=False))
    for mark, waiter in waiters.items():
        witness.attach(waiter)
        queue_up(holder, waiter, f"with gate.acquire(wait=True): see({mark!r})")
    holder.run("slots.pop().release()")
    for waiter in waiters.values():
        waiter.result()
    assert witness.path.read_text() == "abcdef"


@pytest.mark.parametrize("every", [2, 10])
def test_all_are_served_in_a_long_queue_of_two_releases(first, second, witness, every):
    holder, marks = first.daemon(pool="jobs", limit=1), string.ascii_letters
    holder.hold()
    with contextlib.ExitStack() as stack:
        for place, mark in enumerate(marks):
            build = first if place % every == 1 else second
            job = stack.enter_context(
                build.run("sh", "-c", f"printf +{mark} >>{witness.path}; printf - >>{witness.path}")
            )
            stack.callback(job.kill)
            time.sleep(0.01)
        holder.run("slots.pop().release()")
        eventually(lambda: witness.count("-") == len(marks))
    assert (sorted(filter(str.isalpha, witness.path.read_text())), witness.peak()) == (sorted(marks), 1)


def test_a_waiter_is_served_although_another_release_keeps_the_pool_busy(first, second):
    busy, waiter = [first.daemon(limit=1) for _ in range(4)], second.daemon(limit=1)
    for daemon in busy:
        daemon.run("""
            import threading
            def work():
                while True:
                    with gate.acquire(wait=True):
                        time.sleep(0.002)
            threading.Thread(target=work, daemon=True).start()
        """)
    waiter.run("for _ in range(20): gate.acquire(timeout=20).release()")


def test_a_newcomer_leaves_the_room_that_a_heavy_waiter_gathers(first, second):
    holder, waiter, newcomer = second.daemon(limit=3), first.daemon(limit=3), second.daemon(limit=3)
    holder.hold()
    assert newcomer.run("ask()") == "go"
    queue_up(holder, waiter, "gate.acquire(weight=3, wait=True).release()")
    assert newcomer.run("ask()") == "host_cap"
    holder.run("slots.pop().release()")
    waiter.result()


@pytest.mark.parametrize("fate", ["kill", "stop"])
def test_a_waiter_that_cannot_go_is_passed(first, second, fate):
    holder, older, younger = second.daemon(limit=1), first.daemon(limit=1), second.daemon(limit=1)
    holder.hold()
    for waiter in (older, younger):
        queue_up(holder, waiter, "gate.acquire(wait=True).release()")
    getattr(older, fate)()
    holder.run("slots.pop().release()")
    younger.result()


@pytest.mark.parametrize("how", ["release", "kill", "exit", "child", "orphan"])
def test_a_waiter_gets_the_slot_however_it_is_freed(first, second, sleepers, witness, how):
    holder, waiter, onlooker = first.daemon(limit=1), second.daemon(limit=1), first.daemon(limit=1)
    if how in ("child", "orphan"):
        child = sleepers.take(holder.spawn())
    else:
        holder.hold()
    if how == "orphan":
        holder.kill()
    witness.attach(waiter)
    queue_up(onlooker, waiter, "with gate.acquire(wait=True): see('+')")
    witness.see("-")
    if how in ("child", "orphan"):
        sleepers.end(child)
    elif how == "release":
        holder.run("slots.pop().release()")
    else:
        getattr(holder, how)()
    waiter.result()
    assert witness.path.read_text() == "-+"
