"""A program closes every descriptor, and its own get the numbers. All anonymous ones share an inode."""

from pathlib import Path

import pytest

from .observing import expect, expect_published, expect_served, queue_thread, threads

pytestmark = pytest.mark.linux

TOUCHED = "{number: [was, now] for number, was in states.items() if (now := lookalikes.state(number)) != was}"


@pytest.mark.parametrize(
    ("kind", "is_waiting"),
    [*((kind, True) for kind in ("eventpoll", "eventfd", "inotify", "pipe", "same")), ("same", False)],
)
def test_the_gate_leaves_them_alone_and_works_on(make_gate, make_peer, sleepers, ledger, tmp_path, kind, is_waiting):
    gate, peer = make_gate(limit=2), make_peer(limit=2)
    peer.run(f"sys.path.append({str(Path(__file__).parent)!r}); import lookalikes")
    child, slot = sleepers.take(peer.spawn()), gate.acquire()
    if is_waiting:
        queue_thread(peer, gate)
        expect(lambda: "inotify" in peer.run("list(map(lookalikes.kind_of, lookalikes.NUMBERS))"), "nothing watches")
    peer.run(f"states = lookalikes.take_over({kind!r}, {str(tmp_path)!r})")

    try:
        if not is_waiting:
            queue_thread(peer, gate)
        slot.release()
        expect_served(peer)
        sleepers.end(child)
        expect_published(ledger, peer, in_use=0)

        child = sleepers.take(peer.spawn())
        with gate.acquire():
            queue_thread(peer, gate)
            sleepers.end(child)
            expect_served(peer)
        peer.run("gate.close()")
        expect(lambda: "spawngate" not in dict(threads(peer)), "the keeper outlasts the last gate")
    finally:
        # Also after another failure, of which this would be the cause.
        assert peer.run(TOUCHED) == {}


def test_a_child_is_seen_to_end_when_only_its_watch_was_closed(make_peer, sleepers, ledger):
    peer = make_peer(limit=1)
    peer.run(f"sys.path.append({str(Path(__file__).parent)!r}); import lookalikes")
    child = sleepers.take(peer.spawn())
    (number,) = peer.run("[number for number in lookalikes.NUMBERS if lookalikes.kind_of(number) == 'pidfd']")
    peer.run(f"os.close({number})")
    sleepers.end(child)
    expect_published(ledger, peer, in_use=0)
