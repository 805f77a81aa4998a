"""A gate that can read the ledger and not write to it still counts what it reads."""

import errno
import itertools
import os

import pytest
from faults.checks import assert_cannot_join, assert_raises_ledger_error, assert_reports
from faults.sandbox import USER
from faults.test_shortages import DISK, SHORTAGES

from .observing import expect, expect_served, start_thread

pytestmark = pytest.mark.linux

UNWRITABLE = ["bytes", "permission", "file size"]
# A gate that has joined needs no more inodes than it has.
CASES = [*itertools.product(UNWRITABLE, ["before", "meanwhile"]), ("inodes", "meanwhile")]


def queue_unseen(daemon):
    """It cannot publish that it waits."""
    start_thread(daemon, "waiter", "gate.acquire(wait=True).release()")
    expect(lambda: daemon.run("waiter.done() or gate.status().counters.waited"), "the request never waited")
    assert not daemon.run("waiter.done()")


@pytest.mark.root
@pytest.mark.parametrize(("lacking", "joined"), CASES)
def test_it_counts_the_others_slots_and_its_own(sandbox, on_small_disk, lacking, joined):
    holder, shortage = on_small_disk(), SHORTAGES[lacking]
    holder.hold(2)
    daemon = on_small_disk(with_gate=joined == "before")
    if joined == "before":
        # This one is in its last entry too, and must count once.
        daemon.hold()
    shortage.begin(sandbox, daemon)
    if joined == "meanwhile":
        daemon.run("gate = join()")
        daemon.hold()
    assert daemon.run("free()") == 1
    daemon.hold()
    assert daemon.run("free(), gate.status().in_use") == [0, 4]
    assert_reports(daemon, shortage.cause)

    queue_unseen(daemon)
    # It could not publish a release on that disk either.
    holder.kill()
    expect_served(daemon)
    assert daemon.run("free()") == 2


@pytest.mark.root
@pytest.mark.parametrize("lacking", UNWRITABLE)
def test_a_strict_gate_still_raises(sandbox, on_small_disk, lacking):
    holder, shortage = on_small_disk(), SHORTAGES[lacking]
    holder.hold(2)
    daemon = on_small_disk(on_ledger_error="raise")
    shortage.begin(sandbox, daemon)
    assert_raises_ledger_error(daemon, "gate.acquire()", shortage.cause)
    assert_raises_ledger_error(daemon, "join()", shortage.cause)


def assert_follows(holder, daemon, cause):
    """For a holder that can write, and has three slots."""
    assert daemon.run("gate = join(); free()") == 1
    holder.hold()
    assert daemon.run("free()") == 0
    queue_unseen(daemon)
    holder.run("slots.pop().release(); slots.pop().release()")
    expect_served(daemon)
    assert daemon.run("free()") == 2
    assert_reports(daemon, cause)


@pytest.mark.root
def test_in_a_read_only_sandbox_it_follows_what_the_others_do(sandbox, on_small_disk, make_daemon):
    holder, cause = on_small_disk(), os.strerror(errno.EROFS)
    holder.hold(3)
    script = f'mount --bind -o ro {DISK} {DISK}; exec setpriv --reuid={USER} --regid={USER} --clear-groups "$@"'
    options = {"prefix": [*sandbox.as_root, "unshare", "--mount", "sh", "-ec", script, "sh"], "directory": DISK}
    assert_cannot_join(make_daemon(with_gate=False, on_ledger_error="raise", **options), "raise", cause)
    assert_follows(holder, make_daemon(with_gate=False, **options), cause)


def test_under_a_limit_on_file_size_it_follows_what_the_others_do(make_daemon):
    holder, daemon, shortage = make_daemon(), make_daemon(with_gate=False), SHORTAGES["file size"]
    holder.hold(3)
    shortage.begin(None, daemon)
    assert_follows(holder, daemon, shortage.cause)
