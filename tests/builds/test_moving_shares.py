"""Real builds that share 8 cores, or a cap."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from command.tools import spawngate
from support.waiting import eventually

from .project import FLOWING, shares, write

pytestmark = pytest.mark.linux

JOBS = 10
CARGO = "cargo check --quiet --offline"


def helper_of(build):
    own = psutil.Process(build.pid).environ()["SPAWNGATE_DIR"]
    candidates = psutil.process_iter(["name", "environ"])
    [helper] = [
        it
        for it in candidates
        if it.info["name"] == "spawngate-keep" and (it.info["environ"] or {}).get("SPAWNGATE_DIR") == own
    ]
    return helper


@pytest.mark.parametrize(
    ("line", "peak"),
    [
        ("make -s -j32", 8),
        ("make -s -j", 8),
        ("make -s -j2", 2),
        ("MAKEFLAGS=-j32 make -s", 8),
        ("spawngate run --jobs auto -- make -s", 8),
        (CARGO, 8),
        (f"{CARGO} -j 3", 3),
        ("ninja", 8),
        ("cmake --build with-ninja", 8),
        ("cmake --build with-make -j", 8),
        ("pytest -n auto", 8),
    ],
)
def test_a_lone_build_runs_a_job_on_each_core_or_what_it_asked_for(project, shims, line, peak):
    if line.startswith("cmake"):
        project.configure(*(("Ninja", "with-ninja") if "ninja" in line else ("Unix Makefiles", "with-make")))
    # Each worker is given two tests at first.
    project.with_jobs(jobs := 16 if "pytest" in line else JOBS)
    build = project.start(line)
    project.wait_for_jobs(peak)
    assert shares()[build.pid] == peak
    assert project.finish(build) == (jobs, peak)


def test_status_and_limit_name_a_cap_only_if_one_is_set(project, shims):
    project.start("make -s -j3")
    project.wait_for_jobs(3)
    shown = spawngate("status", "builds").stdout
    assert shown.startswith("builds: 3 in use, no cap\n")
    assert "4096" not in shown
    assert spawngate("limit", "builds").stdout.startswith("builds: no cap")
    assert spawngate("limit", "builds", "4").stdout.startswith("builds: 4 (saved")
    assert spawngate("status", "builds").stdout.startswith("builds: 3 of 4 in use\n")


def test_a_lone_go_test_runs_a_job_on_each_core(slow_tools, project, shims):
    build = project.start("go test -count=1 ./...")
    project.wait_for_jobs(8)
    assert project.finish(build) == (JOBS, 8)


@pytest.mark.parametrize(("prefix", "pool"), [("", "builds"), ("spawngate run --jobs 1..cpus --", "jobs")])
def test_three_makes_divide_the_cores_and_the_last_gets_them_all(project, shims, prefix, pool):
    builds = []
    for _ in range(3):
        builds.append(project.start(FLOWING.replace("make", f"{prefix} make")))
        eventually(lambda: builds[-1].pid in shares(pool))
    eventually(lambda: sum(now := shares(pool).values()) == 8 and min(now) >= 2)
    assert project.witness.peak() <= 16
    for build in builds[:2]:
        project.kill(build)
    eventually(lambda: shares(pool) == {builds[2].pid: 8})
    project.finish(builds[2])


def test_three_cargos_stay_within_twice_the_cores(project, shims):
    builds = []
    for number, running in enumerate((8, 12, 14)):
        builds.append(project.start(f"{CARGO} --target-dir target{number}"))
        project.wait_for_jobs(running)
    jobs, peak = project.finish(*builds)
    assert jobs == 3 * JOBS
    assert peak <= 16


def test_a_command_beside_six_builds_that_give_nothing_back_does_not_wait(project, shims):
    for count in range(1, 7):
        project.start("spawngate run --jobs auto -- ./job")
        project.wait_for_jobs(count)
    assert sorted(shares().values()) == [1, 1, 2, 2, 4, 8]
    assert spawngate("run", "--jobs", "auto", "--no-wait", "printenv", "SPAWNGATE_JOBS").stdout == "1\n"
    assert project.run("LASTS=0 make -s -j8") == ("", "", 0)


def test_an_idle_cargo_run_gives_its_share_back_and_takes_no_cores_from_others(project, shims):
    write("job0/src/main.rs", "fn main() { std::thread::park() }")
    server = project.start("LASTS=0 cargo run --quiet --offline -p job0")
    eventually(lambda: shares() == {server.pid: 8})
    eventually(lambda: shares() == {server.pid: 2})
    assert spawngate("run", "--jobs", "auto", "printenv", "SPAWNGATE_JOBS").stdout == "8\n"


@pytest.mark.parametrize(
    ("then", "cap", "idle", "peak"), [("+make -s", None, 2, 8), ("ninja", None, 2, 8), ("+make -s", 4, 1, 4)]
)
def test_a_build_that_was_idle_gets_its_share_again(project, shims, then, cap, idle, peak):
    os.mkfifo("wake")
    write("outer.mk", f"all:\n\tread line <wake\n\t{then}\n")
    build = project.start("make -s -j8 -f outer.mk", SPAWNGATE_MAX_BUILDS=cap)
    eventually(lambda: shares() == {build.pid: idle})
    Path("wake").write_text("\n")
    project.wait_for_jobs(peak)
    assert project.finish(build) == (JOBS, peak)


def test_under_a_cap_a_short_make_does_not_wait_for_a_long_one(project, shims):
    spawngate("limit", "builds", "4")
    long = project.start(FLOWING)
    project.wait_for_jobs(4)
    short = project.start("LASTS=0.2 make -s -j8 many")
    eventually(lambda: shares() == {long.pid: 2, short.pid: 2})
    assert project.run("LASTS=0.1 make -s -j8 job1 job2 job3") == ("", "", 0)
    assert long.poll() is None
    assert project.finish(long, short)[1] == 4


@pytest.mark.parametrize("recipe", ["ninja", "$(MAKE) -s -j8", CARGO])
def test_under_a_cap_builds_inside_a_make_run_on_its_tokens(project, shims, recipe):
    write("outer.mk", f"all: a b c\na b:\n\t./job\nc:\n\t{recipe}\n")
    build = project.start("make -s -j8 -f outer.mk", SPAWNGATE_MAX_BUILDS=4)
    project.wait_for_jobs(4)
    assert project.finish(build) == (JOBS + 2, 4)


def test_a_nested_build_returns_the_tokens_of_the_one_around_it_when_it_is_killed(project, shims):
    write("outer.mk", "all:\n\t-spawngate run --jobs auto -- sh -c 'echo $$SPAWNGATE_JOBS; kill -9 $$$$'\n\t$(MAKE)\n")
    build = project.start("make -s -j8 -f outer.mk")
    project.wait_for_jobs(8)
    assert build.stdout.readline() == "8\n"
    assert project.finish(build) == (JOBS, 8)


def test_a_build_that_outlives_the_one_around_it_gets_a_share_of_its_own(project, shims):
    write("outer.mk", "all:\n\tmake -s -j8 2>/dev/null &\n\tuntil test -s witness; do sleep 0.05; done\n")
    assert project.start("make -s -j2 -f outer.mk").wait() == 0
    project.wait_for_jobs(8)


@pytest.mark.parametrize("options", ["", "-C . -fMakefile", "--directory=job0 --file ../Makefile"])
def test_a_number_in_the_makefile_does_not_beat_the_callers(project, shims, options):
    write("Makefile", "MAKEFLAGS += -j9\n" + Path("Makefile").read_text().replace("./job", str(project.job)))
    build = project.start(f"make -s -j2 {options}")
    project.wait_for_jobs(2)
    assert project.finish(build) == (JOBS, 2)


def test_a_nested_build_has_the_share_around_it_and_leaves_the_rest_of_the_pool(project):
    inner = "spawngate run --jobs 1..6 -- sh -c 'echo $SPAWNGATE_JOBS; exec ./job'"
    write("script", f"#!/bin/sh\n{inner}\n")
    build = project.start("spawngate run --limit 8 --jobs 1..6 -- ./script")
    assert build.stdout.readline() == "6\n"
    assert spawngate("run", "--no-wait", "--jobs", "1..8", "printenv", "SPAWNGATE_JOBS").stdout == "2\n"
    project.finish(build)


@pytest.mark.parametrize(
    ("outer", "jobs"), [("--jobs auto", 8), ("--jobs 3 --pool builds", 3), ("--jobs 3", 3), ("--pool builds", 8)]
)
def test_only_a_build_bounds_the_builds_inside_it(project, outer, jobs):
    inner = "spawngate run --no-wait --jobs auto -- printenv SPAWNGATE_JOBS"
    assert project.run(f"spawngate run {outer} -- {inner}") == (f"{jobs}\n", "", 0)


def test_a_build_keeps_its_jobs_through_a_sigterm_for_its_helper_and_ends_without_one(project, shims, tmp_path):
    build = project.start(FLOWING, TMPDIR=tmp_path)
    project.wait_for_jobs(8)
    helper = helper_of(build)
    helper.send_signal(signal.SIGTERM)
    eventually(lambda: project.witness.count("+") >= 70)
    project.wait_for_jobs(8)
    helper.kill()
    assert project.finish(build) == (400, 8)


def test_a_jobserver_leaves_no_file_and_one_that_cannot_be_made_leaves_a_fixed_share(project, shims, tmp_path):
    (tmp_path / "temporary").mkdir()
    build = project.start("make -s -j32", TMPDIR=tmp_path / "temporary")
    project.wait_for_jobs(8)
    assert os.listdir("temporary")
    project.kill(build)
    eventually(lambda: not os.listdir("temporary"))
    project.witness.path.write_text("")
    build = project.start("make -s -j32", TMPDIR=tmp_path / "missing")
    assert "the share is fixed" in build.stderr.readline()
    project.wait_for_jobs(8)
    assert project.finish(build) == (JOBS, 8)
