"""Slots that say which GPU or port is theirs."""

import asyncio
import itertools
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from command.tools import files_in
from spawngate import CapReached, Gate
from support.processes import SLEEP
from support.waiting import eventually

SAYS = [sys.executable, "-ISc", "import os; print(ascii(os.environ['MINE']), os.environ.get('KEPT'))"]


def test_a_slot_gets_the_earliest_free_names_of_all_gates(make_gate):
    one, other = (make_gate("gpus", items=["c", "a", "b"]) for _ in range(2))
    first, second = one.acquire(), other.acquire(weight=2)
    assert (first.items, second.items, one.status().limit) == (("c",), ("a", "b"), 3)
    with pytest.raises(CapReached):
        one.acquire()
    first.release()
    with other.acquire(max_weight=3) as third:
        assert (third.items, first.items) == (("c",), ("c",))
        assert sorted(slot.items for owner in one.status().owners for slot in owner.slots) == [("a", "b"), ("c",)]
    second.release()
    with make_gate().acquire() as without:
        assert without.items == ()


@pytest.mark.parametrize(("options", "variable", "cap"), [({}, "", 300), ({"limit": 2}, "", 2), ({}, "400", 300)])
def test_the_cap_is_their_number_or_a_lower_one_that_is_set(make_gate, monkeypatch, options, variable, cap):
    monkeypatch.setenv("SPAWNGATE_MAX_PORTS", variable)
    assert make_gate("ports", items=range(9000, 9300), **options).status().limit == cap


def test_a_name_is_held_as_often_as_it_is_listed_unless_a_gate_with_another_list_has_it(make_gate):
    twice, once = make_gate("gpus", items=["0", "0", "1"]), make_gate("gpus", items=["0", "2", "3"])
    with twice.acquire() as first, twice.acquire() as second, once.acquire() as third:
        assert first.items + second.items + third.items == ("0", "0", "2")
    with once.acquire() as first, twice.acquire() as second:
        assert first.items + second.items == ("0", "1")


def test_a_waiter_gets_the_name_that_comes_free(make_gate, sleepers):
    holder, waiter = (make_gate("gpus", items=["a", "b"]) for _ in range(2))
    children = [sleepers.keep(holder.popen(SLEEP)) for _ in range(2)]
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(waiter.acquire, timeout=30)
        eventually(lambda: holder.status().waiting)
        children[1].kill()
        with waiting.result() as slot:
            assert slot.items == ("b",)


def test_an_orphan_keeps_its_names_and_so_does_its_adopter(make_gate, make_peer, sleepers):
    options = {"pool": "gpus", "items": ["a", "a", "b"]}
    daemon, gate = make_peer(**options), make_gate(**options)
    orphan = sleepers.take(daemon.spawn())
    daemon.kill()
    for adopts in (False, True):
        assert not adopts or gate.adopt(orphan).items == ("a",)
        with gate.acquire(max_weight=3) as slot:
            assert slot.items == ("a", "b")
    sleepers.end(orphan)
    with gate.acquire(weight=3, timeout=30) as slot:
        assert slot.items == ("a", "a", "b")


def test_every_helper_puts_them_in_the_childs_variable(make_gate, monkeypatch):
    monkeypatch.setenv("KEPT", "inherited")
    gate, options = make_gate("gpus", items=[" $(x) ", "007"]), {"item_env": "MINE", "weight": 2, "wait": True}
    piped, expected = {**options, "stdout": subprocess.PIPE}, b"' $(x) ,007' inherited"

    async def start(method, *command):
        started = await method(*command, **piped)
        process, master = started if isinstance(started, tuple) else (started, None)
        said = (await process.communicate())[0]
        master and os.close(master)
        return said

    said = [gate.run(SAYS, **piped).stdout, gate.popen(SAYS, **piped).communicate()[0]]
    said.append(asyncio.run(start(gate.create_subprocess_exec, *SAYS)))
    if os.name == "posix":
        process, master = gate.spawn_pty(SAYS, **piped)
        said += [process.communicate()[0], asyncio.run(start(gate.spawn_pty_async, SAYS))]
        os.close(master)
    assert {it.strip() for it in said} == {expected}
    assert "MINE" not in os.environ


@pytest.mark.unix
@pytest.mark.parametrize("given", [{"MINE": "old", "KEPT": "given"}, {b"MINE": b"old", b"KEPT": b"given"}])
def test_the_callers_own_environment_is_kept_and_not_changed(make_gate, given):
    before = dict(given)
    done = make_gate("gpus", items=[3]).run(SAYS, item_env="MINE", env=given, capture_output=True, text=True)
    assert (done.stdout, given) == ("'3' given\n", before)


def test_a_gate_pickles_with_its_items(make_gate):
    with pickle.loads(pickle.dumps(make_gate("gpus", items=iter([4, "5"])))) as copy, copy.acquire(weight=2) as slot:
        assert slot.items == ("4", "5")


@pytest.mark.parametrize(
    ("items", "error", "said"),
    [
        ([], ValueError, "empty"),
        (itertools.count(), ValueError, "at most 4096"),
        ([f"{number:0200}" for number in range(400)], ValueError, "64 KiB"),
        *(([name], ValueError, "1 to 256 characters, with no comma") for name in ("", "a,b", "a\0", "x" * 257)),
        *((items, TypeError, "list of strings") for items in ("0,1", b"01", 2, [None], [True], [0.5])),
    ],
    ids=lambda it: repr(it)[:12],
)
def test_a_list_that_cannot_be_used(base, items, error, said):
    with pytest.raises(error, match=f"^items must .*{said}"):
        Gate("gpus", items=items)
    assert files_in(base) == []


def test_a_request_that_cannot_be_served(make_gate, tmp_path):
    gate = make_gate("gpus", items=[0, 1], limit=5)
    with pytest.raises(ValueError, match="at most 2, which is the number of items, not 3"):
        gate.acquire(weight=3, wait=True)
    for name in ("", "A=1", "$GPU", "A B", "A,B", "0"):
        with pytest.raises(ValueError, match=r"^item_env must be the name of a variable"):
            gate.run(SAYS, item_env=name)
    with pytest.raises(ValueError, match=r"^item_env needs a gate that has items"):
        make_gate("gpus").run(SAYS, item_env="MINE")
    with pytest.raises(AttributeError):
        gate.run(SAYS, item_env="MINE", env=7)
    with pytest.raises(ValueError, match="Orca"):
        Gate.orca(tmp_path, items=[0])
    assert (gate.status().in_use, gate.status().waiting) == (0, 0)
