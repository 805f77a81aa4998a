"""`spawngate wait`."""

import os

from support.waiting import eventually

from .tools import HOLDER, spawngate


def test_it_returns_only_when_nothing_is_held_and_nobody_waits(jobs, start):
    with jobs.acquire():
        queued, waiting = start("run", *HOLDER), start("wait", "jobs")
        eventually(lambda: jobs.status().waiting)
        said = spawngate("wait", "jobs", "--timeout", "200ms", code=75).stderr
        assert said == f"spawngate: jobs still has 1 in use and 1 waiting; see builder (pid {os.getpid()})\n"
    assert queued.stdout.readline()
    spawngate("wait", "jobs", "--timeout", "0.3", code=75)
    assert waiting.poll() is None
    queued.stdin.close()
    assert (waiting.wait(), waiting.stdout.read(), waiting.stderr.read()) == (0, "", "")
    spawngate("wait", "jobs", "--timeout", "0")


def test_a_waiter_alone_and_an_orphan_alone_keep_it_waiting(make_peer, sleepers):
    daemon = make_peer()
    orphan = sleepers.take(daemon.spawn())
    daemon.kill()
    spawngate("wait", "terminals", "--timeout=0", code=75)
    sleepers.end(orphan)
    spawngate("wait", "terminals")
    make_peer().start("gate.pause(); gate.acquire(intent='automation', wait=True, defer=False)")
    eventually(lambda: "1 waiting" in spawngate("status").stdout)
    spawngate("wait", "terminals", "--timeout=0", code=75)


def test_a_ledger_that_cannot_be_counted_is_not_taken_for_an_empty_one(base):
    base.touch()
    assert "the ledger cannot be used" in spawngate("wait", "jobs", code=1).stderr


def test_a_mistyped_pool_is_not_taken_for_an_idle_one(jobs):
    assert spawngate("wait", "jbos", code=2).stderr == "spawngate: jbos: no such pool; the pools are jobs\n"
    jobs.close()
    assert spawngate("wait", "jobs").stderr == ""


def test_mistakes():
    assert "name the pool" in spawngate("wait", code=2).stderr
    assert "must be a time such as" in spawngate("wait", "jobs", "--timeout", "soon", code=2).stderr
