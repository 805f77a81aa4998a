"""Saved settings, the log and the manual's recipe for containers outlast a real reboot, and slots do not."""

import json
import subprocess
from pathlib import Path

from units import HARDENED, hold, is_refused, run, start, status

# Another user's, so that its directories are used by nothing else.
GUEST = {"User": "guest"}
CONTAINER = {
    **GUEST,
    "TemporaryFileSystem": "/tmp:mode=1777 /dev/shm:mode=1777",
    "BindPaths": "/tmp/.spawngate-2000 /dev/shm/.spawngate-2000",
    "ProtectHome": "yes",
}


def test_before():
    run("spawngate limit kept 1 && spawngate budget kept --live 2 && spawngate pause kept")
    # /var/tmp is not emptied at boot, so there the entries of the last boot are still found.
    for options in ("--pool kept", "--pool kept --limit 1 --directory /var/tmp/ledgers"):
        holder = start(f"spawngate run {options} sh -c 'echo; exec sleep infinity'", KillSignal="SIGKILL")
        assert holder.stdout.readline()
        run(f"spawngate run {options} --no-wait true", code=75)


def test_before_the_recipe():
    subprocess.run(["useradd", "--uid", "2000", "--create-home", "guest"], check=True)
    subprocess.run([Path(__file__).with_name("examples") / "create_at_boot.sh", "guest"], check=True)


def test_after_a_container_that_starts_first_shares_the_count():
    holder = hold("--limit 1", **CONTAINER)
    assert is_refused("--limit 1", **GUEST)
    assert is_refused("--limit 1", **GUEST, **HARDENED)
    holder.communicate()
    holder = hold("--limit 1", **GUEST, **HARDENED, BindPaths="/tmp/.spawngate-2000")
    assert is_refused("--limit 1", **{**CONTAINER, "BindPaths": "/tmp/.spawngate-2000"})
    holder.communicate()
    holder = hold("--limit 1", **GUEST, **HARDENED)
    assert is_refused("--limit 1", **CONTAINER)
    holder.communicate()


def test_after():
    run("test ! -e /tmp/.spawngate-1000 && ls /var/tmp/ledgers/kept/*.held")
    holder = hold("--pool first --limit 1", **HARDENED)
    assert is_refused("--pool first --limit 1")
    holder.communicate()
    pool = status("kept")
    assert (pool["limit"], pool["budget"]["live"], len(pool["pauses"]), pool["in_use"]) == (1, 2, 1, 0)
    run("spawngate run --pool kept --no-wait --intent automation true", code=75)
    run("spawngate run --pool kept --no-wait true")
    run("spawngate run --pool kept --limit 1 --directory /var/tmp/ledgers --no-wait true")
    events = [json.loads(line)["event"] for line in run("spawngate log kept --json").splitlines()]
    assert events == ["limit", "budget", "paused", "refused", "deferred"]
    assert status("kept", **HARDENED)["limit"] == 1
