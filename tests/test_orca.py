"""`Gate.orca()` and `--orca` beside a daemon that knows only the plain format."""

import json
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from faults.sandbox import Sandbox, Unavailable
from spawngate import Budget, CapReached, Deferred, Gate
from support.waiting import eventually

pytestmark = pytest.mark.unix

SCRIPT = Path(__file__).parent / "support/plain_peer.sh"
ORCAS_TEXT = (
    "The host is already running as many terminals as Orca allows. Close a terminal you no longer need, then try again."
)
CAP = 3
SPAWNGATE = [sys.executable, "-m", "spawngate"]


class ShellDaemon(subprocess.Popen):
    def __init__(self, ledger, prefix=()):
        command = [*prefix, "sh", SCRIPT, ledger, str(CAP)]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, command):
        print(command, file=self.stdin, flush=True)
        return self.stdout.readline().strip()


@pytest.fixture
def home(tmp_path):
    """Stands in for /tmp/.orca-daemon-<uid>."""
    return tmp_path / "orca"


@pytest.fixture
def daemon(home, sleepers):
    return sleepers.keep(ShellDaemon(home / "terminals"))


@pytest.fixture
def gate(home):
    with Gate.orca(home, limit=CAP, budget=Budget(live=2, rate=0.0001), name="guest", pressure=None) as gate:
        yield gate


@pytest.fixture
def command(home):
    return lambda subcommand, *words: [*SPAWNGATE, subcommand, "--orca", "--directory", str(home), *words]


@pytest.fixture
def sandbox():
    try:
        with Sandbox() as sandbox:
            yield sandbox
    except Unavailable as why:
        pytest.skip(str(why))


def run(command):
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})


def entry_of(home, pid):
    return json.loads((home / f"terminals/{pid}.json").read_text())


def test_the_daemons_terminals_count_in_the_gate(daemon, gate):
    assert [daemon.ask("open") for _ in range(2)] == ["granted"] * 2
    with gate.acquire():
        with pytest.raises(CapReached) as refusal:
            gate.acquire()
        assert (refusal.value.holders[0].pid, refusal.value.in_use) == (daemon.pid, CAP)
        daemon.ask("close")
        gate.acquire().release()


def test_the_gates_slots_count_in_the_daemon(gate, daemon):
    with gate.acquire(weight=2):
        assert [daemon.ask("open") for _ in range(2)] == ["granted", "refused"]
    assert daemon.ask("open") == "granted"


def test_the_refusal_is_the_text_that_orcas_clients_match(gate):
    with gate.acquire(weight=CAP), pytest.raises(CapReached) as refusal:
        gate.acquire()
    assert str(refusal.value) == refusal.value.message("en_GB") == refusal.value.message("de") == ORCAS_TEXT
    assert "Fermez un terminal" in refusal.value.message("fr")


def test_the_daemon_sees_automatic_work_start_run_and_end(gate, daemon):
    with gate.acquire(intent="automation") as slot:
        assert daemon.ask("others") == "1 1 0 1"
        slot.started()
        assert daemon.ask("others") == "1 0 1 1"
    assert daemon.ask("others") == "0 0 0 1"


def test_the_daemons_automatic_work_uses_the_gates_budget(gate, daemon):
    assert daemon.ask("open automatic") == "granted"
    with gate.acquire(intent="automation"), pytest.raises(Deferred, match=":live_cap"):
        gate.acquire(intent="automation")
    gate.acquire(intent="automation").release()
    with pytest.raises(Deferred, match=":deadline"):
        gate.acquire(intent="automation")


def test_a_refusal_leaves_no_trace(gate, daemon):
    gate.acquire().release()
    assert [daemon.ask("open") for _ in range(CAP)] == ["granted"] * CAP
    with pytest.raises(Deferred):
        gate.acquire(intent="automation")
    assert daemon.ask("others") == "0 0 0 0"


def test_a_reservation_counts_before_its_daemon_has_decided(gate, daemon):
    with gate.acquire(weight=CAP - 1):
        assert daemon.ask("reserve") == "reserved"
        with pytest.raises(CapReached):
            gate.acquire()
        assert daemon.ask("decide") == "granted"


def test_a_waiter_goes_when_the_daemon_is_killed(home, daemon, make_peer):
    assert daemon.ask("open") == "granted"
    peer = make_peer(with_gate=False)
    peer.run(f"""
        import threading
        gate = Gate.orca({str(home)!r}, limit=1, pressure=None)
        waiter = threading.Thread(target=lambda: slots.append(gate.acquire(wait=True)))
        waiter.start()
    """)
    eventually(lambda: peer.run("gate.status().waiting") == 1)
    daemon.kill()
    assert peer.run("waiter.join(); len(slots)") == 1
    assert os.listdir(home / "terminals") == [f"{peer.pid}.json"]


def test_the_daemon_removes_the_entry_of_a_killed_gate(home, daemon, make_peer):
    peer = make_peer(with_gate=False)
    peer.run(f"gate = Gate.orca({str(home)!r}, pressure=None)")
    peer.hold(CAP)
    assert daemon.ask("open") == "refused"
    peer.kill()
    assert daemon.ask("open") == "granted"
    assert os.listdir(home / "terminals") == [f"{daemon.pid}.json"]


def test_it_writes_one_private_plain_entry_and_removes_it(home, gate):
    before = time.time() * 1000 - 1
    with gate.acquire(intent="automation"), gate.acquire():
        written = entry_of(home, os.getpid())
        [path] = (home / "terminals").iterdir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (home, path.parent, path)] == [0o700, 0o700, 0o600]
    [admit], updated = written.pop("automaticAdmits"), written.pop("updatedAt")
    assert before <= admit <= updated <= time.time() * 1000
    counts = {"terminals": 2, "automaticInFlight": 1, "automaticLive": 0}
    assert written == {"schemaVersion": 1, "pid": os.getpid(), "name": "guest", **counts}
    gate.close()
    assert os.listdir(home / "terminals") == []


def test_it_refreshes_its_entry(home):
    with Gate.orca(home, refresh=0.02, pressure=None) as gate, gate.acquire():
        first = entry_of(home, os.getpid())["updatedAt"]
        eventually(lambda: entry_of(home, os.getpid())["updatedAt"] > first)


def test_it_publishes_at_most_64_admits(home):
    with Gate.orca(home, budget=Budget(burst=100), pressure=None) as gate:
        for _ in range(70):
            gate.acquire(intent="automation").release()
        assert len(entry_of(home, os.getpid())["automaticAdmits"]) == 64


def test_a_child_counts_until_it_ends_or_its_gate_closes(gate, daemon, sleepers):
    first, second = sleepers.start(), sleepers.start()
    for child in (first, second):
        gate.acquire().started(child.pid)
    assert daemon.ask("others") == "2 0 0 0"
    first.kill()
    eventually(lambda: daemon.ask("others") == "1 0 0 0")
    gate.close()
    assert daemon.ask("others") == "0 0 0 0"


def test_a_second_one_on_a_directory_is_an_error_that_harms_nothing(home, gate, daemon, tmp_path):
    (tmp_path / "alias").symlink_to(home)
    with gate.acquire():
        for directory in (home, tmp_path / "alias"):
            with pytest.raises(ValueError, match=r"already has a Gate\.orca\(\) of this process"):
                Gate.orca(directory)
        assert daemon.ask("others") == "1 0 0 0"
    Gate.orca(tmp_path / "another").close()
    gate.close()
    Gate.orca(home).close()


def test_a_forked_child_writes_an_entry_of_its_own(home, make_peer):
    peer = make_peer(with_gate=False)
    seen_by_child = peer.run(f"""
        gate = Gate.orca({str(home)!r}, pressure=None)
        slots.append(gate.acquire())
        if os.fork() == 0:
            with gate, gate.acquire():
                in_use = gate.status().in_use
            os._exit(in_use)
        os.waitstatus_to_exitcode(os.wait()[1])
    """)
    assert (seen_by_child, entry_of(home, peer.pid)["terminals"]) == (2, 1)


@pytest.mark.parametrize(
    ("variable", "limit", "cap"), [(None, None, 256), (None, 5, 5), (" 7\n", 5, 7), ("many", 5, 5), ("4097", None, 256)]
)
def test_its_cap_is_orcas_variable_then_its_limit(home, monkeypatch, caplog, variable, limit, cap):
    monkeypatch.setenv("SPAWNGATE_MAX_TERMINALS", "1")
    if variable:
        monkeypatch.setenv("ORCA_DAEMON_MAX_HOST_TERMINALS", variable)
    with Gate.orca(home, limit=limit) as gate:
        assert gate.status().limit == cap
    assert ("ignoring ORCA_DAEMON_MAX_HOST_TERMINALS" in caplog.text) == (variable in ("many", "4097"))


def test_waiters_and_children_are_not_shared_with_other_gates(home, gate, make_peer, sleepers):
    """The manual lists these among what is weaker."""
    child, peer = sleepers.start(), make_peer(with_gate=False)
    peer.run(f"""
        import threading
        gate = Gate.orca({str(home)!r}, limit=1, pressure=None)
        gate.adopt({child.pid})
        threading.Thread(target=lambda: gate.acquire(wait=True), daemon=True).start()
    """)
    eventually(lambda: peer.run("gate.status().waiting") == 1)
    gate.adopt(child.pid)
    assert (gate.status().in_use, gate.status().waiting) == (2, 0)


def test_the_command_shows_the_daemon(daemon, command):
    daemon.ask("open")
    [pool] = json.loads(run(command("status", "--json")).stdout)["pools"]
    assert (pool["pool"], pool["in_use"], [owner["pid"] for owner in pool["owners"]]) == ("terminals", 1, [daemon.pid])


def test_the_daemon_counts_a_program_that_the_command_runs(home, daemon, command):
    with subprocess.Popen(command("run", "--weight", str(CAP), "--", "cat"), stdin=subprocess.PIPE) as runner:
        eventually(lambda: daemon.ask("others") == f"{CAP} 0 0 0")
        assert daemon.ask("open") == "refused"
    assert runner.returncode == 0
    assert daemon.ask("open") == "granted"
    assert os.listdir(home / "terminals") == [f"{daemon.pid}.json"]


def test_the_command_is_refused_or_waits_at_the_daemons_cap(home, daemon, command, sleepers, monkeypatch):
    monkeypatch.setenv("ORCA_DAEMON_MAX_HOST_TERMINALS", "1")
    daemon.ask("open")
    refused = run(command("run", "--no-wait", "--", "echo", "it ran"))
    assert (refused.returncode, refused.stdout) == (75, "")
    assert ORCAS_TEXT in refused.stderr

    waiter = sleepers.keep(subprocess.Popen(command("run", "--", "true")))
    eventually((home / f"terminals/{waiter.pid}.json").exists)
    daemon.ask("close")
    assert waiter.wait() == 0


def test_the_command_pauses_gates_and_not_the_daemon(gate, daemon, command):
    assert run(command("pause")).returncode == 0
    with pytest.raises(Deferred, match=":paused"):
        gate.acquire(intent="automation")
    assert daemon.ask("open automatic") == "granted"
    assert run(command("resume")).returncode == 0
    gate.acquire(intent="automation").release()


def test_no_saved_cap_applies(home, command):
    assert run(command("limit", "5")).returncode != 0
    assert run([*SPAWNGATE, "limit", "terminals", "5", "--directory", home]).returncode == 0
    with Gate.orca(home) as orca, Gate(directory=home) as ordinary:
        assert (orca.status().limit, ordinary.status().limit) == (256, 5)


@pytest.mark.linux
def test_by_default_all_meet_where_orcas_daemons_are(sandbox, make_peer, sleepers):
    home = f"/tmp/.orca-daemon-{os.geteuid()}"
    peer = make_peer(prefix=sandbox.as_root, env={"TMPDIR": "/nowhere"}, with_gate=False)
    peer.run("gate = Gate.orca(pressure=None)")
    peer.hold(CAP - 1)
    assert [stat.S_IMODE(sandbox.path(path).stat().st_mode) for path in (home, f"{home}/terminals")] == [0o700] * 2

    daemon = sleepers.keep(ShellDaemon(f"{home}/terminals", sandbox.as_root))
    assert [daemon.ask("open") for _ in range(2)] == ["granted", "refused"]
    [pool] = json.loads(run([*sandbox.as_root, *SPAWNGATE, "status", "--orca", "--json"]).stdout)["pools"]
    assert (pool["directory"], pool["in_use"]) == (f"{home}/terminals", CAP)


@pytest.mark.linux
def test_a_default_directory_that_others_can_read_is_refused(sandbox, make_peer):
    sandbox.sh("mkdir -m 755 /tmp/.orca-daemon-$(id -u)")
    peer = make_peer(prefix=sandbox.as_root, with_gate=False)
    shared, [problem] = peer.run("status = Gate.orca().status(); status.shared, status.problems")
    assert not shared
    assert "open to others" in problem


def test_what_the_manual_says_to_relay_passes_orcas_parsers(gate):
    def relayed(refusal):
        return str(refusal) if isinstance(refusal, CapReached) else refusal.code

    with gate.acquire(weight=CAP), pytest.raises(CapReached) as full:
        gate.acquire()
    gate.pause()
    with pytest.raises(Deferred) as deferral:
        gate.acquire(intent="automation")
    assert [relayed(it.value) for it in (full, deferral)] == [ORCAS_TEXT, "terminal_spawn_deferred:paused"]
