"""Nothing that the program does in a callback, or with the GIL, keeps a gate from being refreshed."""

import contextlib
import os

import pytest
from spawngate import CapReached

from .interposer import Action
from .observing import answer, expect, expect_published, expect_refreshes, expect_served, queue_thread, threads

MISDEEDS = {"blocks": "forgiven.wait()", "exits": "sys.exit(3)"}
each_misdeed = pytest.mark.parametrize("misdeed", MISDEEDS.values(), ids=MISDEEDS)
RESTORES = {
    "thread": "moody.acquire(restore=True, wait=True).release()",
    "asyncio": "asyncio.run(moody.acquire_async(restore=True, wait=True)).release()",
}
each_restore = pytest.mark.parametrize("restore", RESTORES.values(), ids=RESTORES)


def make_moody(peer, misdeed="pass"):
    """A second gate, whose pressure is `level`. Its callable misbehaves once `is_cross`."""
    peer.run(f"""
        import asyncio, threading
        level, is_cross, askers = "critical", False, set()
        misbehaved, forgiven = threading.Event(), threading.Event()
        def pressure():
            askers.add(threading.get_ident())
            if is_cross:
                misbehaved.set()
                {misdeed}
            return level
        moody = Gate("moody", pressure=pressure, refresh=0.02)
    """)


def assert_wakes_waiters(peer, gate):
    with gate.acquire():
        queue_thread(peer, gate)
    expect_served(peer)


@each_misdeed
def test_a_pressure_callable_cannot_let_a_held_slot_go_stale(make_gate, make_peer, base, ledger, misdeed):
    gate, peer = make_gate(limit=1), make_peer(limit=1, refresh=0.02, stale_after=1)
    make_moody(peer, misdeed)
    peer.run("slots += [moody.acquire(), gate.acquire()]")
    queue_thread(peer, make_gate("moody"), RESTORES["thread"])
    answer(peer, "is_cross = True; misbehaved.wait()", "the pressure was not asked again")

    expect_refreshes(ledger, peer, seconds=1)
    with pytest.raises(CapReached):
        gate.acquire()
    expect_refreshes(base / "moody", peer)
    answer(peer, "moody.acquire().release(); slots.pop().release()", "interactive work is held up")
    assert_wakes_waiters(peer, gate)


@each_restore
def test_the_pressure_is_asked_only_by_the_thread_that_waits_on_it(make_gate, make_peer, restore):
    peer = make_peer(with_gate=False)
    make_moody(peer)
    queue_thread(peer, make_gate("moody"), f"({restore}, threading.get_ident())[1]")
    requester = answer(peer, "level = 'ok'; waiter.result()", "the waiter never saw the pressure fall")
    assert peer.run("list(askers)") == [requester]


@each_restore
def test_an_exit_from_the_pressure_callable_reaches_the_request(make_gate, make_peer, restore):
    gate, peer = make_gate("moody"), make_peer(with_gate=False)
    make_moody(peer, MISDEEDS["exits"])
    queue_thread(peer, gate, restore)
    assert answer(peer, "is_cross = True; waiter.exception()", "the exit went elsewhere") == "SystemExit(3)"
    assert gate.status().waiting == 0


@each_misdeed
def test_a_log_handler_stops_no_refresh_and_no_other_gate(make_gate, make_peer, base, ledger, misdeed):
    gate, peer = make_gate(limit=1), make_peer(limit=1, refresh=0.02)
    peer.run(f"""
        import logging, threading
        from waiting import eventually
        heard, misbehaved, forgiven = [], threading.Event(), threading.Event()
        class Handler(logging.Handler):
            # Not `emit`, around which logging itself would hold a lock against the other gate's lines.
            def handle(self, record):
                heard.append(record.getMessage())
                if "first-junk" in record.getMessage():
                    misbehaved.set()
                    {misdeed}
        logging.getLogger("spawngate").addHandler(Handler(logging.WARNING))
        hear = lambda word: eventually(lambda: word in str(heard), within=60)
        noisy = Gate("noisy", pressure=None, refresh=0.02)
        slots += [noisy.acquire(), gate.acquire()]
    """)
    # Nobody calls the gates, so it is a refresh that finds these.
    (base / "noisy" / "first-junk").touch()
    answer(peer, "misbehaved.wait()", "the line was not delivered")

    expect_refreshes(ledger, peer)
    expect_refreshes(base / "noisy", peer)
    (ledger / "other-junk").touch()
    answer(peer, "hear('other-junk')", "the other gate's line was not delivered")
    peer.run("slots.pop().release()")
    assert_wakes_waiters(peer, gate)

    (base / "noisy" / "later-junk").touch()
    answer(peer, "forgiven.set(); hear('later-junk')", "the gate's later lines are lost")


@contextlib.contextmanager
def gil_taken(peer, interposer):
    with interposer.doing(Action.HOLD_OPEN, os.devnull):
        # A call through PyDLL keeps the GIL.
        peer.start("import ctypes; ctypes.PyDLL(None).open(os.devnull.encode(), os.O_RDONLY)")
        interposer.wait_until_held()
        yield
    peer.result()


@pytest.mark.linux
def test_an_entry_is_refreshed_without_the_gil(make_peer, interposer, ledger):
    peer = make_peer(env=interposer.env, refresh=0.02)
    peer.hold()
    with gil_taken(peer, interposer):
        expect_refreshes(ledger, peer)


@pytest.mark.linux
def test_the_end_of_a_child_is_published_without_the_gil(make_peer, interposer, sleepers, ledger):
    peer = make_peer(env=interposer.env)
    child = sleepers.take(peer.spawn())
    with gil_taken(peer, interposer):
        sleepers.end(child)
        expect_published(ledger, peer, in_use=0)


@pytest.mark.linux
def test_one_native_thread_runs_from_the_first_request_to_the_last_close(make_peer, base):
    peer = make_peer(refresh=0.02)
    assert "spawngate" not in dict(threads(peer))
    peer.run("second = Gate('second', pressure=None, refresh=0.02); slots += [gate.acquire(), second.acquire()]")
    assert peer.run("import threading; threading.active_count(), len(sys._current_frames())") == [1, 1]
    expect(lambda: [name for name, _ in threads(peer)].count("spawngate") == 1, "there is not one keeper")
    peer.run("gate.close()")
    expect_refreshes(base / "second", peer)
    peer.run("second.close()")
    expect(lambda: len(threads(peer)) == 1, "a thread outlasts the last gate")
