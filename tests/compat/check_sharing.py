"""What a daemon of one build holds, leaves behind or pauses binds a daemon of the other."""

import json

import pytest
from support.processes import has_ended
from support.waiting import eventually

AUTOMATIC = "ask(intent='automation')"
SLOTS = (
    "[(slot.pid, slot.label, slot.weight, slot.charge, slot.orphan) for o in gate.status().owners for slot in o.slots]"
)


def test_the_cap(first, second):
    holder, asker = first.daemon(limit=5), second.daemon(limit=5)
    holder.hold(weight=3)
    assert asker.run("free()") == 2
    holder.hold(2)
    assert asker.run("ask()") == "host_cap"
    holder.run("slots.pop(0).release()")
    assert asker.run("free()") == 3


def test_slots_and_waiters_that_have_a_memory(old, new, share):
    holder, waiter, asker = new.daemon(limit=3), new.daemon(limit=3), old.daemon(limit=3)
    holder.hold(memory=share(0.6))
    waiter.start(f"slots.append(gate.acquire(memory={share(0.6)}, wait=True))")
    eventually(lambda: asker.run("gate.status().waiting"))
    # An older release cannot tell that the waiter lacks memory, so it sets one of the other two slots aside.
    assert asker.run("s = gate.status(); s.in_use, s.problems, free()") == [1, [], 1]
    assert [pool["pool"] for pool in json.loads(old.command("status", "--json"))["pools"]] == ["terminals"]
    holder.run("slots.pop().release()")
    waiter.result()


def test_a_backlog_with_labels_a_tied_start_and_all_that_an_operator_saves(old, new, sleepers):
    new.command("limit", "terminals", "2")
    new.command("budget", "terminals", "--starting", "1")
    restorer, asker = new.daemon(order="turns"), old.daemon()
    restorer.run(f"""
        import threading
        gate.acquire(intent="automation").tie({sleepers.start().pid})
        request = {{"intent": "automation", "wait": True, "defer": False, "label": "a restore"}}
        for _ in range(3):
            threading.Thread(target=gate.acquire, kwargs=request, daemon=True).start()
    """)
    eventually(lambda: asker.run("gate.status().waiting") == 3)
    assert asker.run("s = gate.status(); s.in_use, s.budget.starting_in_use, s.problems, free()") == [1, 1, [], 1]
    assert [pool["pool"] for pool in json.loads(old.command("status", "--json"))["pools"]] == ["terminals"]
    # It knows nothing of the ledger's copy, which must not outlast the cap.
    old.command("limit", "terminals", "--reset")
    assert new.daemon().run("gate.status().limit") == 256


def test_live_automatic_slots(first, second):
    holder, asker = first.daemon(budget={"live": 3}), second.daemon(budget={"live": 3})
    holder.hold(2, intent="automation")
    assert asker.run("free(intent='automation')") == 1
    holder.hold(intent="automatic-restore")
    assert asker.run(f"{AUTOMATIC}, ask()") == ["live_cap", "go"]


def test_starting_automatic_slots(first, second):
    holder, asker = first.daemon(budget={"starting": 1}), second.daemon(budget={"starting": 1})
    holder.run("slot = gate.acquire(intent='automation')")
    assert asker.run(AUTOMATIC) == "deadline"
    holder.run("slot.started()")
    assert asker.run(AUTOMATIC) == "go"


@pytest.mark.parametrize("fate", ["stay", "exit", "kill"])
def test_spent_tokens(first, second, fate):
    budget = {"rate": 0.0001, "burst": 3}
    spender = first.daemon(budget=budget)
    assert spender.run(f"{AUTOMATIC}, {AUTOMATIC}") == ["go", "go"]
    if fate != "stay":
        getattr(spender, fate)()
    assert second.daemon(budget=budget).run(f"{AUTOMATIC}, {AUTOMATIC}") == ["go", "deadline"]
    assert first.daemon(budget=budget).run(AUTOMATIC) == "deadline"


@pytest.mark.parametrize("fate", ["exit", "kill"])
def test_an_orphan_counts_until_it_ends(first, second, sleepers, ledger, fate):
    parent, asker = first.daemon(limit=4), second.daemon(limit=4)
    orphan = sleepers.take(parent.spawn(label="job", weight=2))
    parent.hold()
    getattr(parent, fate)()
    assert not has_ended(orphan)
    assert asker.run(f"free(), {SLOTS}") == [2, [[orphan, "job", 2, "interactive", True]]]
    sleepers.end(orphan)
    assert asker.run(f"free(), {SLOTS}") == [4, []]
    assert list(ledger.rglob(f"{parent.pid}-*")) == []


def test_an_older_release_reads_an_entry_that_has_an_appended_tie(old, new, sleepers, ledger):
    parent = new.daemon(limit=4)
    child = sleepers.take(parent.spawn())
    [entry] = ledger.glob("*.held")
    eventually(lambda: '"spawn"' not in entry.read_text())
    parent.stop()
    # As it was a moment ago. The keeper is too quick for a test to stop it in time.
    header, slots, remarks = entry.read_text().splitlines()
    [slot] = json.loads(slots)
    tie = {"slot": 0, "child": slot.pop("child")}
    slot["spawn"] = {"after": 0, "group": 0, "last_word": 0, "owner": 0}
    entry.write_text(f"{header}\n{json.dumps([slot])}\n{remarks}\n{json.dumps(tie)}\n")
    assert new.daemon(limit=4).run(SLOTS)[0][0] == child
    assert old.daemon(limit=4).run("free(), gate.status().problems") == [3, []]


def test_an_orphaned_group_counts_after_its_leader(first, second, sleepers):
    parent, asker = first.daemon(limit=2), second.daemon(limit=2)
    code = """
        leader = gate.popen(["sh", "-c", "sleep 300 & echo $!"], follow_group=True, stdout=-1)
        leader.wait()
        int(leader.stdout.readline())
    """
    member = sleepers.take(parent.run(code))
    parent.kill()
    assert asker.run("free()") == 1
    sleepers.end(member)
    eventually(lambda: asker.run("free()") == 2)


def test_a_stopped_holder_keeps_its_slots(first, second):
    holder, asker = first.daemon(limit=2), second.daemon(limit=2)
    holder.hold()
    holder.stop()
    assert asker.run("free(), gate.status().owners[0].state") == [1, "stopped"]


def test_an_adopted_orphan_counts_once_and_keeps_what_it_was(first, second, sleepers):
    parent, heir, onlooker = first.daemon(limit=5), second.daemon(limit=5), first.daemon(limit=5)
    orphan = sleepers.take(parent.spawn(label="job", weight=2, intent="automation"))
    parent.kill()
    heir.run(f"slots.append(gate.adopt({orphan}))")
    for daemon in (heir, onlooker):
        assert daemon.run(f"free(), {SLOTS}") == [3, [[orphan, "job", 2, "automatic", False]]]
    heir.kill()
    assert onlooker.run("free()") == 3
    sleepers.end(orphan)
    assert onlooker.run("free()") == 5


def test_the_child_of_a_running_daemon_counts_once_when_adopted(first, second, sleepers):
    parent, adopter = first.daemon(limit=3), second.daemon(limit=3)
    child = sleepers.take(parent.spawn())
    adopter.run(f"slots.append(gate.adopt({child}))")
    assert (parent.run("free()"), adopter.run("free()")) == (2, 2)
    adopter.run("slots.pop().release()")
    assert (parent.run("free()"), adopter.run("free()")) == (2, 2)


def test_a_gates_pause_is_seen_by_the_other_and_lifted_by_its_command(first, second):
    paused, other = first.daemon(name="paused"), second.daemon()
    paused.run("gate.pause()")
    assert (paused.run(AUTOMATIC), other.run(AUTOMATIC)) == ("paused", "go")
    pauses = "[(pause.name, pause.pid, pause.reason) for pause in gate.status().pauses]"
    assert other.run(pauses) == [["paused", paused.pid, "the program called pause()"]]
    second.command("resume", "terminals")
    assert (paused.run(AUTOMATIC), other.run(pauses)) == ("go", [])
    # That resume is now an earlier one, which lifts nothing.
    paused.run("gate.pause()")
    assert (paused.run(AUTOMATIC), len(other.run(pauses))) == ("paused", 1)


def test_an_operators_pause_holds_both_until_the_other_command_lifts_it(first, second):
    daemons = [first.daemon(), second.daemon()]
    first.command("pause", "terminals")
    assert [daemon.run(f"{AUTOMATIC}, ask()") for daemon in daemons] == [["paused", "go"]] * 2
    second.command("resume", "terminals")
    assert [daemon.run(AUTOMATIC) for daemon in daemons] == ["go"] * 2


def test_an_operators_pause_turns_away_a_waiter(first, second):
    holder, waiter = first.daemon(budget={"starting": 1}), second.daemon(budget={"starting": 1})
    holder.run("slot = gate.acquire(intent='automation')")
    waiter.start("ask(intent='automation', timeout=None, wait=True)")
    eventually(lambda: holder.run("gate.status().waiting"))
    first.command("pause", "terminals")
    assert waiter.result() == "paused"
