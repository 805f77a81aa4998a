"""Both ends of the socket by which compare.py has two runs of the benchmarks take turns."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

BENCHES = Path(__file__).parent


class Side:
    """The pytest plugin. It says what it has loaded and collected, then takes a turn for each line that it hears."""

    def __init__(self, descriptor, report):
        os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptor) as connection:
            self._stream = connection.makefile("rw")
        self._report = report

    def _say(self, value):
        print(json.dumps(value), file=self._stream, flush=True)

    def _wait(self):
        if not self._stream.readline():
            pytest.exit("compare.py has ended")

    def give_way(self):
        self._say(None)
        self._wait()

    def pytest_collection_modifyitems(self, items):
        kind = lambda item: getattr(item, "callspec", None) and item.callspec.params.get("kind")  # noqa: E731
        items[:] = [item for item in items if kind(item) in (None, "Spawngate")]

    def pytest_collection_finish(self, session):
        from spawngate import _native

        self._say([_native.__file__, [item.name for item in session.items]])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item):
        self._wait()
        self._report.costs.clear()
        result = yield
        if not item.session.testsfailed:
            self._say(self._report.costs)
        return result

    def pytest_unconfigure(self):
        self._stream.close()


class Run:
    """A run of the benchmarks under one interpreter."""

    def __init__(self, python, keywords):
        self._python = python
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with ours, theirs:
            options = ["-qx", "--timeout=600", "--benchmark-quiet", "-p", "no:cacheprovider", f"-k={keywords}"]
            command = [python, "-m", "pytest", BENCHES, *options, f"--turns={theirs.fileno()}"]
            streams = {"stdout": self._output, "stderr": self._output, "pass_fds": [theirs.fileno()]}
            self._process = subprocess.Popen(command, cwd=BENCHES.parent, **streams)
            self._stream = ours.makefile("rw")

    def cases(self):
        loaded, names = self._hear()
        if not Path(loaded).is_relative_to(self._python.parents[1]):
            raise SystemExit(f"{self._python} has loaded another build: {loaded}")
        return names

    def take_turn(self):
        """The costs of a case if the turn has finished it, or else None."""
        print(file=self._stream, flush=True)
        return self._hear()

    def _hear(self):
        if line := self._stream.readline():
            return json.loads(line)
        self._process.wait()
        self._output.seek(0)
        raise SystemExit(f"{self._output.read()}\nThe benchmarks failed under {self._python}")

    def close(self):
        self._stream.close()
        self._process.wait()
        self._output.close()
