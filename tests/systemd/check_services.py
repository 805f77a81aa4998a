"""`spawngate run` as a service's command."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support.processes import has_ended
from support.waiting import eventually
from units import run, shown, start, status, systemctl

SLOWLY = {"within": 120}
MYDAEMON = """#!/bin/sh
[ "$1" = --foreground ] && exec sleep infinity
setsid sleep infinity &
echo $! >"$2"
"""


def test_the_self_test():
    assert "Passed" in run("spawngate doctor --self-test")


@pytest.fixture
def install():
    """Starts one of the manual's units, and returns the pid of its daemon."""
    Path("/usr/local/bin/mydaemon").write_text(MYDAEMON)
    Path("/usr/local/bin/mydaemon").chmod(0o755)

    def install(example):
        shutil.copy(Path(__file__).with_name("examples") / example, "/run/systemd/system/mydaemon.service")
        systemctl("daemon-reload")
        systemctl("start", "mydaemon")
        return eventually(daemon_pid, **SLOWLY)

    yield install
    systemctl("stop", "mydaemon")


def daemon_pid():
    pid = int(shown("mydaemon", "MainPID"))
    return pid if pid and not has_ended(pid) and psutil.Process(pid).name() == "sleep" else None


def helper():
    [found] = (it for it in psutil.process_iter() if it.name() == "spawngate-keep" and not has_ended(it.pid))
    return found


@pytest.mark.parametrize("example", ["foreground.service", "forking.service"])
def test_a_daemon_is_restarted_after_each_crash(install, example):
    pid = install(example)
    for _ in range(3):
        os.kill(pid, signal.SIGSEGV)
        pid = eventually(lambda crashed=pid: (now := daemon_pid()) != crashed and now, **SLOWLY)
    assert status("daemons")["in_use"] == (example == "foreground.service")
    systemctl("stop", "mydaemon")
    assert (shown("mydaemon", "Result"), status("daemons")["owners"]) == ("success", [])


def test_the_hardened_unit_is_counted_and_writes_the_log(install):
    pid = install("hardened.service")
    eventually(lambda: status("daemons")["owners"][0]["slots"][0]["age"] > 5, **SLOWLY)
    systemctl("stop", "mydaemon")
    lines = map(json.loads, run("spawngate log daemons --json").splitlines())
    assert [(line["event"], line["reason"]) for line in lines if line["pid"] == pid] == [("ran", None)]


def test_a_unit_stops_after_its_program_has_left_it():
    # The shell stays the unit's main process, so the stop does not reach the program.
    script = "spawngate run --pool movers sh -c 'echo $$; exec sleep infinity' & wait"
    with start(script, TimeoutStopSec=30) as service:
        pid = int(service.stdout.readline())
        unit, keeper = Path(f"/proc/{pid}/cgroup").read_text().strip().rpartition("/")[2], helper()
        # As a browser or a terminal does, which moves itself into a scope of its own.
        (elsewhere := Path("/sys/fs/cgroup/elsewhere")).mkdir()
        (elsewhere / "cgroup.procs").write_text(str(pid))
        systemctl("stop", unit)
        assert (has_ended(keeper.pid), has_ended(pid), status("movers")["in_use"]) == (True, False, 1)
        os.kill(pid, signal.SIGKILL)
    assert "timed out" not in subprocess.check_output(["journalctl", "--unit", unit], text=True)
    assert status("movers")["in_use"] == 0
