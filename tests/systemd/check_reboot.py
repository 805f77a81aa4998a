"""Saved settings and the log outlast a real reboot, and slots do not."""

import json

from units import run, start, status


def test_before():
    run("spawngate limit kept 1 && spawngate budget kept --live 2 && spawngate pause kept")
    # /var/tmp is not emptied at boot, so there the entries of the last boot are still found.
    for options in ("--pool kept", "--pool kept --limit 1 --directory /var/tmp/ledgers"):
        holder = start(f"spawngate run {options} sh -c 'echo; exec sleep infinity'", KillSignal="SIGKILL")
        assert holder.stdout.readline()
        run(f"spawngate run {options} --no-wait true", code=75)


def test_after():
    run("test ! -e /tmp/.spawngate-1000 && ls /var/tmp/ledgers/kept/*.held")
    pool = status("kept")
    assert (pool["limit"], pool["budget"]["live"], len(pool["pauses"]), pool["in_use"]) == (1, 2, 1, 0)
    run("spawngate run --pool kept --no-wait --intent automation true", code=75)
    run("spawngate run --pool kept --no-wait true")
    run("spawngate run --pool kept --limit 1 --directory /var/tmp/ledgers --no-wait true")
    events = [json.loads(line)["event"] for line in run("spawngate log kept --json").splitlines()]
    assert events == ["limit", "budget", "paused", "refused", "deferred"]
