"""A restore that waits to the end (`defer=False`), and that is starting until it is ready (`slot.tie`)."""

import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from command.tools import COMMAND, NOTHING, spawngate
from spawngate import Budget, Deferred
from support.processes import SLEEP
from support.waiting import eventually

STAYS = {"intent": "automatic-restore", "wait": True, "defer": False}
QUICK = Budget(live=100, rate=1000, burst=100)


def reasons(gate):
    return [waiter.reason for owner in gate.status().owners for waiter in owner.waiters]


def states(gate):
    return [(slot.pid, slot.starting) for owner in gate.status().owners for slot in owner.slots]


@pytest.mark.parametrize("cause", ["the gate's pause", "the pool's pause", "pressure"])
def test_thirty_restores_keep_their_order_and_hold_up_nobody(make_gate, cause):
    level, served = ["ok"], []
    gate = make_gate(limit=1, budget=QUICK, pressure=lambda: level[0])
    other = make_gate(limit=1, budget=QUICK)
    begin, end, reason = {
        "the gate's pause": (gate.pause, gate.resume, "paused"),
        "the pool's pause": (
            lambda: spawngate("pause", "terminals"),
            lambda: spawngate("resume", "terminals"),
            "paused",
        ),
        "pressure": (lambda: level.insert(0, "critical"), lambda: level.pop(0), "pressure"),
    }[cause]

    async def restore(number):
        async with gate.acquire_async(**STAYS):
            served.append(number)

    def meanwhile(held):
        begin()
        eventually(lambda: reasons(other) == [reason] * 30)
        held.release()
        other.acquire(restore=True, timeout=0).release()
        assert served == []
        end()

    async def main():
        held, restores = other.acquire(), asyncio.gather(*map(restore, range(30)))
        await asyncio.to_thread(meanwhile, held)
        await restores

    asyncio.run(main())
    assert served == list(range(30))


def test_it_is_deferred_at_its_deadline_and_at_once_if_it_does_not_queue(make_gate):
    gate = make_gate()
    gate.pause()
    for request in ({"timeout": 0.05}, {}, {"wait": False, "timeout": 3600}):
        with pytest.raises(Deferred, match="paused"):
            gate.acquire(intent="automation", defer=False, **request)
    assert gate.status().counters.waited == 1
    with pytest.raises(TypeError, match="defer must be True or False"):
        gate.acquire(defer=None)


def test_a_helper_stays_too(make_gate):
    gate = make_gate()
    gate.pause()
    with ThreadPoolExecutor() as threads, gate:
        run = threads.submit(gate.run, NOTHING, **STAYS)
        eventually(lambda: reasons(gate) == ["paused"])
        gate.resume()
        assert run.result(20).returncode == 0


def test_commands_stay_through_a_pause_while_others_behind_them_are_deferred(make_gate, sleepers, tmp_path):
    gate, order = make_gate("jobs", limit=1, budget=QUICK), tmp_path / "order"

    def queue_up(mark, *flags):
        waiting, program = gate.status().waiting, [*NOTHING[:-1], f"open({str(order)!r}, 'a').write({mark!r})"]
        command = sleepers.keep(subprocess.Popen([*COMMAND, "run", "--intent=automation", *flags, "--", *program]))
        eventually(lambda: gate.status().waiting > waiting)
        return command

    with gate.acquire():
        staying, other = [queue_up(mark, "--no-defer") for mark in "abcd"], queue_up("x")
        spawngate("pause", "jobs")
        assert other.wait() == 75
    assert reasons(gate) == ["paused"] * 4
    spawngate("resume", "jobs")
    assert ([command.wait() for command in staying], order.read_text()) == ([0] * 4, "abcd")
    assert "not allowed with" in spawngate("run", "--no-defer", "--no-wait", *NOTHING, code=2).stderr


def test_a_tied_slot_counts_at_once_and_holds_back_the_next_until_it_has_started(make_gate, sleepers):
    gate, child = make_gate(budget=Budget(starting=1)), sleepers.start()
    with gate.acquire(**STAYS) as slot:
        slot.tie(child.pid)
    assert states(gate) == [(child.pid, True)]
    with pytest.raises(Deferred, match="deadline"):
        gate.acquire(intent="automation", timeout=0)
    slot.started()
    gate.acquire(intent="automation", timeout=0).release()
    slot.tie(child.pid)
    assert states(gate) == [(child.pid, False)], "one that is live does not go back"
    child.kill()
    eventually(lambda: not states(gate))


@pytest.mark.parametrize("warm_up", [0, 0.05])
def test_a_warm_up_ends_the_start_by_itself(make_gate, sleepers, warm_up):
    gate, child = make_gate(), sleepers.start()
    gate.acquire(**STAYS).tie(child.pid, warm_up=warm_up)
    eventually(lambda: states(make_gate()) == [(child.pid, False)])


def test_a_helpers_slot_can_be_started_early(make_gate, sleepers):
    gate = make_gate()
    child = sleepers.keep(gate.popen(SLEEP, warm_up=3600, **STAYS))
    gate.adopt(child.pid).started()
    assert states(gate) == [(child.pid, False)]


@pytest.mark.parametrize("ending", ["kill", "exit"])
def test_the_child_of_a_daemon_that_ends_before_it_is_ready_counts_and_holds_back_nobody(
    make_gate, make_peer, sleepers, ending
):
    daemon, child = make_peer(), sleepers.start()
    daemon.run(f"gate.acquire(intent='automation').tie({child.pid})")
    getattr(daemon, ending)()
    gate = make_gate(budget=Budget(starting=1))
    assert states(gate) == [(child.pid, False)]
    gate.acquire(intent="automation", timeout=0).release()


@pytest.mark.unix
def test_a_followed_group_stays_followed_when_the_slot_has_started(make_gate, sleepers):
    gate, leader = make_gate(), sleepers.start(preexec_fn=os.setpgrp)
    member = sleepers.start(preexec_fn=lambda: os.setpgid(0, leader.pid))
    with gate.acquire() as slot:
        slot.tie(leader.pid, group=True)
        slot.started(leader.pid)
    leader.kill()
    leader.wait()
    assert gate.status().in_use == 1
    member.kill()
    eventually(lambda: gate.status().in_use == 0)


def test_a_mistake_ties_nothing(make_gate, sleepers):
    gate, child = make_gate(), sleepers.start()
    with gate.acquire() as slot:
        for pid, options, error in [
            (0, {}, ValueError),
            (None, {}, TypeError),
            (child.pid, {"warm_up": -1}, ValueError),
            (child.pid, {"group": 1}, TypeError),
        ]:
            with pytest.raises(error, match=next(iter(options), "pid")):
                slot.tie(pid, **options)
    assert states(gate) == []
