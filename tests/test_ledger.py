import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from spawngate import CapReached, LedgerError
from support.waiting import eventually

VERSION_1 = Path(__file__).with_name("stored") / "entry-1.held"


def rewrite(entry, name=None, **fields):
    header, rest = entry.read_text().split("\n", 1)
    draft = entry.with_name("draft.tmp")
    draft.write_text(f"{json.dumps({**json.loads(header), **fields})}\n{rest}")
    entry.unlink()
    draft.rename(entry.with_name(name or entry.name))


def test_closing_removes_every_file(make_gate, ledger):
    gate = make_gate()
    slot = gate.acquire()
    gate.close()
    assert list(ledger.iterdir()) == []
    slot.release()


def test_a_normal_exit_closes_the_gate(make_peer, ledger):
    peer = make_peer()
    peer.hold(2)
    peer.exit()
    assert list(ledger.iterdir()) == []


@pytest.mark.parametrize("differs", ["start", "boot"])
def test_an_entry_that_names_a_live_stranger_is_dead(make_gate, make_peer, sleepers, ledger, differs):
    peer, stranger = make_peer(), sleepers.start()
    peer.hold()
    peer.kill()
    [entry] = ledger.glob("*.held")
    entry.with_suffix(".mark").unlink()
    _, _, scope, nonce = entry.stem.split("-")
    if differs == "start":
        rewrite(entry, f"{stranger.pid}-1-{scope}-{nonce}.held")
    else:
        rewrite(entry, f"{stranger.pid}-0-other-{nonce}.held", boot="an earlier boot")
    gate = make_gate(limit=1)
    gate.acquire().release()
    assert len(list(ledger.glob("*.held"))) == 1
    assert stranger.poll() is None


@pytest.mark.unix
def test_a_stopped_holder_goes_stale_but_its_children_count(make_gate, make_peer, sleepers):
    gate, peer = make_gate(), make_peer(refresh=0.05, stale_after=0.5)
    peer.hold(2)
    sleepers.take(peer.spawn())
    peer.stop()
    eventually(lambda: gate.status().in_use == 1)
    assert gate.status().owners[0].state == "stale"
    peer.go_on()
    eventually(lambda: gate.status().in_use == 3)


def test_an_entry_is_refreshed(make_gate, ledger):
    gate = make_gate(refresh=0.02)
    with gate.acquire():
        [entry] = ledger.glob("*.held")
        versions = set()
        eventually(lambda: versions.add(entry.read_bytes()) or len(versions) > 3)


def test_an_entry_whose_marker_was_removed_counts(make_gate, make_peer, ledger):
    make_peer().hold()
    next(ledger.glob("*.mark")).unlink()
    with pytest.raises(CapReached):
        make_gate(limit=1).acquire()


def test_a_version_1_entry_opens_whole(make_gate, ledger):
    gate = make_gate()
    [own] = ledger.glob("*.held")
    entry = own.with_stem(own.stem.rpartition("-")[0] + "-v1")
    shutil.copy(VERSION_1, entry)
    status = gate.status()
    owner = status.owners[0]
    assert (owner.name, owner.in_use, owner.limit, owner.mode, owner.waiting) == ("stored", 4, 256, "observe", 1)
    assert [(slot.label, slot.weight, slot.charge) for slot in owner.slots] == [
        ("plain", 1, "interactive"),
        ("resumed", 1, "user"),
        ("heavy", 2, "automatic"),
    ]
    assert (status.budget.starting_in_use, status.pauses[0].reason, status.problems) == (1, "a reason", ())


def test_a_commands_version_1_entry_opens_whole(make_gate, ledger):
    gate = make_gate()
    [own] = ledger.glob("*.held")
    shutil.copy(VERSION_1.with_stem("entry-1-command"), own.with_stem(own.stem.rpartition("-")[0] + "-v1"))
    status = gate.status()
    owner = status.owners[0]
    assert (owner.name, owner.in_use, owner.waiting, status.problems) == ("stored run", 3, 1, ())
    # Its lender is gone, so it borrows nothing.
    assert [(slot.label, slot.pid, slot.weight, slot.borrowed) for slot in owner.slots] == [("make", 2147483001, 3, 0)]


def test_a_version_1_entry_of_the_ledger_of_memory_opens_whole(make_gate, base, sleepers):
    gate = make_gate()
    gate.acquire(memory=1).release()
    [own] = base.glob(".memory/*.held")
    stored = VERSION_1.with_stem("entry-1-memory").read_text().replace('"cgroups":[3137,35,1]', '"cgroups":[]')
    stored = stored.replace('2147483002,"start":92420', f'{sleepers.start().pid},"start":0')
    own.with_stem(own.stem.rpartition("-")[0] + "-v1").write_text(stored.replace("300000", "null"))
    status = gate.status()
    assert (status.memory.promised + status.memory.used, status.problems) == (19 * 2**30, ())


def test_what_a_later_release_adds_is_ignored(make_gate, make_peer, ledger):
    make_peer().hold(2)
    [entry] = ledger.glob("*.held")
    rewrite(entry, version=7, novelty={"any": [1]})
    with entry.open("a") as file:
        file.write('{"a third": "line"}\n')
    (ledger / ".a-later-file").touch()
    status = make_gate().status()
    assert (status.in_use, status.problems) == (2, ())


def test_without_a_ledger_the_gate_counts_its_own_says_so_once_and_rejoins(make_gate, base, caplog):
    base.touch()
    gate = make_gate(limit=1)
    with gate.acquire():
        with pytest.raises(CapReached):
            gate.acquire()
        status = gate.status()
        assert not status.shared
        assert str(base) in status.problems[0]
        assert len(caplog.records) == 1
        base.unlink()
        other = make_gate()
        eventually(lambda: other.status().in_use == 1)
        assert gate.status().shared


@pytest.mark.unix
def test_a_strict_gate_raises_with_errno_and_path_but_never_on_release(make_gate, ledger):
    gate = make_gate(on_ledger_error="raise")
    slot = gate.acquire()
    ledger.chmod(0o755)
    for call in (gate.acquire, lambda: make_gate(on_ledger_error="raise")):
        with pytest.raises(LedgerError, match="chmod 700") as caught:
            call()
        assert (caught.value.errno, caught.value.path, caught.value.filename) == (13, str(ledger), str(ledger))
    slot.release()
    ledger.chmod(0o700)
    gate.acquire().release()
    assert make_gate().status().in_use == 0


def test_users_text_stays_text(make_gate):
    text = 'a "quote"\n\\ \x00\x1b[31m 日本語 \u202e'
    with make_gate(name=text).acquire(label=text):
        owner = make_gate().status().owners[0]
    assert owner.name == owner.slots[0].label == text


def test_a_status_is_frozen(make_gate):
    status = make_gate().status()
    for record in (status, status.owners[0], status.budget, status.counters):
        with pytest.raises(AttributeError):
            record.in_use = 1


def test_importing_loads_and_starts_nothing_heavy():
    program = "import sys; before = set(sys.modules); import spawngate; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "spawngate._native" in loaded
    assert not {"asyncio", "subprocess", "psutil", "logging", "typing", "threading", "json"} & set(loaded)
    assert not os.path.exists(os.environ["SPAWNGATE_DIR"])
