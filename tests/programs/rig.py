"""Real servers for the tests, and a count of their children that owes nothing to the ledger."""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
from support.manual import EXAMPLES
from support.processes import has_ended
from support.waiting import eventually

HERE = Path(__file__).parent
# Before an example, it puts that out of reach of the pressure on the test machine.
CALM = "import functools, spawngate; spawngate.Gate = functools.partial(spawngate.Gate, pressure=None)"


class Servers:
    """Each runs in `folder`, finds the examples on its path, and is ended with all that it started."""

    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *command, **variables):
        path = os.pathsep.join(map(str, [EXAMPLES, HERE]))
        environment = {**os.environ, "HOME": str(self._folder), "PYTHONPATH": path, **variables}
        options = {"cwd": self._folder, "env": environment, "stdin": subprocess.DEVNULL, "start_new_session": True}
        self._started.append(subprocess.Popen(list(map(str, command)), **options))
        return self._started[-1]

    def python(self, *arguments, **variables):
        return self.start(sys.executable, *arguments, **variables)

    def close(self):
        for server in reversed(self._started):
            if server.poll() is None:
                # Stopped first, so that it replaces nothing.
                (process := psutil.Process(server.pid)).suspend()
                for member in [*process.children(recursive=True), process]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
            server.wait()


class Ffmpegs:
    """Puts `ffmpeg_main.py` on the path as ffmpeg, and reads what each one wrote."""

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        folder.mkdir()
        (folder / "log").touch()
        (folder / "ffmpeg").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{HERE}/ffmpeg_main.py" "{folder}"\n')
        (folder / "ffmpeg").chmod(0o700)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def _log(self):
        return [tuple(map(int, line.split())) for line in (self._folder / "log").read_text().splitlines()]

    def started(self):
        return [pid for pid, _ in self._log()]

    def running(self):
        return [pid for pid in self.started() if not has_ended(pid)]

    def peak(self):
        return max((seat for _, seat in self._log()), default=0)

    def let_finish(self):
        """Until now each has hung. From now on each is short."""
        (self._folder / "finish").touch()

    def close(self):
        self.let_finish()
        eventually(lambda: not self.running())


def connect(path):
    """A connection to a server of the test's, once it listens."""
    connection = None

    def is_connected():
        nonlocal connection
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(path)):
            connection.close()
        return connection.fileno() != -1

    eventually(is_connected, within=40)
    return connection


def fetch(path, method="GET", url="/", headers=None):
    """The status and the text of one HTTP request to a unix socket."""
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = connect(path)
        connection.request(method, url, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def slots(gate):
    return [slot for owner in gate.status().owners for slot in owner.slots]


def orphans(gate):
    return {slot.pid for slot in slots(gate) if slot.orphan}


def assert_is_paused_with_the_cure(gate, *, unless):
    assert ["call gate.close()" in pause.reason for pause in gate.status().pauses] == ([] if unless else [True])
