"""Real processes for tests. Each is ended by its own id."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from .waiting import eventually

# It runs until it is ended, and ends by itself if a test never does.
SLEEP = [sys.executable, "-IS", "-c", "import time; time.sleep(300)"] if os.name == "nt" else ["sleep", "300"]


class PeerError(Exception):
    """What a peer's code raised: `kind` is the name of its class."""

    def __init__(self, kind, text):
        super().__init__(f"{kind}: {text}")
        self.kind, self.text = kind, text


class Peer:
    """A Python process that runs the code it is sent, with `spawngate`'s names, `SLEEP` and a list `slots`."""

    def __init__(self, prefix=(), env=None):
        command = [*prefix, sys.executable, str(Path(__file__).with_name("peer_main.py")), json.dumps(SLEEP)]
        environment = {name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.pid = self.process.pid

    def start(self, code):
        """Sends code without waiting for it."""
        self.process.stdin.write(json.dumps(code).encode() + b"\n")
        self.process.stdin.flush()

    def result(self):
        """The value of the last expression of the code that was started."""
        line = self.process.stdout.readline()
        assert line, "the peer has ended"
        value, error = json.loads(line)
        if error:
            raise PeerError(*error)
        return value

    def run(self, code):
        self.start(code)
        return self.result()

    def hold(self, count=1, **request):
        """Takes slots, and makes them live."""
        self.run(f"for _ in range({count}): slots.append(gate.acquire(**{request!r})); slots[-1].started()")

    def spawn(self, **options):
        """The pid of a new sleeping child. Give it to `Sleepers.take` to have it ended."""
        return self.run(f"slots.append(gate.popen(SLEEP, **{options!r})); slots[-1].pid")

    def kill(self, *, reap=True):
        self.process.kill()
        if reap:
            self.process.wait()
        else:
            eventually(lambda: has_ended(self.pid))

    def stop(self):
        process = psutil.Process(self.pid)
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)

    def go_on(self):
        psutil.Process(self.pid).resume()

    def exit(self):
        """A normal interpreter exit."""
        self.process.stdin.close()
        assert self.process.wait() == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdout.close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Sleepers:
    def __init__(self):
        self._children = []
        self._others = {}

    def start(self, **options):
        return self.keep(subprocess.Popen(SLEEP, **options))

    def keep(self, popen):
        """Takes charge of a child of this process."""
        self._children.append(popen)
        return popen

    def take(self, pid):
        """Takes charge of a process that one of the test's peers started."""
        self._others[pid] = psutil.Process(pid)
        return pid

    def end(self, pid):
        """Ends a process that was taken. psutil checks that the pid is still that process."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._others[pid].kill()
            eventually(lambda: has_ended(pid))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self._children:
            with child:
                child.kill()
        for pid in self._others:
            self.end(pid)


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def open_descriptors(pid, kind):
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))
    return sum(kind in link for link in links if not link.startswith("/"))


def read_to_the_end(master):
    """On macOS a terminal's program cannot exit while its output, or the echo of its input, is unread."""
    with contextlib.suppress(OSError):
        while os.read(master, 4096):
            pass
