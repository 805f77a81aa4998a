"""`--jobs` and `cpus`."""

import os

import pytest
from support.waiting import eventually

from .tools import NOTHING, PYTHON, pools, spawngate

JOBS = [*PYTHON, "import os, sys; print(os.environ['SPAWNGATE_JOBS'], flush=True); sys.stdin.read()"]


@pytest.mark.parametrize(("jobs", "granted"), [("1..3", "3"), ("2..9", "4"), ("3", "3"), ("9", "4"), (" 1 .. 2 ", "2")])
def test_the_program_is_told_its_share(jobs, granted):
    program = [*PYTHON, "import os, sys; print(os.environ['SPAWNGATE_JOBS'], sys.argv[1])", "{jobs}"]
    assert spawngate("run", "--limit", "4", "--jobs", jobs, *program).stdout.split() == [granted] * 2


def test_it_takes_what_is_free_and_leaves_each_waiter_behind_it_its_least(make_gate, start):
    gate, jobs = make_gate("jobs", limit=6), []
    with gate.acquire():
        with gate.acquire(weight=5):
            for wanted in ("1..6", "2..6", "1..6"):
                jobs.append(start("run", "--jobs", wanted, *JOBS))
                eventually(lambda: gate.status().waiting == len(jobs))
        assert [job.stdout.readline() for job in jobs] == ["2\n", "2\n", "1\n"]
        spawngate("run", "--no-wait", "--jobs", "1..6", *NOTHING, code=75)


def test_doctor_knows_the_variable():
    spawngate("doctor", env={"SPAWNGATE_JOBS": "2"})


@pytest.mark.linux
def test_cpus_are_the_cores_that_the_process_may_use():
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert spawngate("run", "--jobs", "1..cpus", *JOBS, input="", **pinned).stdout == "1\n"
    assert spawngate("run", "--jobs", "2..CPUS", *JOBS, input="", **pinned).stdout == "2\n"
    assert "the cap of 1" in spawngate("run", "--limit", "cpus", "--weight", "2", *NOTHING, code=2, **pinned).stderr
    assert pools("jobs", env={"SPAWNGATE_MAX_JOBS": " cpus\r"}, **pinned)[0]["limit"] == 1
    assert spawngate("limit", "jobs", "cpus", **pinned).stdout == "jobs: 1 (saved for this machine)\n"


def jobs_of(*flags, cores, **variables):
    return spawngate(
        "run",
        *flags,
        *PYTHON,
        "import os; print(os.environ['SPAWNGATE_JOBS'])",
        env={"SPAWNGATE_CPUS": cores, **variables},
    )


@pytest.mark.parametrize("value", ["auto", " AUTO ", "cpus", "1..cpus"])
@pytest.mark.parametrize("cores", [" 3 ", "300"])
def test_the_cores_can_be_set_and_no_default_cap_bounds_a_build(value, cores):
    assert jobs_of("--jobs", value, cores=cores).stdout == f"{int(cores)}\n"


@pytest.mark.parametrize("cores", ["0", "many", "1,000", "9999"])
def test_cores_that_are_not_valid_are_ignored_with_a_warning(cores):
    done = jobs_of("--jobs", "auto", cores=cores)
    assert done.stdout == jobs_of("--jobs", "auto", cores=None).stdout
    assert f'ignoring SPAWNGATE_CPUS="{cores}": it must be' in done.stderr


def test_auto_keeps_to_a_cap_of_its_own_pool():
    assert jobs_of("--jobs", "auto", cores=8, SPAWNGATE_MAX_BUILDS=3, SPAWNGATE_MAX_JOBS=2).stdout == "3\n"
