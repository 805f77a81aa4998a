"""Real builds under `--jobs`. Each job of each tool reports to one witness."""

import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.waiting import eventually
from support.witness import Witness

from .tools import spawngate

pytestmark = pytest.mark.linux

JOBS = 6
# It runs until the test lets it go.
JOB = """#!/bin/sh
printf + >>{0}/witness
until test -e {0}/go; do sleep 0.01; done
printf - >>{0}/witness
"""
BUILDS = {
    "make": ["make", "-s"],
    "cargo": ["cargo", "check", "--quiet", "--offline"],
    "pytest": ["pytest", "-q", "-n", "auto", "-p", "xdist.plugin", "-p", "no:cacheprovider"],
    "cmake": ["cmake", "--build", "ninja"],
    "ninja": ["ninja", "-C", "ninja"],
    "ctest": ["ctest", "--test-dir", "ninja"],
    "make -j": ["make", "-sj"],
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)


@pytest.fixture
def witness(tmp_path, monkeypatch):
    """The working directory is a project for each tool."""
    for tool in ("make", "cargo", "cc", "cmake", "ninja"):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    names, job = [f"job{number}" for number in range(JOBS)], tmp_path / "job"
    write(job, JOB.format(shlex.quote(str(tmp_path))))
    write(tmp_path / "Makefile", "all: {0}\n.PHONY: {0}\n{0}:\n\t./job\n".format(" ".join(names)))
    write(tmp_path / "Cargo.toml", f"[workspace]\nresolver = '2'\nmembers = {names}\n")
    write(tmp_path / "rustc", f'#!/bin/sh\ntest -z "$CARGO_PRIMARY_PACKAGE" || {job}\nexec "$@"\n')
    for name in names:
        write(tmp_path / name / "Cargo.toml", f"[package]\nname = '{name}'\nedition = '2021'\n")
        write(tmp_path / name / "src/lib.rs", "")
    write(tmp_path / "test_jobs.py", "import os\n" + "".join(f"def test_{it}(): os.system('./job')\n" for it in names))
    targets = "".join(f"add_custom_target({name} ALL {job})\nadd_test({name} {job})\n" for name in names)
    project = "cmake_minimum_required(VERSION 3.12)\nproject(jobs NONE)\nenable_testing()\n"
    write(tmp_path / "CMakeLists.txt", project + targets)
    for name in ("MAKEFLAGS", "MFLAGS", "CARGO_TARGET_DIR", "CARGO_BUILD_JOBS", "PYTEST_XDIST_AUTO_NUM_WORKERS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RUSTC_WRAPPER", str(tmp_path / "rustc"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    yield Witness(tmp_path / "witness")
    (tmp_path / "go").touch()


def configure(generator, folder):
    subprocess.run(["cmake", "-G", generator, "-S", ".", "-B", folder], check=True, capture_output=True)


def finish(*builds):
    Path("go").touch()
    for build in builds:
        output = build.communicate()
        assert build.returncode == 0, output


@pytest.fixture
def build(start):
    return lambda tool: start("run", "--limit", "4", "--jobs", "1..4", *BUILDS[tool], start_new_session=True)


@pytest.mark.parametrize("tool", BUILDS)
def test_a_lone_build_gets_the_whole_cap(witness, build, tool):
    if "ninja" in BUILDS[tool]:
        configure("Ninja", "ninja")
    running = build(tool)
    eventually(lambda: witness.count("+") >= 4, within=40)
    finish(running)
    assert (witness.count("+"), witness.peak()) == (JOBS, 4)


def test_a_pytest_that_a_test_starts_tidies_only_the_tests_own_folder(witness, build, tmp_path):
    finish(build("pytest"))
    assert list(tmp_path.glob("pytest-of-*/pytest-0"))


def test_three_builds_share_the_cap_and_a_killed_one_returns_its_share(witness, build, make_gate):
    gate, builds = make_gate("jobs", limit=4), []
    with gate.acquire(weight=4):
        for tool in ("make", "cargo", "pytest"):
            builds.append(build(tool))
            eventually(lambda: gate.status().waiting == len(builds))
    eventually(lambda: witness.count("+") >= 4, within=40)
    assert {it.name: it.in_use for it in gate.status().owners if it.in_use} == {"make": 2, "cargo": 1, "pytest": 1}
    builds.append(build("make"))
    eventually(lambda: gate.status().waiting == 1)
    assert witness.peak() == 4
    # The two jobs that die with it cannot say so.
    witness.see("--")
    os.killpg(builds.pop(0).pid, signal.SIGKILL)
    eventually(lambda: witness.count("+") >= 6)
    finish(*builds)
    assert (witness.count("+"), witness.peak()) == (2 + 3 * JOBS, 4)


def test_a_make_whose_recipes_call_cmake_keeps_to_its_share(witness, start):
    folders = [f"build{number}" for number in range(4)]
    for folder in folders:
        configure("Unix Makefiles", folder)
    write(Path("Makefile"), "all: {0}\n.PHONY: {0}\n{0}:\n\tcmake --build $@\n".format(" ".join(folders)))
    running = start("run", "--jobs", "4", "make", "-s")
    eventually(lambda: witness.count("+") >= 4, within=40)
    finish(running)
    assert (witness.count("+"), witness.peak()) == (4 * JOBS, 4)


@pytest.mark.parametrize(
    ("command", "variables"),
    [(["sh", "-c", "make clean all"], {}), (["make", "clean", "all"], {}), (["make", "both"], {"MAKEFLAGS": "-j1"})],
    ids=["in a script", "as the program", "with a lower number"],
)
def test_a_make_that_must_be_serial_keeps_its_product(witness, command, variables):
    write(Path("Makefile"), "both: clean all\nall:\n\ttouch product\nclean:\n\tsleep 0.3; rm -f product\n")
    spawngate("run", "--jobs", "4", *command, env=variables)
    assert Path("product").exists()


def test_cargo_keeps_to_a_lower_number_in_its_configuration(witness, build):
    write(Path(".cargo/config.toml"), "[build]\njobs = 2\n")
    running = build("cargo")
    eventually(lambda: witness.count("+") >= 2, within=40)
    finish(running)
    assert (witness.count("+"), witness.peak()) == (JOBS, 2)
