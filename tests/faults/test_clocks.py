"""Steps of the wall clock, and what a reboot leaves behind. Only the peers' view of either is changed."""

import json
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from command.test_log_storms import STORM
from command.tools import logged
from support.waiting import eventually

from .checks import assert_is_well, files_in
from .sandbox import unshare

SLOW_BUDGET = "gate = Gate(limit=8, pressure=None, budget=Budget(rate=0.001, burst=3))"
AUTOMATIC = "free(intent='automation', timeout=0)"
each_step = pytest.mark.parametrize("seconds", [3600, -3600, 10 * 365 * 86_400])


@pytest.fixture(scope="session")
def steppable(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = tmp_path_factory.mktemp("preload") / "wall_clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("wall_clock.c")], check=True)
    return {"LD_PRELOAD": str(library), "WALL_CLOCK_STEP": "0"}


def step(seconds, *daemons):
    for daemon in daemons:
        daemon.run(f"os.environ['WALL_CLOCK_STEP'] = '{seconds}'")


@each_step
def test_the_step_reaches_the_core(make_daemon, steppable, seconds, tmp_path):
    daemon = make_daemon(env=steppable, with_gate=False)
    step(seconds, daemon)
    daemon.run(f"gate = Gate.orca({str(tmp_path / 'orca')!r}, pressure=None)")
    (entry,) = (tmp_path / "orca").rglob("*.json")
    assert json.loads(entry.read_text())["updatedAt"] / 1000 == pytest.approx(time.time() + seconds, abs=60)


@each_step
def test_a_step_forgets_nobody_and_gives_no_burst(make_daemon, steppable, seconds, sleepers):
    idle, dead, asking = (make_daemon(env=steppable, with_gate=False, before=SLOW_BUDGET) for _ in range(3))
    idle.hold(2, intent="automation")
    sleepers.take(dead.spawn())
    dead.kill()
    step(seconds, idle, asking)
    assert asking.run(f"free(), {AUTOMATIC}") == [5, 1]
    step(0, idle, asking)
    assert asking.run(f"free(), {AUTOMATIC}, warned") == [5, 0, []]
    assert max(asking.run("[slot.age for owner in gate.status().owners for slot in owner.slots]")) < 60


@each_step
@pytest.mark.parametrize("join", ["Gate(directory=", "Gate.orca("])
def test_a_step_locks_nobody_out(make_daemon, steppable, seconds, join, base):
    quick = f"gate = {join}{str(base)!r}, pressure=None, budget=Budget(rate=20, burst=1))"
    first, second = (make_daemon(env=steppable, with_gate=False, before=quick) for _ in range(2))
    first.hold(2, intent="automation")
    step(seconds, first, second)
    second.hold(2, intent="automation")
    first.hold(2, intent="automation")


@each_step
def test_a_step_does_not_move_a_deadline(make_daemon, steppable, seconds):
    holder, waiter = make_daemon(), make_daemon(env=steppable)
    holder.hold(4)
    waiter.run("""
        from concurrent.futures import ThreadPoolExecutor
        patient = ThreadPoolExecutor().submit(gate.acquire, timeout=50)
    """)
    eventually(lambda: holder.run("gate.status().waiting"))
    step(seconds, waiter)
    assert waiter.run("free(timeout=0.05), patient.done()") == [0, False]
    holder.run("slots.pop().release()")
    waiter.run("patient.result().release()")


@pytest.mark.parametrize("uptime", [86_400, -20], ids=["a longer boot", "a shorter boot"])
@pytest.mark.parametrize("damage", ["none", "markers lost", "entries emptied"])
def test_nothing_from_before_a_reboot_counts(make_daemon, sleepers, ledger, tmp_path, uptime, damage):
    boot_id = tmp_path / "boot_id"
    boot_id.write_text(f"{uuid.uuid4()}\n")
    other_boot = ["sh", "-ec", 'mount --bind "$0" /proc/sys/kernel/random/boot_id; exec "$@"', str(boot_id)]
    old = make_daemon(prefix=[*unshare("--mount"), *other_boot], with_gate=False, before=SLOW_BUDGET)
    old.hold(3, intent="automation")
    # After a reboot its pid and start time may be anyone's.
    sleepers.take(old.spawn())
    old.kill()
    (entry,), (marker,) = ledger.glob("*.held"), ledger.glob("*.mark")
    header, slots = entry.read_text().split("\n", 1)
    header = json.loads(header)
    header["updated"] += uptime * 10**9
    header["bucket"]["at"] += uptime * 10**9
    entry.write_text("" if damage == "entries emptied" else f"{json.dumps(header)}\n{slots}")
    if damage == "markers lost":
        marker.unlink()

    new = make_daemon(with_gate=False, before=SLOW_BUDGET)
    assert new.run(f"free(), {AUTOMATIC}") == [8, 3]
    assert_is_well(new)
    assert not [name for name in files_in(ledger) if entry.stem in name]


def test_a_log_that_filled_while_the_clock_was_ahead_drops_those_lines_first(make_gate, make_peer, steppable):
    daemon = make_peer(env=steppable, with_gate=False)
    daemon.run(STORM)
    fill = "storm(lambda number: f'{}-{{number}}', {}, 30, lambda: os.urandom(100).hex())".format
    with make_gate(limit=1).acquire():
        step(86_400, daemon)
        daemon.run(fill("ahead", 120))
        step(0, daemon)
        daemon.run(fill("later", 30))
    names = [line["name"] for line in logged()]
    assert ("ahead-0" in names, sum(name.startswith("later") for name in names)) == (False, 900)
