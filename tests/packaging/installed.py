"""A user's own environment, which has nothing of the checkout's."""

import os
import shutil
import subprocess
import sys
import venv

from support.manual import ROOT

MAIN_JOB = ROOT / "docs/examples/three_daemons.py"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} exits with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def built(pattern):
    [path] = (ROOT / "dist").glob(pattern)
    return path


def as_user(scripts, *command, **options):
    variables = {name: value for name, value in os.environ.items() if name.startswith("SPAWNGATE_")}
    return output_of(*command, env={**variables, "PATH": f"{scripts}{os.pathsep}{os.defpath}"}, **options)


def check_command(scripts):
    assert (scripts / "spawngate").read_bytes().startswith(b"\x7fELF")
    status = as_user(scripts, "spawngate", "run", "--limit", "1", "--", "spawngate", "status", "jobs")
    assert status.startswith("jobs: 1 of 1 in use")


def check_shims(scripts, folder, upgrade, uninstall):
    """They run the command that is installed now, and without one they are not in the way."""
    (folder / "Makefile").write_text("all:\n\t@echo jobs: $$SPAWNGATE_JOBS\n")
    line = as_user(scripts, "spawngate", "shims", "install", folder / "shims")

    def build():
        return as_user(scripts, "sh", "-c", f"{line}SPAWNGATE_CPUS=3 make -j8", cwd=folder)

    assert build() == "jobs: 3\n"
    with open(folder / "shims/make", "rb") as old:
        output_of(*upgrade)
        assert not os.path.samestat(os.fstat(old.fileno()), os.stat(folder / "shims/make"))
    assert build() == "jobs: 3\n"
    output_of(*uninstall)
    assert build() == "jobs:\n"


class Environment:
    def __init__(self, folder, requirement):
        self.folder = folder
        self.python = folder / "venv/bin/python"
        venv.create(folder / "venv", symlinks=True)
        output_of(sys.executable, "-m", "pip", "--python", self.python, "install", "--no-cache-dir", requirement)

    def run(self, *command):
        return as_user(self.python.parent, *command, cwd=self.folder)

    def check_main_job(self):
        assert self.run("python", "-c", "import spawngate; print(spawngate.__file__)").startswith(str(self.folder))
        self.run("python", shutil.copy(MAIN_JOB, self.folder))
        assert self.run("python", "-m", "spawngate", "run", "--", "echo", "it ran") == "it ran\n"
        check_command(self.python.parent)
