import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from .tools import COMMAND, environment


@pytest.fixture
def start():
    """Starts the command with pipes. It is ended with the test, and so is whatever it started."""
    with contextlib.ExitStack() as stack:

        def start(*words, env=None, prefix=(), **options):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = [*prefix, *COMMAND, *words]
            process = subprocess.Popen(command, env=environment(env), encoding="utf-8", **{**pipes, **options})
            stack.enter_context(process)
            stack.callback(end_family, process)
            return process

        yield start


@pytest.fixture
def terminal():
    """Starts a program on a pty of its own."""
    from .terminal import Terminal

    with contextlib.ExitStack() as stack:

        def terminal(*command, **options):
            opened = Terminal(command, **options)
            stack.callback(opened.hang_up)
            stack.callback(end_family, opened.process)
            return opened

        yield terminal


@pytest.fixture
def jobs(make_gate):
    """A gate with one slot, in the default pool of `spawngate run`."""
    return make_gate("jobs", limit=1, name="builder")


class Clock:
    """That of the commands which are given `env`."""

    def __init__(self, library, path):
        path.touch()
        self._path, self.env = path, {"LD_PRELOAD": library, "SKIP_AHEAD": path}

    def skip_to(self, seconds):
        os.truncate(self._path, seconds)


@pytest.fixture
def clock(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = tmp_path / "skip_ahead.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("skip_ahead.c")], check=True)
    return Clock(library, tmp_path / "skipped")


def end_family(process):
    """Kills a process and its descendants.

    On Windows, a child whose parent is killed while starting it stays suspended for ever. So a test that has just
    freed a slot for a waiting command must wait for that command, and not leave it to this function.
    """
    if process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.kill()
    process.wait()
