"""Looking at a daemon without its help. `status()` would not do: it finds out for itself what has ended."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.entries import read_entry

# For a hang. A waiter's longest nap is 30 s, so one that wakes within this was told to.
TIMEOUT = 20


def expect(condition, complaint):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(complaint)
        time.sleep(0.005)


def answer(peer, code, complaint):
    """`peer.run`, for a peer that may hang."""
    reader = ThreadPoolExecutor(1)
    reply = reader.submit(peer.run, code)
    reader.shutdown(wait=False)
    expect(reply.done, complaint)
    return reply.result()


def header(ledger, peer):
    """Of the peer's only entry there. A listing may miss an entry, but not its marker."""
    (marker,) = ledger.glob(f"{peer.pid}-*.mark")
    return json.loads(read_entry(marker.with_suffix(".held")).splitlines()[0])


def expect_refreshes(ledger, peer, seconds=0.1):
    """The span is well over a `refresh` of 0.02, so one write that was under way does not pass for it."""
    for span in (0, seconds):
        until = header(ledger, peer)["updated"] + span * 10**9
        expect(lambda until=until: header(ledger, peer)["updated"] > until, "the entry is no longer refreshed")


def expect_published(ledger, peer, in_use):
    expect(lambda: header(ledger, peer)["usage"]["in_use"] == in_use, f"the entry never said {in_use} in use")


def start_thread(peer, name, call):
    """The peer's `name` becomes the future of `call`."""
    code = f"from concurrent.futures import ThreadPoolExecutor; {name} = ThreadPoolExecutor(1).submit(lambda: {call})"
    answer(peer, code, "the daemon's other threads have stalled")


def queue_thread(peer, gate, call="gate.acquire(wait=True).release()"):
    """Gives the peer a `waiter`, and returns once `gate` sees it in the queue."""
    start_thread(peer, "waiter", call)
    expect(lambda: gate.status().waiting, "the request never joined the queue")


def expect_served(peer):
    answer(peer, "waiter.result()", "the waiter was not woken")


def threads(peer):
    """The name and the state of each, on Linux."""
    found = []
    for task in Path(f"/proc/{peer.pid}/task").iterdir():
        try:
            name, _, rest = (task / "stat").read_text().partition("(")[2].rpartition(") ")
        except (FileNotFoundError, ProcessLookupError):
            continue
        found.append((name, rest[:1]))
    return found
