"""Files that one build really wrote, opened by the other."""

import json
import shutil

import pytest
from support.waiting import eventually

AUTOMATIC = "ask(intent='automation')"
MOVING = ("age", "available", "free")


def in_terms_of(known, value):
    """`value` with its types, less the figures that move, and the fields that `known` lacks, which may be added."""
    if isinstance(known, dict):
        return {name: type(value[name]) if name in MOVING else in_terms_of(known[name], value[name]) for name in known}
    if isinstance(known, list):
        return [in_terms_of(*pair) for pair in zip(known, value, strict=True)]
    return type(value), value


def test_both_commands_read_the_same_from_entries(first, old, new, sleepers):
    options = {"limit": 9, "budget": {"live": 5, "starting": 2, "rate": 0.0001, "burst": 7}}
    gone, busy = first.daemon(name="gone", **options), first.daemon(name='büsy "one"', mode="observe", **options)
    waiter = first.daemon(name="waiter", **options)
    sleepers.take(gone.spawn(label="orphan"))
    gone.kill()
    sleepers.take(busy.spawn(label="line\nbreak ☃", weight=3, follow_group=True))
    busy.hold(intent="user-resume")
    busy.run("slots.append(gate.acquire(intent='automation')); gate.pause()")
    waiter.start("gate.acquire(weight=4, wait=True)")
    eventually(lambda: busy.run("gate.status().waiting"))

    [before], [now] = (json.loads(build.command("status", "--json"))["pools"] for build in (old, new))
    assert [int(pool["budget"].pop("tokens")) for pool in (before, now)] == [6, 6]
    assert in_terms_of(before, now) == in_terms_of(before, before)
    assert (now["in_use"], now["waiting"], now["limit"], len(now["pauses"]), now["problems"]) == (6, 1, 9, 1, [])
    assert [owner["name"] for owner in now["owners"]] == ['büsy "one"', "gone", "waiter"]


def test_a_plain_entry(first, second, base, ledger):
    options = {"opener": "Gate.orca", "directory": str(base), "limit": 5}
    budget = {"live": 4, "starting": 2, "rate": 0.0001, "burst": 9}
    writer, reader = first.daemon(name="writer", budget=budget, **options), second.daemon(budget=budget, **options)
    writer.hold()
    writer.hold(2, intent="automation")
    writer.run("slots.append(gate.acquire(intent='automation'))")
    assert (ledger / f"{writer.pid}.json").exists()
    code = "s = gate.status(); s.owners[0].name, s.budget.live_in_use, s.budget.starting_in_use, s.problems, free()"
    assert reader.run(code) == ["writer", 3, 1, [], 1]
    writer.kill()
    assert reader.run("free()") == 5
    assert not (ledger / f"{writer.pid}.json").exists()


def test_the_admits_of_a_plain_entry_take_tokens(first, second, base):
    options = {"opener": "Gate.orca", "directory": str(base), "budget": {"rate": 0.0001, "burst": 1}}
    writer, reader = first.daemon(**options), second.daemon(**options)
    assert (writer.run(AUTOMATIC), reader.run(AUTOMATIC)) == ("go", "deadline")


def test_a_saved_cap(first, second, base):
    first.command("limit", "terminals", "3")
    # As a reboot would.
    shutil.rmtree(base, ignore_errors=True)
    daemon = second.daemon(limit=9)
    assert daemon.run("free(), gate.status().problems") == [3, []]
    first.command("limit", "terminals", "4")
    eventually(lambda: daemon.run("free()") == 4)
    second.command("limit", "terminals", "--reset")
    assert first.daemon(limit=9).run("free()") == 9


def test_a_saved_pause(first, second, base):
    first.command("pause", "terminals")
    shutil.rmtree(base, ignore_errors=True)
    with second.daemon() as daemon:
        assert daemon.run(f"{AUTOMATIC}, gate.status().problems") == ["paused", []]
    second.command("resume", "terminals")
    shutil.rmtree(base)
    assert first.daemon().run(AUTOMATIC) == "go"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def test_a_crash_marker(first, second, state):
    crashing = first.daemon(state_dir=str(state))
    crashing.hold(restore=True)
    sibling = second.daemon(state_dir=str(state))
    assert sibling.run(AUTOMATIC) == "go"
    sibling.exit()
    crashing.kill()

    successor = second.daemon(state_dir=str(state))
    assert successor.run(f"{AUTOMATIC}, gate.status().problems") == ["paused", []]
    assert "uncleanly" in successor.run("gate.status().pauses[0].reason")
    successor.exit()

    # What the successor stored about the crash.
    last = first.daemon(state_dir=str(state))
    assert last.run(AUTOMATIC) == "paused"
    assert last.run(f"gate.resume(); {AUTOMATIC}") == "go"
    last.exit()
    assert list(state.iterdir()) == []


def test_a_stored_pause(first, second, state):
    first.command("resume", "terminals")
    pausing = first.daemon(state_dir=str(state))
    pausing.run("gate.pause()")
    pausing.exit()
    successor = second.daemon(state_dir=str(state))
    assert successor.run(f"{AUTOMATIC}, gate.status().pauses[0].reason") == ["paused", "the program called pause()"]
    successor.exit()
    first.command("resume", "terminals")
    assert second.daemon(state_dir=str(state)).run(AUTOMATIC) == "go"
