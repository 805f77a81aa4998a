"""Landlock can allow every write in a folder, and yet no move of a file from one folder to another."""

import ctypes
import subprocess
import sys

import pytest
from command.tools import COMMAND, spawngate, unwrapped
from support.waiting import eventually

from .checks import files_in
from .sandbox import Unavailable

CONFINE = """
import ctypes, os, struct, sys
libc, writes = ctypes.CDLL(None), 0x1FF2
rules = libc.syscall(444, struct.pack("Q", writes), 8, 0)
for place in sys.argv[1], "/dev":
    assert libc.syscall(445, rules, 1, struct.pack("=Qi", writes, os.open(place, os.O_PATH)), 0) == 0
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, rules, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture
def confined(tmp_path):
    """A prefix for a command that may write only in a folder."""
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 1:
        raise Unavailable("needs Landlock")
    return lambda folder=tmp_path: [sys.executable, "-IS", "-c", CONFINE, str(folder)]


def test_a_daemon_is_counted_and_what_it_leaves_is_removed(confined, make_daemon, make_gate, ledger):
    daemon = make_daemon(prefix=confined(), on_ledger_error="raise")
    daemon.hold(3, memory="1M")
    with make_gate(limit=4) as gate:
        assert (gate.status().in_use, gate.status().problems, daemon.run("warned")) == (3, (), [])
        daemon.kill()
        [entry] = ledger.glob(f"{daemon.pid}-*.held")
        entry.with_suffix(".tmp").touch()
        assert gate.status().in_use == 0
    assert files_in(ledger) == []


def test_a_long_queue_of_commands_is_served(confined, make_gate, sleepers):
    gate = make_gate("jobs", limit=1)
    with gate.acquire():
        command = [*confined(), *COMMAND, "run", "--quiet", "--on-ledger-error", "raise", "true"]
        waiters = [sleepers.keep(subprocess.Popen(command)) for _ in range(12)]
        eventually(lambda: gate.status().waiting == 12)
    assert [waiter.wait() for waiter in waiters] == [0] * 12


@pytest.mark.parametrize("has_ledger", [True, False])
def test_doctor_finds_out_by_trying(confined, make_gate, tmp_path, has_ledger):
    has_ledger and make_gate()
    spawngate("doctor", prefix=confined())
    (tmp_path / "work").mkdir()
    report = spawngate("doctor", prefix=confined(tmp_path / "work"), code=1).stdout
    assert "a claim from here would not be counted" in unwrapped(report)
