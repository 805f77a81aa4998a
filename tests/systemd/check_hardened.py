"""One count for a user's shells and services, however those are hardened."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.waiting import eventually
from units import HARDENED, hold, is_refused, run, start, status

SHM = Path("/dev/shm/.spawngate-1000")
STRICTEST = {
    **HARDENED,
    **dict.fromkeys(
        ["PrivateDevices", "PrivateUsers", "PrivateIPC", "NoNewPrivileges", "ProtectKernelTunables"], "yes"
    ),
    "ProtectProc": "invisible",
    "ProcSubset": "pid",
    "SystemCallFilter": "@system-service",
}
KINDS = {
    "PrivateTmp": {"PrivateTmp": "yes"},
    "ProtectSystem": {"ProtectSystem": "strict"},
    "ProtectHome": {"ProtectHome": "yes"},
    "all three": HARDENED,
    "strictest": STRICTEST,
}
SLOWLY = {"within": 120}


@pytest.fixture
def pool():
    """Its option for `run`. It has a saved cap of 1, and no service has used it or any other pool."""
    shutil.rmtree(SHM, ignore_errors=True)
    name = f"p{time.monotonic_ns()}"
    run(f"spawngate limit {name} 1")
    return f"--pool {name}"


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("service_first", [False, True], ids=["shell first", "service first"])
def test_one_saved_cap_and_no_warning(pool, kind, service_first):
    first, second = (kind, {}) if service_first else ({}, kind)
    holder = hold(pool, **first)
    assert is_refused(pool, **second)
    assert is_refused(pool, **HARDENED)
    waiter = start(f"spawngate run {pool} --quiet echo ran 2>&1", **second)
    eventually(lambda: status(pool)["waiting"], **SLOWLY)
    assert (holder.communicate()[0], waiter.communicate()[0]) == ("", "ran\n")


@pytest.mark.parametrize("kind", [HARDENED, STRICTEST], ids=["all three", "strictest"])
def test_one_budget_and_one_rule_for_memory(pool, kind):
    name, size = pool.split()[1], status(pool)["memory"]["free"] * 2 // 3
    run(f"spawngate limit {name} 9 && spawngate budget {name} --live 1")
    holder = hold(f"{pool} --intent automation --memory {size >> 20}M")
    assert is_refused(f"{pool} --intent automation", **kind)
    assert is_refused(f"--pool other --memory {size >> 20}M", **kind)
    holder.communicate()
    assert run(f"spawngate run --pool other --memory {size >> 21}M --no-wait true 2>&1", **kind) == ""
    assert "Nothing is wrong" in run(f"spawngate doctor {name}", **kind)


def test_a_logout_wipes_dev_shm_and_the_count_and_the_cap_come_back(pool):
    holder = hold(pool, **HARDENED)
    waiter = start(f"spawngate run {pool} --quiet echo ran", **HARDENED)
    eventually(lambda: status(pool, **HARDENED)["waiting"], **SLOWLY)
    witness = SHM / "witness"
    subprocess.run(["su", "--login", "user", "--command", f"touch {witness}"], check=True)
    eventually(lambda: not witness.exists(), **SLOWLY)
    eventually(lambda: status(pool, **HARDENED)["in_use"], **SLOWLY)
    assert is_refused(pool, **HARDENED)
    assert is_refused(pool)
    assert waiter.poll() is None
    assert (holder.communicate()[0], waiter.communicate()[0]) == ("", "ran\n")


def test_tmpfiles_leaves_the_entry_of_an_orphan_that_nobody_has_seen(pool, tmp_path):
    name = pool.split()[1]
    daemon = f"import os, spawngate; spawngate.Gate('{name}').popen(['cat']); os.kill(os.getpid(), 9)"
    script = f'/opt/spawngate/bin/python -c "{daemon}"; touch /tmp/.spawngate-1000/{name}/.old; echo; exec cat'
    service = start(script)
    service.stdout.readline()
    (tmp_path / "aged.conf").write_text("e /tmp/.spawngate-1000 - - - 1s\n")

    def clean():
        subprocess.run(["systemd-tmpfiles", "--clean", tmp_path / "aged.conf"], check=True)
        return not Path(f"/tmp/.spawngate-1000/{name}/.old").exists()

    eventually(clean, **SLOWLY)
    assert is_refused(pool)
    service.communicate()
    run(f"spawngate run {pool} --timeout 60 true")
