"""Builds through the shims: real compiles on this machine's cores, and jobs that only sleep as if it had 8."""

import os
import shlex
import statistics
import subprocess
import time
from functools import partial

import pytest
from builds.project import FLOWING, Project, write
from spawngate import Gate
from support.waiting import eventually
from timing import SPAWNGATE, helpers, idle_share, microseconds, time_of

CORES = len(os.sched_getaffinity(0))

FUNCTION = """
int count_{0}(const char *text, char **found, int most) {{
    int count = 0;
    for (const char *end; count < most && (end = strchr(text, 'a' + {0})); text = end + 1)
        if (asprintf(&found[count], "%.*s", (int)(end - text), text) > {0}) count++;
    return count;
}}
"""


def c_project(folder, files, functions):
    """Returns the command that compiles all of it."""
    source = "#include <stdio.h>\n#include <string.h>\n" + "".join(map(FUNCTION.format, range(functions)))
    for number in range(files):
        write(folder / f"{number}.c", source)
    return ["make", "-sBC", folder, "CFLAGS=-O2 -D_GNU_SOURCE", *(f"{number}.o" for number in range(files))]


@pytest.fixture
def shims(folder):
    """A PATH that has them first."""
    subprocess.run([SPAWNGATE, "shims", "install", folder / "shims"], check=True, capture_output=True)
    return f"{folder}/shims:{os.environ['PATH']}"


@pytest.fixture
def project(folder, stack, shims, monkeypatch):
    monkeypatch.chdir(folder)
    for name, value in (("PATH", shims), ("SPAWNGATE_CPUS", 8), ("RUSTC_WRAPPER", folder / "rustc")):
        monkeypatch.setenv(name, str(value))
    return Project(folder, stack).with_jobs(24)


@pytest.mark.parametrize("call", [pytest.param("make", marks=pytest.mark.headline), "make -j2"])
def test_what_a_shim_adds(folder, shims, timer, report, monkeypatch, call):
    monkeypatch.delenv("SPAWNGATE_SAVED_DIR")
    write(folder / "Makefile", "all:\n")

    def with_path(path):
        run = partial(subprocess.run, [*call.split(), "-sC", folder], env={**os.environ, "PATH": path}, check=True)
        return partial(microseconds, run)

    times, plain = timer.against(with_path(shims), with_path(os.environ["PATH"]), 400)
    took = statistics.median(times)
    figure = f"{(took - plain) / 1000:.2f} ms more, {took / plain:.2f} times {plain / 1000:.2f} ms"
    report.add(f"`{call}` with nothing to do, through its shim", figure, took / plain, "times")


@pytest.mark.uninterrupted
def test_three_builds_at_once(folder, shims, stack, timer, report):
    makes = [c_project(folder / name, 12 * CORES, functions=20) for name in "abc"]
    project = Project(folder, stack)
    write(folder / "cc", f'#!/bin/sh\nprintf + >>{folder}/witness; cc "$@" && printf - >>{folder}/witness\n')
    os.mkfifo(folder / "tokens")
    tokens = stack.enter_context((folder / "tokens").open("r+b", buffering=0))
    # Each make has one job without a token.
    tokens.write(b"+" * (CORES - 1))
    shared = {"MAKEFLAGS": f"-j --jobserver-auth={tokens.fileno()},{tokens.fileno()}"}
    ways = {
        "through the shims": ([f"-j{CORES}"], {"PATH": shims}),
        "with one shared jobserver": ([], shared),
        "with no limit": ([f"-j{CORES}"], {}),
    }

    def build(words, variables):
        project.witness.path.write_text("")
        options = {"env": {**os.environ, **variables}, "pass_fds": [tokens.fileno()]}
        start = time.monotonic()
        builds = [subprocess.Popen([*make, f"CC={folder}/cc", *words], **options) for make in makes]
        assert [it.wait() for it in builds] == [0] * 3
        return time.monotonic() - start, project.witness.peak()

    rounds = timer.once(lambda: [{how: build(*way) for how, way in ways.items()} for _ in range(7)])
    took = {how: statistics.median(it[how][0] for it in rounds) for how in ways}
    for how in ways:
        ratio, peak = took[how] / took["with one shared jobserver"], max(it[how][1] for it in rounds)
        figure = f"{ratio:.2f} times the jobserver's: {took[how]:.1f} s, at most {peak} compilers"
        report.add(f"three C builds at once {how}", figure, ratio, "times")


@pytest.mark.uninterrupted
@pytest.mark.parametrize("tool", ["make -s -j32", "cargo check -q --offline --target-dir target{}"])
def test_three_builds_against_the_ideal(project, timer, report, tool):
    def build_all():
        builds = [project.start(tool.format(number), LASTS=1) for number in range(3)]
        assert [it.wait() for it in builds] == [0] * 3

    ratio = timer.once(lambda: microseconds(build_all)) / 1e6 / (project.witness.count("+") / 8)
    figure = f"{ratio:.2f} times the ideal, at most {project.witness.peak()} jobs"
    report.add(f"three builds of {tool.split()[0]} with 24 jobs of 1 s, on 8 cores", figure, ratio, "times")


@pytest.mark.uninterrupted
def test_how_soon_a_share_moves(folder, project, stack, timer, report):
    gate = stack.enter_context(Gate("builds", limit=4096, name="looking"))

    def share(build):
        return next((owner.in_use for owner in gate.status().owners if owner.pid == build.pid), 0)

    def seconds_until(condition):
        return microseconds(lambda: eventually(condition)) / 1e6

    def measure():
        builds = [project.start(FLOWING) for _ in range(6)]
        eventually(lambda: all(map(share, builds)))
        took = {"a seventh make beside six has run": time_of("env", "LASTS=0", "make", "-sj8", "job0")() / 1e6}
        for build in builds[2:]:
            project.kill(build)
        eventually(lambda: [share(it) for it in builds[:2]] == [4, 4])
        project.kill(builds[1])
        took["a killed build's share has gone to another"] = seconds_until(lambda: share(builds[0]) == 8)
        project.kill(builds[0])
        write("job0/src/main.rs", "fn main() { println!(); std::thread::park() }")
        server = project.start("cargo run -q --offline -p job0", LASTS=0)
        server.stdout.readline()
        took["an idle `cargo run` holds 2"] = seconds_until(lambda: share(server) == 2)
        return took, idle_share(helpers(folder))

    took, used = timer.once(measure)
    for case, seconds in took.items():
        report.add(f"until {case}", f"{seconds:.2f} s", seconds, "s")
    report.add("the helper of an idle `cargo run`", f"{used:.2%} of a core", used, "cores")


@pytest.mark.uninterrupted
@pytest.mark.parametrize("started", [CORES, 16 * CORES])
@pytest.mark.parametrize("functions", [1, 20])
def test_a_build_whose_compiler_is_gated(folder, timer, report, functions, started):
    files = 24 * CORES
    make = c_project(folder, files, functions)
    gated = shlex.join([SPAWNGATE, "run", "--limit", str(CORES), "--", "cc"])
    times, plain = timer.against(time_of(*make, f"-j{started}", f"CC={gated}"), time_of(*make, f"-j{CORES}"), 9)
    ratio, each = statistics.median(times) / plain, plain * CORES / files / 1000
    case = f"{files} files of {'one function' if functions == 1 else f'{functions} functions'}"
    report.add(
        f"{case}, `make -j{started}` with a gated compiler against `make -j{CORES}`",
        f"{ratio:.2f} times, at {each:.0f} ms a file",
        ratio,
        "times",
    )
