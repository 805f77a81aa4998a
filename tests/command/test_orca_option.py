"""`--orca`, in a directory of the test's own."""

import json
import os
import time

import pytest
from spawngate import Deferred, Gate

from .tools import HOLDER, NOTHING, pools, spawngate


@pytest.fixture
def orca(tmp_path):
    """The options that reach a pool in which this process, as an Orca daemon, holds 2 terminals."""
    (tmp_path / "orca").mkdir(0o700)
    (tmp_path / "orca/terminals").mkdir(0o700)
    entry = {"schemaVersion": 1, "pid": os.getpid(), "updatedAt": int(time.time() * 1000), "terminals": 2}
    (tmp_path / f"orca/terminals/{os.getpid()}.json").write_text(json.dumps(entry))
    return ["--orca", "--directory", tmp_path / "orca"]


def test_run_is_counted_by_orca_and_refused_in_its_words(orca, start, tmp_path, monkeypatch):
    monkeypatch.setenv("ORCA_DAEMON_MAX_HOST_TERMINALS", "3")
    start("run", *orca, *HOLDER).stdout.readline()
    entries = [json.loads(path.read_text()) for path in (tmp_path / "orca/terminals").glob("*.json")]
    assert sorted(entry["terminals"] for entry in entries) == [1, 2]
    assert [(pool["pool"], pool["in_use"], pool["limit"]) for pool in pools(*orca)] == [("terminals", 3, 3)]
    assert "as many terminals as Orca allows" in spawngate("run", *orca, "--no-wait", *NOTHING, code=75).stderr
    assert "(plain entry)" in spawngate("status", *orca).stdout


def test_its_cap_is_shown_and_cannot_be_saved(orca):
    shown = spawngate("limit", *orca, env={"ORCA_DAEMON_MAX_HOST_TERMINALS": "9"}).stdout
    assert shown == "terminals: 9 (from ORCA_DAEMON_MAX_HOST_TERMINALS)\n"
    assert "set ORCA_DAEMON_MAX_HOST_TERMINALS" in spawngate("limit", *orca, "terminals", "4", code=2).stderr


def test_a_pause_reaches_our_gates_and_says_that_it_does_not_reach_orca(tmp_path):
    orca = ["--orca", "--directory", tmp_path / "orca"]
    with Gate.orca(tmp_path / "orca", pressure=None) as gate:
        assert "Orca's own daemons take no notice" in spawngate("pause", *orca).stdout
        with pytest.raises(Deferred, match="paused"):
            gate.acquire(intent="automation")
        spawngate("resume", *orca)
        gate.acquire(intent="automation").release()


def test_doctor_reads_orcas_variable(orca):
    spawngate("doctor", *orca)
    found = spawngate("doctor", *orca, env={"ORCA_DAEMON_MAX_HOST_TERMINALS": "0"}, code=1).stdout
    assert 'ignoring ORCA_DAEMON_MAX_HOST_TERMINALS="0"' in found


def test_commands_in_a_row_keep_to_the_rate(tmp_path):
    orca = ["--orca", "--directory", tmp_path / "orca"]
    began = time.monotonic()
    for _ in range(4):
        spawngate("run", *orca, "--intent", "automation", "--no-defer", *NOTHING)
    # The burst is 3, and then a token takes a second.
    assert time.monotonic() - began >= 1
    [pool] = pools(*orca)
    assert (pool["in_use"], pool["owners"]) == (0, [])
    assert len(list((tmp_path / "orca/terminals").glob("*.json"))) >= 1
