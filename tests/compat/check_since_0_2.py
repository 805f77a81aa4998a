"""What releases have stored and shared since 0.2: budgets, the ledger's copy of them, the log, and promises."""

import json
import shutil

import pytest
from support.waiting import eventually
from support.witness import Witness

from .check_races import race
from .releases import RELEASES


@pytest.fixture(params=RELEASES[1:], ids=lambda release: release.name)
def release(request):
    return request.param


def test_a_saved_budget(first, second, base):
    first.command("budget", "terminals", "--live", "2", "--burst", "7")
    # As a reboot would.
    shutil.rmtree(base)
    assert second.daemon().run("free(intent='automation'), gate.status().budget.burst") == [2, 7]


def test_the_ledgers_copy_of_what_is_saved(first, second, tmp_path, monkeypatch):
    first.command("limit", "terminals", "3")
    first.command("budget", "terminals", "--live", "2")
    monkeypatch.setenv("SPAWNGATE_SAVED_DIR", str(tmp_path / "another home"))
    assert second.daemon().run("free(), free(intent='automation')") == [3, 2]


def test_the_log(first, old, new):
    first.command("limit", "terminals", "1")
    holder, asker, killed = first.daemon(name="holder"), first.daemon(name="asker"), new.daemon(name="killed")
    holder.hold()
    killed.start("gate.acquire(wait=True)")
    eventually(lambda: holder.run("any(it.age > 1 for owner in gate.status().owners for it in owner.waiters)"))
    assert asker.run("ask(label='a job')") == "host_cap"
    asker.exit()
    killed.kill()
    now, before = ([json.loads(it) for it in build.command("log", "--json").splitlines()] for build in (new, old))
    assert [{field: line[field] for field in known} for line, known in zip(now, before, strict=True)] == before
    assert sorted(line["event"] for line in now) == ["limit", "refused", "waited"]
    assert old.command("log").count("\n") == 3


def test_racers_in_two_pools_never_spend_the_same_memory(old, new, share, tmp_path):
    witness = Witness(tmp_path / "witness")
    daemons = [build.daemon(pool=pool) for build in (old, new) for pool in ("browsers", "encoders")]
    code = f"""
        for _ in range(20):
            with gate.acquire(memory={share(0.4)}, wait=True):
                see("+")
                time.sleep(random.random() / 200)
                see("-")
    """
    race(daemons, witness, code)
    assert (witness.peak(), witness.count("+")) == (2, 80)
