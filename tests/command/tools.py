"""Calling the command as a user would."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

BY_PYTHON = [sys.executable, "-m", "spawngate"]
# Under Wine the package is not installed.
COMMAND = [found] if (found := shutil.which("spawngate", path=sysconfig.get_path("scripts"))) else BY_PYTHON
PYTHON = [sys.executable, "-IS", "-c"]
NOTHING = [*PYTHON, "pass"]
# It says its pid, and runs until its input closes.
HOLDER = [*PYTHON, "import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"]

HOSTILE = 'a\x1b[2J\x07\r\n"q"\\\u202e\x9b\x7f\tz'


def environment(changes=None):
    merged = {**os.environ, "LC_ALL": "C.UTF-8", "PYTHONUTF8": "1", "COLUMNS": None, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def spawngate(*words, env=None, prefix=(), code=0, command=COMMAND, **options):
    """The finished process, which must have exited with `code` and shown no traceback."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
    done = subprocess.run([*prefix, *command, *words], env=environment(env), **options)
    assert "Traceback" not in (done.stderr or "")
    assert done.returncode == code, f"{done.stdout}{done.stderr}"
    return done


def pools(*words, **options):
    return json.loads(spawngate("status", "--json", *words, **options).stdout)["pools"]


def logged(*words, **options):
    return [json.loads(line) for line in spawngate("log", "--json", *words, **options).stdout.splitlines()]


def log_folder(tmp_path, pool="terminals"):
    [folder] = (tmp_path / "saved").glob(f"logs/*/{pool}")
    return folder


def files_in(folder):
    return [name for _, _, names in os.walk(folder) for name in names]


def unwrapped(text):
    return " ".join(text.split())


def is_inert(text):
    return all(line.isprintable() for line in text.split("\n"))
