"""What `spawngate run` says while it waits."""

import os
import select
import signal

import pytest
from support.waiting import eventually

from .tools import COMMAND

pytestmark = pytest.mark.unix


def next_line(job):
    assert select.select([job.stderr], [], [], 20)[0]
    return job.stderr.readline()


@pytest.mark.linux
def test_without_a_terminal_it_speaks_after_30_s_and_then_each_minute(jobs, start, clock):
    with jobs.acquire():
        elder = start("run", "true")
        eventually(lambda: jobs.status().waiting == 1)
        job = start("run", "true", env=clock.env)
        eventually(lambda: jobs.status().waiting == 2)
        quiet = start("run", "--quiet", "true", env=clock.env)
        eventually(lambda: jobs.status().waiting == 3)
        for seconds in (15, 30, 75, 100):
            clock.skip_to(seconds)
            if seconds in (30, 100):
                what, _, where = next_line(job).partition("; ")
                assert what == f"spawngate: waiting for a slot in jobs: 1 of 1 in use, 1 by builder (pid {os.getpid()})"
                assert where.startswith("place 2 of 3 in the queue, after ")
                assert int(where.split()[-2]) >= seconds
            else:
                # Longer than it sleeps between two looks.
                assert not select.select([job.stderr], [], [], 0.7)[0]
    assert [it.communicate() for it in (elder, job, quiet)] == [("", "")] * 3


def test_a_message_that_nobody_reads_does_not_end_the_wait(jobs, start):
    with jobs.acquire():
        reader, writer = os.pipe()
        os.close(reader)
        job = start("run", "echo", "ran", env={"SPAWNGATE_MODE": "loud"}, stderr=writer)
        os.close(writer)
        eventually(lambda: jobs.status().waiting)
    assert job.stdout.read() == "ran\n"


def test_at_a_terminal_it_says_what_it_waits_for(terminal, jobs):
    with jobs.acquire():
        screen = terminal(*COMMAND, "run", "echo", "ran")
        expected = f"spawngate: waiting for a slot in jobs: 1 of 1 in use, 1 by builder (pid {os.getpid()})\r\n"
        assert screen.until("\n") == expected
    assert screen.rest() == "ran\r\n"


def test_it_says_when_it_is_the_budget_or_the_queue_that_holds_it_up(terminal, make_peer):
    daemon = make_peer(pool="jobs", limit=9, mode="observe")
    daemon.hold(8, intent="automation")
    automatic = terminal(*COMMAND, "run", "--intent", "automation", "true")
    assert "waiting for the automatic budget in jobs: 8 of 8 live" in automatic.until("\n")
    assert "waiting for 2 slots" in terminal(*COMMAND, "run", "--weight", "2", "true").until("\n")
    assert "waiting for its turn" in terminal(*COMMAND, "run", "true").until("\n")


def test_ctrl_c_ends_a_wait_quietly(terminal, jobs):
    with jobs.acquire():
        screen = terminal(*COMMAND, "run", "echo", "ran")
        screen.until("\n")
        screen.type("\x03")
        assert screen.rest() in ("", "^C")
        assert screen.process.wait() == -signal.SIGINT


def test_quiet_silences_it_at_a_terminal_too(terminal, jobs):
    with jobs.acquire():
        screen = terminal(*COMMAND, "run", "--quiet", "echo", "ran")
        eventually(lambda: any(waiter.age > 0.6 for owner in jobs.status().owners for waiter in owner.waiters))
    assert screen.rest() == "ran\r\n"
