"""A project for each build tool, whose jobs report to one witness."""

import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from command.tools import environment, pools
from support.waiting import eventually
from support.witness import Witness

# It lasts until the test lets it go, or for $LASTS seconds if that is set and the test has not.
JOB = """#!/bin/sh
printf + >>{0}/witness
if test -n "$LASTS"; then test -e {0}/go || sleep "$LASTS"; else until test -e {0}/go; do sleep 0.05; done; fi
printf - >>{0}/witness
"""
# For a make whose jobs keep ending, so that its share can shrink.
FLOWING = "LASTS=0.2 make -s -j32 many"


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)


def shares(pool="builds"):
    """The weight of each build, by its pid."""
    return {owner["pid"]: owner["in_use"] for status in pools(pool) for owner in status["owners"] if owner["in_use"]}


class Project:
    def __init__(self, folder, stack):
        self.folder, self.job, self._stack = folder, folder / "job", stack
        self.witness = Witness(folder / "witness")
        write(self.job, JOB.format(shlex.quote(str(folder))))
        stack.callback((folder / "go").touch)

    def with_jobs(self, count):
        folder, job, names = self.folder, self.job, [f"job{number}" for number in range(count)]
        many = " ".join(f"job{number}" for number in range(400))
        write(folder / "Makefile", f"all: {' '.join(names)}\nmany: {many}\n.PHONY: {many}\n{many}:\n\t./job\n")
        write(folder / "build.ninja", "rule job\n  command = ./job\n" + "".join(f"build {it}_: job\n" for it in names))
        write(folder / "Cargo.toml", f"[workspace]\nresolver = '2'\nmembers = {names}\n")
        write(folder / "rustc", f'#!/bin/sh\ntest -z "$CARGO_PRIMARY_PACKAGE" || {job}\nexec "$@"\n')
        write(folder / "go.mod", "module jobs\n\ngo 1.19\n")
        go_test = f'import ("os/exec"; "testing")\nfunc TestJob(t *testing.T) {{ exec.Command("{job}").Run() }}\n'
        for name in names:
            write(folder / name / "Cargo.toml", f"[package]\nname = '{name}'\nedition = '2021'\n")
            write(folder / name / "src/lib.rs", "")
            write(folder / name / "job_test.go", f"package {name}\n{go_test}")
        write(
            folder / "test_jobs.py", "import os\n" + "".join(f"def test_{it}(): os.system('./job')\n" for it in names)
        )
        targets = "".join(f"add_custom_target({name} ALL {job})\nadd_test({name} {job})\n" for name in names)
        header = "cmake_minimum_required(VERSION 3.12)\nproject(jobs NONE)\nenable_testing()\n"
        write(folder / "CMakeLists.txt", header + targets)
        return self

    def configure(self, generator, folder):
        subprocess.run(["cmake", "-G", generator, "-S", ".", "-B", folder], check=True, capture_output=True)

    def start(self, line, **variables):
        """The last command of the line takes the shell's place. All that it starts ends with the test."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"env": environment(variables), "text": True, "start_new_session": True}
        build = self._stack.enter_context(subprocess.Popen(["bash", "-c", line], **streams, **options))
        self._stack.callback(self.kill, build)
        return build

    def run(self, line, **variables):
        build = self.start(line, **variables)
        return (*build.communicate(), build.returncode)

    def kill(self, build):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.pid, signal.SIGKILL)
        build.wait()

    def wait_for_jobs(self, count):
        eventually(lambda: self.witness.count("+") - self.witness.count("-") >= count, within=40)

    def finish(self, *builds):
        """Lets every job go. Returns how many there were, and the most at once."""
        (self.folder / "go").touch()
        for build in builds:
            output = build.communicate()
            assert build.returncode == 0, output
        return self.witness.count("+"), self.witness.peak()
