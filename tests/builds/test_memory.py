"""Builds whose jobs are held to memory."""

import os
import shlex
import sys

import pytest
from command.tools import NOTHING, pools, spawngate
from support.cgroups import MIB, inside, limit_memory, oom_kills
from support.waiting import eventually

from .project import shares, write

pytestmark = pytest.mark.linux


def share_and_promise(pool="builds"):
    """The promise is in MiB."""
    slots = [slot for owner in pools(pool)[0]["owners"] for slot in owner["slots"]]
    return sum(slot["weight"] for slot in slots), sum(slot["memory"] or 0 for slot in slots) / MIB


@pytest.fixture
def steps(project, cgroup):
    """A make of eight steps of 300 MB, in 1.5 GB. Returns a prefix for its command."""
    step = "import mmap, time; held = mmap.mmap(-1, 300_000_000, mmap.MAP_PRIVATE | mmap.MAP_POPULATE); time.sleep(0.5)"
    project.with_jobs(8)
    write(project.job, f'#!/bin/sh -e\nprintf + >>witness\n{sys.executable} -ISc "{step}"\nprintf - >>witness\n')
    limit_memory(cgroup, 1_500_000_000 // MIB)
    return shlex.join(inside(cgroup))


@pytest.mark.parametrize("line", ["spawngate run --jobs 8 --memory-per-job 350M -- make -s", "make -s -j8"])
def test_eight_large_steps_run_three_at_a_time(cgroup, project, shims, steps, line):
    assert project.finish(project.start(f"{steps} {line}")) == (8, 3)
    assert oom_kills(cgroup) == 0


def test_the_same_steps_get_kills_if_the_shims_leave_memory_out(slow_tools, cgroup, project, shims, steps):
    project.run(f"{steps} make -s -j8", SPAWNGATE_MEMORY_PER_JOB="0")
    assert oom_kills(cgroup)


def test_share_and_promise_move_together_with_the_memory_and_the_cores(project, make_gate, whole):
    other = make_gate("other", mode="observe")
    with other.acquire(memory="600M"):
        build = project.start("LASTS=0.2 spawngate run --jobs auto --memory-per-job 200M -- make -s many")
        project.wait_for_jobs(2)
        assert share_and_promise() == (2, 400)
    eventually(lambda: share_and_promise() == (5, 1000))
    with other.acquire(memory="300M"):
        eventually(lambda: share_and_promise() == (3, 600))
    project.start("spawngate run --jobs auto -- sleep 60", SPAWNGATE_CPUS=16)
    eventually(lambda: share_and_promise() == (4 + 8, 800))
    assert shares()[build.pid] == 4


@pytest.mark.parametrize(("size", "expected"), [(None, (3, 1024)), ("300M", (4, 900)), ("2G", (1, 0)), ("0", (8, 0))])
def test_under_a_shim_each_job_but_the_first_promises_its_size(project, shims, whole, size, expected):
    project.start("ninja", SPAWNGATE_MEMORY_PER_JOB=size)
    project.wait_for_jobs(expected[0])
    assert share_and_promise() == expected


def test_with_no_memory_free_a_shim_never_waits_and_an_idle_make_still_starts_its_second_job(
    project, shims, whole, make_gate
):
    os.mkfifo("meet")
    write("meeting.mk", "api:\n\techo up >meet\nweb:\n\tcat meet\n")
    with make_gate("other").acquire(memory=whole(1)):
        assert project.run("make -s -j2 -f meeting.mk api web") == ("up\n", "", 0)
        spawngate("run", "--jobs=auto", "--memory-per-job=1M", "--no-wait", *NOTHING, code=75)


def test_a_shim_inside_a_build_takes_that_ones_size_for_each_job(project, shims, whole):
    build = project.start(
        """spawngate run --jobs auto --memory-per-job 200M -- sh -c 'make -sj"$SPAWNGATE_JOBS"; true'"""
    )
    project.wait_for_jobs(5)
    assert project.finish(build) == (10, 5)


def test_a_build_with_items_keeps_the_share_that_it_was_given_names_for(project):
    write(project.folder / "Makefile", "all:\n\t@echo $(SPAWNGATE_ITEMS) $(SPAWNGATE_JOBSERVER)\n")
    assert project.run("spawngate run --jobs auto --items a,b,c -- make") == ("a,b,c\n", "", 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--memory-per-job 1G", "needs argument --jobs"),
        ("--jobs 2 --memory-per-job 1M --memory 1M", "not allowed with argument --memory"),
        ("--jobs 2 --memory-per-job auto", "must be a size"),
        ("--jobs 2..4 --memory-per-job 600M", "--memory-per-job: for a share of 2, memory must be at most 1 GiB"),
    ],
)
def test_a_mistake_is_one_line(whole, options, said):
    [line] = spawngate("run", *options.split(), *NOTHING, code=2).stderr.splitlines()
    assert said in line
