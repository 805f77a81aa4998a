"""A `spawngate run` of one build binds the daemons and the commands of the other."""

import json

import pytest
from command.namespaces import needs_namespaces
from command.tools import COMMAND, HOLDER, NOTHING
from support.waiting import eventually

OWNERS = "[(o.pid, o.state, slot.weight, slot.orphan) for o in gate.status().owners for slot in o.slots]"


def test_a_run_counts_until_its_program_ends(first, second):
    asker = second.daemon(pool="jobs", limit=3)
    with first.run("--weight", "2", *HOLDER) as job:
        job.stdout.readline()
        assert asker.run(f"free(), {OWNERS}") == [1, [[job.pid, "running", 2, False]]]
        assert json.loads(second.command("status", "--json"))["pools"][0]["in_use"] == 2
    assert asker.run("free()") == 3


def test_a_run_waits_for_a_run(first, second):
    onlooker = first.daemon(pool="jobs", limit=1)
    with first.run(*HOLDER) as job:
        job.stdout.readline()
        with second.run(*NOTHING) as waiter:
            eventually(lambda: onlooker.run("gate.status().waiting") == 1)
            job.stdin.close()
    assert waiter.returncode == 0


def test_a_borrower_and_its_lender_leave_no_room(old, new):
    asker = old.daemon(pool="jobs", limit=1)
    with new.run(*COMMAND, "run", "--no-wait", *HOLDER) as job:
        assert job.stdout.readline()
        assert asker.run("ask(), gate.status().problems") == ["host_cap", []]
    assert asker.run("free()") == 1


def test_a_run_borrows_from_a_slot_of_the_release(old):
    daemon = old.daemon(pool="jobs", limit=1)
    script = ["sh", "-c", 'read cue; exec "$@"', "sh", *COMMAND, "run", "--no-wait", *NOTHING]
    assert daemon.run(f"gate.run({script!r}, input=b'go').returncode") == 0


@needs_namespaces
@pytest.mark.parametrize("fate", ["ends", "is killed"])
def test_a_run_in_another_pid_namespace_counts_as_long_as_it_lasts(old, new, fate):
    asker = old.daemon(pool="jobs", limit=2)
    with new.run(*HOLDER, prefix=["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]) as job:
        job.stdout.readline()
        assert asker.run("free(), gate.status().owners[0].state") == [1, "running"]
        if fate == "is killed":
            job.kill()
    eventually(lambda: asker.run("free()") == 2)
