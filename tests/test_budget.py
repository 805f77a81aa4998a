"""The budget among real gates. The verdict table itself is tested row by row in the core."""

import itertools
import logging
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from spawngate import Budget, CapReached, Deferred, Intent, Refused, UnderPressure
from support.waiting import eventually
from support.witness import Witness

RESTORE = {"intent": "automatic-restore"}
UNPACED = {"rate": 10_000, "burst": 1000}


@pytest.fixture
def hold():
    with ExitStack() as stack:

        def hold(gate, count=1, *, live=True, **request):
            slots = []
            for _ in range(count):
                slots.append(stack.enter_context(gate.acquire(**request)))
                if live:
                    slots[-1].started()
            return slots

        yield hold


def outcome(gate, **request):
    try:
        gate.acquire(**request).release()
    except Refused as refusal:
        return refusal.reason
    return "granted"


def charges(gate):
    return [slot.charge for owner in gate.status().owners for slot in owner.slots]


def with_budget(make_peer, **budget):
    peer = make_peer(with_gate=False)
    peer.run(f"gate = Gate(budget=Budget(**{budget!r}), pressure=None)")
    return peer


def assert_within_rate(starts, rate, burst):
    """Each start is known to lie between the two instants around its call."""
    for (opens, _), (_, closes) in itertools.product(starts, starts):
        inside = sum(opens <= before and after <= closes for before, after in starts)
        assert inside <= burst + rate * max(0, closes - opens)


@pytest.mark.parametrize(
    ("request_", "charge"),
    [
        ({}, "interactive"),
        ({"intent": Intent.INTERACTIVE}, "interactive"),
        ({"restore": True}, "automatic"),
        ({"intent": "interactive", "restore": True}, "automatic"),
        ({"intent": "user-resume", "restore": True}, "user"),
        ({"intent": Intent.AUTOMATIC_RESTORE}, "automatic"),
        ({"intent": "automation"}, "automatic"),
    ],
)
def test_the_charge_follows_the_intent(make_gate, request_, charge):
    gate = make_gate()
    with gate.acquire(**request_):
        assert charges(gate) == [charge]


def test_each_client_has_an_allowance_of_four(make_gate, hold):
    gate = make_gate()
    hold(gate, 5, intent="user-resume", client="a")
    hold(gate, intent="user-resume", client="b")
    assert charges(gate) == ["user"] * 4 + ["automatic", "user"]


def test_a_fourth_resume_waits_for_one_of_three_to_start(make_gate, hold):
    gate = make_gate()
    starting = hold(gate, 3, live=False, intent="user-resume")
    with ThreadPoolExecutor() as pool:
        fourth = pool.submit(outcome, gate, intent="user-resume", wait=True)
        eventually(lambda: gate.status().waiting)
        starting[0].started()
        assert fourth.result() == "granted"


def test_live_restores_of_two_gates_add_up_and_one_exit_frees_a_place(make_gate, make_peer, hold, sleepers):
    gate, peer = make_gate(budget=Budget(**UNPACED)), with_budget(make_peer, **UNPACED)
    peer.hold(5, **RESTORE)
    child = sleepers.start()
    hold(gate, 3, **RESTORE)[0].started(child.pid)
    with pytest.raises(Deferred) as refusal:
        gate.acquire(**RESTORE)
    assert (refusal.value.reason, refusal.value.at_cap) == ("live_cap", False)
    assert outcome(gate) == outcome(gate, restore=True) == "granted"
    child.kill()
    child.wait()
    assert outcome(gate, **RESTORE) == "granted"


def test_a_storm_of_restores_lets_the_user_through_and_defers_the_rest(make_gate):
    gate = make_gate()

    def ask(intent):
        try:
            return gate.acquire(intent=intent)
        except Deferred as refusal:
            return refusal.reason

    with ThreadPoolExecutor(20) as pool:
        asks = [pool.submit(ask, intent) for intent in ["automatic-restore"] * 19 + ["user-resume"]]
        eventually(lambda: gate.status().waiting == 16)
        assert Counter(charges(gate)) == {"automatic": 3, "user": 1}

        def start_the_granted():
            for slot in (ask.result() for ask in asks if ask.done() and ask.result() != "live_cap"):
                slot.started()
            return all(ask.done() for ask in asks)

        eventually(start_the_granted)
    assert Counter(charges(gate)) == {"automatic": 8, "user": 1}
    assert [ask.result() for ask in asks].count("live_cap") == 11
    gate.close()


def test_a_token_that_comes_too_late_defers_only_those_that_can_be_deferred(make_gate):
    gate = make_gate(budget=Budget(rate=0.01, burst=1))
    assert outcome(gate, **RESTORE) == "granted"
    with pytest.raises(Deferred) as refusal:
        make_gate(budget=Budget(rate=0.01, burst=1)).acquire(**RESTORE)
    assert refusal.value.reason == "deadline"
    assert 50 < refusal.value.retry_after <= 100
    assert outcome(gate, restore=True) == "granted"


def test_pressure_holds_back_automatic_work_only(make_gate):
    asked = []
    gate = make_gate(pressure=lambda: asked.append(1) or "critical")
    assert outcome(gate) == outcome(gate, intent="user-resume") == "granted"
    assert not asked
    with pytest.raises(Deferred, match="pressure"):
        gate.acquire(**RESTORE)
    with pytest.raises(UnderPressure):
        gate.acquire(restore=True, timeout=0.05)
    assert gate.status().pressure == "critical"


def test_a_waiter_goes_when_the_pressure_falls(make_gate):
    level = ["critical"]
    gate = make_gate(pressure=lambda: level[0])
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(outcome, gate, restore=True, wait=True)
        eventually(lambda: gate.status().waiting)
        level[0] = "elevated"
        assert waiter.result(timeout=20) == "granted"


def test_a_pause_defers_those_that_wait_and_those_that_come(make_gate, hold):
    gate, other = make_gate(), make_gate()
    hold(gate, 3, live=False, **RESTORE)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(outcome, gate, wait=True, **RESTORE)
        eventually(lambda: gate.status().waiting)
        gate.pause()
        assert waiter.result(timeout=20) == "paused"
    assert (outcome(gate, **RESTORE), outcome(gate)) == ("paused", "granted")
    assert (gate.status().paused, other.status().paused, len(other.status().pauses)) == (True, False, 1)
    gate.resume()
    assert outcome(gate, timeout=0, **RESTORE) == "deadline"


def test_observe_mode_counts_logs_and_goes_but_keeps_the_cap(make_gate, hold, caplog):
    caplog.set_level(logging.INFO, "spawngate")
    budget = Budget(live=2, **UNPACED)
    observer, enforcer = make_gate(limit=4, budget=budget, mode="observe"), make_gate(limit=4, budget=budget)
    hold(observer, 3, **RESTORE)
    assert observer.status().counters.observed.deferred["live_cap"] == 1
    assert "would have deferred a request (live_cap)" in caplog.text
    assert outcome(enforcer, **RESTORE) == "live_cap"
    hold(observer)
    with pytest.raises(CapReached):
        observer.acquire()


def test_counters_tell_what_became_of_the_requests(make_gate):
    gate = make_gate(limit=1)
    with gate.acquire():
        assert [outcome(gate), outcome(gate, timeout=0.05), outcome(gate, **RESTORE)] == ["host_cap"] * 2 + ["live_cap"]
    counters = gate.status().counters
    assert (counters.granted, counters.waited, counters.refused) == (1, 1, 2)
    assert counters.deferred == {"live_cap": 1, "paused": 0, "pressure": 0, "deadline": 0}


def test_sixteen_racers_never_exceed_starting_or_live(make_peer, tmp_path):
    witness = Witness(tmp_path / "witness")
    peers = [with_budget(make_peer, live=5, starting=2, **UNPACED) for _ in range(16)]
    for peer in peers:
        witness.attach(peer)
    for peer in peers:
        peer.start(f"""
            from pathlib import Path
            for _ in range(25):
                with gate.acquire(intent='automation', wait=True) as slot:
                    see('+('); time.sleep(0.002); see(')')
                    slot.started()
                    while Path({str(witness.path)!r}).read_text().count('+') < 5:
                        time.sleep(0.002)
                    time.sleep(0.02); see('-')
        """)
    for peer in peers:
        peer.result()
    assert (witness.peak("(", ")"), witness.peak()) == (2, 5)


def test_sixteen_racers_never_outrun_the_rate(make_peer):
    peers = [with_budget(make_peer, rate=20, burst=3, starting=16, live=16) for _ in range(16)]
    until = time.time() + 2
    # Each races until it has started at least once, so that even a slow machine gets well past the burst.
    for peer in peers:
        peer.start(f"""
            starts = []
            while (before := time.time()) < {until} or not starts:
                try:
                    gate.acquire(intent='automation', timeout=0).release()
                    starts.append((before, time.time()))
                except Deferred:
                    time.sleep(0.002)
            starts
        """)
    starts = [start for peer in peers for start in peer.result()]
    assert_within_rate(starts, 20, 3)


def test_a_saturated_stream_gets_nine_tenths_of_the_allowed_starts(make_peer):
    # The burst is two seconds' worth, so a busy machine that wakes a waiter late loses it no token.
    peers = [with_budget(make_peer, rate=20, burst=40, starting=16, live=16) for _ in range(16)]
    until = time.time() + 4
    for peer in peers:
        peer.start(f"""
            starts = []
            while time.time() < {until}:
                gate.acquire(intent='automation', wait=True).release()
                starts.append(time.time())
            starts
        """)
    starts = sorted(start for peer in peers for start in peer.result())
    assert len(starts) >= 0.9 * (40 + 20 * (starts[-1] - starts[0]))


@pytest.mark.timeout(180)
def test_short_lived_processes_cannot_outrun_the_rate(make_peer):
    starts = []
    for number in range(100):
        peer = with_budget(make_peer, rate=0.5, burst=3)
        starts += peer.run("""
            before = time.time()
            try:
                gate.acquire(intent='automation', timeout=0).release()
                slots.append((before, time.time()))
            except Deferred:
                pass
            slots
        """)
        peer.exit() if number % 2 else peer.kill()
    assert len(starts) >= 3
    assert_within_rate(starts, 0.5, 3)


def test_three_daemons_restore_within_every_limit_while_one_restarts(make_peer, tmp_path):
    budget = {"live": 6, "starting": 2, "rate": 30, "burst": 3}
    witness = Witness(tmp_path / "witness")

    def restore(sessions):
        peer = with_budget(make_peer, **budget)
        witness.attach(peer)
        peer.start(f"""
            from concurrent.futures import ThreadPoolExecutor
            def restore(_):
                while True:
                    before = time.time()
                    try:
                        slot = gate.acquire(intent='automatic-restore', timeout=0)
                        break
                    except Deferred:
                        time.sleep(0.01)
                start = (before, time.time())
                see('+('); time.sleep(0.01); see(')')
                slot.started()
                time.sleep(0.25); see('-')
                slot.release()
                return start
            list(ThreadPoolExecutor(8).map(restore, range({sessions})))
        """)
        return peer

    steady, restarting = [restore(30), restore(30)], restore(15)
    starts = restarting.result()
    restarting.kill()
    starts += [start for peer in [*steady, restore(15)] for start in peer.result()]
    assert (len(starts), witness.peak()) == (90, 6)
    assert witness.peak("(", ")") <= 2
    assert_within_rate(starts, 30, 3)


def test_a_debt_outlasts_its_gate_and_is_then_removed(make_gate, ledger):
    slow = make_gate(budget=Budget(rate=0.001, burst=1))
    slow.acquire(**RESTORE).release()
    slow.close()
    assert outcome(make_gate(budget=Budget(rate=0.001, burst=1)), **RESTORE) == "deadline"

    quick = make_gate("quick", budget=Budget(rate=10, burst=1))
    quick.acquire(**RESTORE).release()
    quick.close()
    reader = make_gate("quick", budget=Budget(rate=10, burst=1))
    eventually(lambda: reader.status() and len(list(ledger.with_name("quick").glob("*.held"))) == 1)
