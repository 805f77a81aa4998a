"""Real builds at once, and the recipes of docs/builds.md. Each job of each tool reports to one witness."""

import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.manual import ROOT
from support.waiting import eventually
from support.witness import Witness

from .tools import environment, pools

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
    targets = "".join(f"add_custom_target({name} ALL {job})\n" for name in names)
    write(tmp_path / "CMakeLists.txt", f"cmake_minimum_required(VERSION 3.12)\nproject(jobs NONE)\n{targets}")
    for name in ("MAKEFLAGS", "MFLAGS", "CARGO_TARGET_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RUSTC_WRAPPER", str(tmp_path / "rustc"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    yield Witness(tmp_path / "witness")
    (tmp_path / "go").touch()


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
    if tool == "cmake":
        subprocess.run(["cmake", "-G", "Ninja", "-S", ".", "-B", "ninja"], check=True, capture_output=True)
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


@pytest.fixture
def with_shims(witness, sleepers, tmp_path):
    """Starts a command in a shell that has followed the recipe, but for a cap of 2 whatever the machine."""
    recipe = ROOT / "docs/examples/install_shims.sh"
    # Each installs shims of its own. While one is being replaced, another shell would find the tool itself.
    script = f'home=$HOME HOME={tmp_path}/home-$$; cd {ROOT}; . {recipe}; HOME=$home; cd {tmp_path}; exec "$@"'

    def start(*command):
        options = {"env": environment({"SPAWNGATE_MAX_JOBS": 2}), "stderr": subprocess.STDOUT}
        shell = subprocess.Popen(["sh", "-ec", script, "sh", *command], stdout=subprocess.PIPE, **options)
        assert shell.stdout.readline().startswith(b"jobs: 2")
        return sleepers.keep(shell)

    return start


def test_shims_put_each_tool_under_the_cap(witness, with_shims):
    builds = [with_shims(*BUILDS[tool]) for tool in ("make", "cargo", "pytest")]
    eventually(lambda: witness.count("+") >= 2 and len(pools("jobs")[0]["owners"]) == 3, within=40)
    finish(*builds)
    assert (witness.count("+"), witness.peak()) == (3 * JOBS, 2)


def test_the_compilers_shim_bounds_a_build_that_names_its_own_number_of_jobs(witness, with_shims, tmp_path):
    write(tmp_path / "wrapper", f'#!/bin/sh\n{tmp_path}/job\nexec "$@"\n')
    write(tmp_path / "one.c", "int one(void) { return 1; }\n")
    objects = " ".join(f"{number}.o" for number in range(JOBS))
    write(tmp_path / "Makefile", f".PHONY: all\nall: {objects}\n%.o: one.c\n\tgcc -wrapper ./wrapper -S $< -o $@\n")
    running = with_shims("make", "-s", f"-j{JOBS}")
    eventually(lambda: witness.count("+") >= 2 and pools("jobs")[0]["waiting"] == JOBS - 2)
    finish(running)
    assert (len(list(tmp_path.glob("*.o"))), witness.peak()) == (JOBS, 2)


def test_a_shim_without_its_tool_says_so(tmp_path):
    (tmp_path / "no-such-tool").symlink_to(ROOT / "docs/examples/shim.sh")
    done = subprocess.run(["no-such-tool"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (127, "no-such-tool: not found\n")
