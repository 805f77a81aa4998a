"""A `run` inside a `run`."""

import shlex
import sys

import pytest
from support.waiting import eventually
from support.witness import Witness

from .namespaces import SANDBOX, needs_namespaces
from .tools import COMMAND, HOLDER, NOTHING, PYTHON, pools, spawngate

RUN = [*COMMAND, "run"]
JOBS = [*PYTHON, "import os; print(os.environ['SPAWNGATE_JOBS'])"]
# It says that it runs, waits for a line, and then runs its arguments.
ON_CUE = [*PYTHON, "import subprocess, sys; print(flush=True); input(); sys.exit(subprocess.call(sys.argv[1:]))"]


def together(start, *runs):
    """Each outer run starts its step once all of them hold their slots."""
    jobs = [start("run", *outer, *ON_CUE, *step) for outer, step in runs]
    for job in jobs:
        job.stdout.readline()
    return list(map(cue, jobs))


def cue(job):
    print(file=job.stdin, flush=True)
    return job


def detached(script):
    """A shell script that waits for a cue, runs `script` in a process whose parent has ended, and waits for another."""
    return f"read cue; ( (sleep 0.2; {script}) & ); read cue"


def test_two_runs_that_fill_the_pool_finish_their_gated_steps(start):
    jobs = together(start, *[(["--limit", "2"], [*RUN, *PYTHON, "print('ran')"])] * 2)
    assert [job.communicate() for job in jobs] == [("ran\n", "")] * 2


def test_a_borrower_lends_in_turn_and_all_count_once(start):
    job = start("run", "--limit", "1", *RUN, "--no-wait", *RUN, "--no-wait", *HOLDER)
    job.stdout.readline()
    [pool] = pools()
    assert pool["in_use"] == sum(owner["in_use"] for owner in pool["owners"]) == 1
    assert sorted(slot["borrowed"] for owner in pool["owners"] for slot in owner["slots"]) == [0, 1, 1]
    assert "1 borrowed" in spawngate("status").stdout
    spawngate("run", "--no-wait", *NOTHING, code=75)


def test_with_room_in_the_pool_it_takes_a_slot_of_its_own(start):
    start("run", "--limit", "2", *RUN, *HOLDER).stdout.readline()
    assert pools()[0]["in_use"] == 2


def test_a_slot_in_another_pool_lends_nothing(jobs):
    with jobs.acquire():
        spawngate("run", "--pool", "other", *RUN, "--no-wait", *NOTHING, code=75)


def test_it_borrows_from_the_slot_of_a_daemons_child(jobs):
    # The input is written once the child is tied.
    assert jobs.run([*ON_CUE, *RUN, "--no-wait", *NOTHING], input=b"\n").returncode == 0


def test_a_daemons_child_that_looks_before_it_is_tied_borrows_once_it_is(jobs, start):
    with jobs.acquire() as slot:
        job = start("run", *NOTHING)
        eventually(lambda: jobs.status().waiting == 1)
        slot.started(job.pid)
        assert job.wait() == 0


@pytest.mark.unix
@pytest.mark.parametrize("pool", [[], ["--orca", "--directory", "orca"]], ids=["jobs", "orca"])
def test_each_unit_serves_one_borrower_at_a_time(start, tmp_path, pool):
    witness = Witness(tmp_path / "witness")
    work = "printf + >>witness; until test -e go; do sleep 0.01; done; printf - >>witness"
    step = shlex.join([*RUN, *pool, "--limit", "3", "sh", "-c", work])
    script = f"read cue; for each in 1 2 3 4 5; do {step} & done; wait"
    jobs = [start("run", *pool, "--limit", "3", "--weight", it, "sh", "-c", script, cwd=tmp_path) for it in "12"]
    eventually(lambda: [it["in_use"] for it in pools(*pool, cwd=tmp_path)] == [3])
    for job in jobs:
        cue(job)
    eventually(lambda: witness.count("+") == 3 and len(pools(*pool, cwd=tmp_path)[0]["owners"]) == 12)
    (tmp_path / "go").touch()
    assert [job.communicate() for job in jobs] == [("", "")] * 2
    assert (witness.count("+"), witness.peak()) == (10, 3)


@pytest.mark.unix
def test_a_borrower_that_outlives_its_lender_counts_in_its_place(jobs, start, sleepers):
    job = start("run", "sh", "-c", f"{shlex.join(RUN)} sh -c 'echo $$; exec sleep 300' & wait")
    inner = sleepers.take(int(job.stdout.readline()))
    job.kill()
    job.wait()
    assert jobs.status().in_use == 1
    sleepers.end(inner)
    assert jobs.status().in_use == 0


def test_an_elastic_borrower_gets_what_its_lender_has():
    assert spawngate("run", "--limit", "3", "--jobs", "1..3", *RUN, "--jobs", "1..8", *JOBS).stdout == "3\n"


def test_one_that_asks_for_more_than_the_cap_gets_what_its_lender_has_with_a_warning():
    done = spawngate("run", "--limit", "3", "--weight", "2", *RUN, "--jobs", "4..5", *JOBS)
    assert done.stdout == "2\n"
    [warning] = done.stderr.splitlines()
    assert warning.startswith("spawngate: 4 slots of jobs can never be free or lent here, so it takes the 2 of")


def test_two_that_each_need_the_others_slot_finish(start):
    jobs = together(start, *[(["--limit", "2"], [*RUN, "--jobs", "2", *JOBS])] * 2)
    ended = sorted(job.communicate() for job in jobs)
    assert ended[0][0] == "1\n"
    assert all(("can never be free" in warning) == (said == "1\n") for said, warning in ended)


def test_a_lowered_cap_does_not_deadlock_it(start):
    job = start("run", "--weight", "3", *ON_CUE, *RUN, *NOTHING)
    job.stdout.readline()
    spawngate("limit", "jobs", "1")
    assert job.communicate("\n") == ("", "")
    assert job.returncode == 0


def test_a_python_gate_borrows_as_a_command_does():
    program = "import spawngate, sys; spawngate.Gate('jobs', limit=1).run([sys.executable, '-c', 'print(1)'])"
    assert spawngate("run", "--limit", "1", sys.executable, "-c", program).stdout == "1\n"


@pytest.mark.unix
def test_a_member_of_a_followed_group_borrows_after_the_leader_has_ended(start):
    step = shlex.join([*RUN, *PYTHON, "print('ran')"])
    job = start("run", "--limit=1", "--follow-group", "sh", "-c", f"exec 3<&0; (read cue <&3; {step}) &")
    job.wait()
    spawngate("run", "--no-wait", *NOTHING, code=75)
    assert cue(job).stdout.read() == "ran\n"
    eventually(lambda: pools("jobs")[0]["in_use"] == 0)


@pytest.mark.unix
def test_a_process_that_has_detached_borrows_for_as_long_as_the_slot_is_held(start):
    step = shlex.join([*RUN, "--no-wait", *NOTHING])
    job = start("run", "--limit=1", "sh", "-c", detached(f'{step}; echo $? "$SPAWNGATE_SLOTS"'))
    code, names = cue(job).stdout.readline().split()
    assert code == "0"
    job.communicate()
    start("run", "--limit=1", *HOLDER).stdout.readline()
    spawngate("run", "--no-wait", *NOTHING, env={"SPAWNGATE_SLOTS": names}, code=75)


@needs_namespaces
def test_a_sandbox_borrows_from_the_slots_around_it():
    spawngate("run", "--limit=1", *SANDBOX, *RUN, "--no-wait", *SANDBOX, *RUN, "--no-wait", *NOTHING)


@pytest.mark.parametrize("names", ["", "junk", "1-2-3," * 2_000, "\x1b[2J"], ids=lambda it: ascii(it[:8]))
def test_names_of_no_slot_lend_nothing(jobs, names):
    with jobs.acquire():
        spawngate("run", "--no-wait", *NOTHING, env={"SPAWNGATE_SLOTS": names}, code=75)
    spawngate("run", "--no-wait", *NOTHING, env={"SPAWNGATE_SLOTS": names})
