"""What one trial of the self-test works with: a pool of its own, and processes that end with it."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from .. import Gate

_TIMEOUT_SECONDS = 15.0
_PRELUDE = "import os, sys, time, spawngate\ngate = spawngate.Gate({!r}, limit={}, on_ledger_error='raise')\n"
_EXECUTABLE = Path(__file__).parents[1] / ("_spawngate.exe" if sys.platform == "win32" else "_spawngate")
# It ends with its input, so nothing outlives a self-test that is killed.
IDLE = [sys.executable, "-S", "-c", "print('ready', flush=True); import sys; sys.stdin.read()"]


class Failed(Exception):
    pass


class NotHere(Exception):
    pass


def require(is_kept: object, otherwise: str) -> None:
    if not is_kept:
        raise Failed(otherwise)


def await_(condition: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        require(time.monotonic() < deadline, otherwise)
        time.sleep(0.005)


class Process(subprocess.Popen[bytes]):
    def tell(self) -> None:
        assert self.stdin
        self.stdin.write(b"\n")

    def hear(self) -> str:
        assert self.stdout
        line = self.stdout.readline()
        require(line, "a process ended before it answered")
        return line.decode().strip()

    def finish(self) -> int:
        """Also ends those that have inherited its input."""
        assert self.stdin
        self.stdin.close()
        return self.wait()


class Rig(ExitStack):
    def __init__(self, pool: str, folder: str) -> None:
        super().__init__()
        self._pool = pool
        self.scratch = Path(folder, pool)
        self.scratch.mkdir()

    def gate(self, limit: int) -> Gate:
        return self.enter_context(Gate(self._pool, limit=limit, on_ledger_error="raise"))

    def daemon(self, limit: int, code: str) -> Process:
        """`code` has a `gate`."""
        return self._start([sys.executable, "-u", "-c", _PRELUDE.format(self._pool, limit) + code])

    def run(self, limit: int, program: list[str]) -> Process:
        return self._start([str(_EXECUTABLE), "run", "--pool", self._pool, "--limit", str(limit), "--", *program])

    def complaints(self) -> list[str]:
        """The end of what its processes wrote to standard error."""
        with suppress(FileNotFoundError):
            return (self.scratch / "errors").read_text(errors="replace").splitlines()[-12:]
        return []

    def _start(self, command: list[str]) -> Process:
        with open(self.scratch / "errors", "ab") as errors:
            pipe = subprocess.PIPE
            process = Process(command, 0, stdin=pipe, stdout=pipe, stderr=errors, cwd=self.scratch)
        self.enter_context(process)
        self.callback(process.kill)
        # First, since on Windows a pipe cannot be closed while a thread still waits to read it.
        assert process.stdin
        self.callback(process.stdin.close)
        return process
