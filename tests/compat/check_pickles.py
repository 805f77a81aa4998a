"""What the last release pickled, in a job queue say, arrives whole in the working tree."""

import pickle

import pytest
from spawngate import Budget, CapReached, Deferred, Gate, GateClosed, Intent, LedgerError, Status, UnderPressure

from .releases import RELEASES

REFUSAL = ["reason", "code", "in_use", "limit", "at_cap", "retry_after", "label"]
HOLDER = ["name", "pid", "state", "in_use", "oldest_age"]


@pytest.fixture
def release():
    return RELEASES[-1]


@pytest.fixture
def sender(old):
    peer = old.daemon(pool="chrome", name="farm", limit=2, budget={"rate": 0.0001, "burst": 1})
    peer.run("""
        def raised(call, **options):
            try:
                call(**options)
            except Exception as error:
                return error
    """)
    return peer


@pytest.fixture(params=[0, pickle.HIGHEST_PROTOCOL], ids="protocol {}".format)
def receive(request, sender):
    """Makes `sent` in the old build, and unpickles it here."""
    return lambda code: pickle.loads(bytes.fromhex(sender.run(f"pickle.dumps(sent := {code}, {request.param}).hex()")))


def test_a_budget_and_an_intent(receive):
    assert receive("Budget(live=5, starting=2, rate=0.25, burst=7)") == Budget(live=5, starting=2, rate=0.25, burst=7)
    assert receive("Intent.USER_RESUME") is Intent.USER_RESUME


def test_a_gate_with_no_options(receive):
    with receive("Gate()") as gate, gate.acquire():
        assert (type(gate), gate.status().pool, gate.status().limit) == (Gate, "terminals", 256)


def test_a_gate_with_every_option(receive, tmp_path):
    options = {"limit": 3, "mode": "observe", "name": "worker", "refresh": 5.0, "stale_after": None, "pressure": None}
    options |= {"directory": str(tmp_path / "far"), "state_dir": str(tmp_path / "state"), "on_ledger_error": "raise"}
    with receive(f"Gate('jobs', budget=Budget(live=5), **{options!r})") as gate, gate.acquire(intent="automation"):
        status = gate.status()
        assert (status.directory, status.budget.live, status.pressure) == (str(tmp_path / "far/jobs"), 5, "unknown")
        assert (status.owners[0].name, status.owners[0].mode, status.owners[0].limit) == ("worker", "observe", 3)
        assert [path.suffix for path in (tmp_path / "state").iterdir()] == [".running"]


def test_a_gate_of_orcas_pool(receive, base):
    with receive(f"Gate.orca({str(base)!r}, limit=1)") as gate, gate.acquire(), pytest.raises(CapReached, match="Orca"):
        gate.acquire()


@pytest.mark.parametrize(
    ("kind", "before", "code"),
    [
        (CapReached, "slots += gate.acquire(), gate.acquire()", "raised(gate.acquire, label='a')"),
        (Deferred, "ask(intent='automation')", "raised(gate.acquire, intent='automation', timeout=0, label='b')"),
        (UnderPressure, "gate = Gate(pressure=lambda: 'critical')", "raised(gate.acquire, restore=True, timeout=0)"),
    ],
    ids=["CapReached", "Deferred", "UnderPressure"],
)
def test_a_refusal(sender, receive, kind, before, code):
    sender.run(before)
    refusal = receive(code)
    assert (type(refusal), str(refusal)) == (kind, sender.run("str(sent)"))
    assert [getattr(refusal, name) for name in REFUSAL] == sender.run(f"[getattr(sent, name) for name in {REFUSAL}]")
    holders = sender.run(f"[[getattr(holder, name) for name in {HOLDER}] for holder in sent.holders]")
    assert [[getattr(holder, name) for name in HOLDER] for holder in refusal.holders] == holders
    if kind is CapReached:
        # The wording has changed, but for the last sentence, which names the holder.
        new, old = refusal.message("ja").split("。"), sender.run("sent.message('ja')").split("。")
        assert ("chrome" in new[0], "2 枠中 2" in new[0], new[2:]) == (True, True, old[2:])


def test_errors(sender, receive, tmp_path):
    (tmp_path / "file").touch()
    error = receive(f"raised(Gate, directory={str(tmp_path / 'file')!r}, on_ledger_error='raise')")
    assert type(error) is LedgerError
    assert [str(error), error.errno, error.path] == sender.run("str(sent), sent.errno, sent.path")
    assert type(receive("gate.close() or raised(gate.acquire)")) is GateClosed


def test_a_status(sender, receive):
    sender.hold(label="build")
    sender.run("gate.pause(); ask(intent='automation')")
    status = receive("gate.status()")
    assert (type(status), status.pool, status.in_use, status.limit, status.paused) == (Status, "chrome", 1, 2, True)
    assert (status.owners[0].name, status.owners[0].slots[0].label, status.budget.burst) == ("farm", "build", 1)
    assert (status.pauses[0].pid, status.counters.deferred["paused"]) == (sender.pid, 1)
    assert status.counters.observed.refused == 0
    with pytest.raises(AttributeError):
        status.in_use = 0
