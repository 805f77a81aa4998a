"""Real builds under `--jobs` with a number."""

from pathlib import Path

import pytest
from support.waiting import eventually

from .project import shares, write

pytestmark = pytest.mark.linux

JOBS = 10
UP_TO_FOUR = "spawngate run --limit 4 --jobs 1..4 --"
CARGO, PYTEST = "cargo check --quiet --offline", "pytest -n auto"


@pytest.mark.parametrize("tool", ["make -s", "make -sj", "cmake --build ninja", "ninja", "ctest --test-dir ninja"])
def test_a_lone_build_gets_the_whole_cap(project, tool):
    if tool.endswith(" ninja"):
        project.configure("Ninja", "ninja")
    build = project.start(f"{UP_TO_FOUR} {tool}")
    project.wait_for_jobs(4)
    assert project.finish(build) == (JOBS, 4)


def test_a_pytest_that_a_test_starts_tidies_only_the_tests_own_folder(project, tmp_path):
    project.finish(project.start(f"{UP_TO_FOUR} {PYTEST}"))
    assert list(tmp_path.glob("pytest-of-*/pytest-0"))


def test_three_builds_share_the_cap_and_a_killed_one_returns_its_share(project, make_gate):
    gate, builds = make_gate("jobs", limit=4), []
    with gate.acquire(weight=4):
        for tool in ("make -s -j {jobs}", CARGO, PYTEST):
            builds.append(project.start(f"{UP_TO_FOUR} {tool}"))
            eventually(lambda: gate.status().waiting == len(builds))
    project.wait_for_jobs(4)
    assert shares("jobs") == {builds[0].pid: 2, builds[1].pid: 1, builds[2].pid: 1}
    builds.append(project.start(f"{UP_TO_FOUR} make -s"))
    eventually(lambda: gate.status().waiting == 1)
    assert project.witness.peak() == 4
    # The two jobs that die with it cannot say so.
    project.witness.see("--")
    project.kill(builds.pop(0))
    eventually(lambda: project.witness.count("+") >= 6)
    assert project.finish(*builds) == (2 + 3 * JOBS, 4)


def test_a_make_whose_recipes_call_cmake_keeps_to_its_share(project):
    folders = [f"build{number}" for number in range(4)]
    for folder in folders:
        project.configure("Unix Makefiles", folder)
    write("Makefile", "all: {0}\n.PHONY: {0}\n{0}:\n\tcmake --build $@\n".format(" ".join(folders)))
    build = project.start("spawngate run --jobs 4 make -s")
    project.wait_for_jobs(4)
    assert project.finish(build) == (4 * JOBS, 4)


@pytest.mark.parametrize(
    "line",
    ["{} sh -c 'make clean all'", "{} make clean all", "MAKEFLAGS=-j1 {} make both"],
    ids=["in a script", "as the program", "with a lower number"],
)
def test_a_make_that_must_be_serial_keeps_its_product(project, line):
    write("Makefile", "both: clean all\nall:\n\ttouch product\nclean:\n\tsleep 0.3; rm -f product\n")
    assert project.run(line.format("spawngate run --jobs 4"))[2] == 0
    assert Path("product").exists()


def test_cargo_keeps_to_a_lower_number_in_its_configuration(project):
    write(".cargo/config.toml", "[build]\njobs = 2\n")
    build = project.start(f"{UP_TO_FOUR} {CARGO}")
    project.wait_for_jobs(2)
    assert project.finish(build) == (JOBS, 2)
