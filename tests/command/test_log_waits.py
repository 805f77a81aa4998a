"""What the log says of a wait: whom it was for, how full the pool was, and how it ended."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from spawngate import Budget, CapReached
from support.waiting import eventually

from .conftest import end_family
from .tools import COMMAND, HOLDER, NOTHING, files_in, logged, pools, spawngate


def await_long_waits(count):
    """Until so many have waited for long enough to be logged."""
    owners = lambda: (owner for pool in pools() for owner in pool["owners"])  # noqa: E731
    eventually(lambda: sum(waiter["age"] > 1 for owner in owners() for waiter in owner["waiters"]) == count)


def lines_of(event, count):
    return eventually(lambda: len(lines := [it for it in logged() if it["event"] == event]) == count and lines)


def test_it_names_who_was_waited_for(jobs, start):
    with jobs.acquire():
        waiters = [start("run", *NOTHING) for _ in range(3)]
        await_long_waits(3)
    assert [waiter.wait() for waiter in waiters] == [0] * 3
    holder = {"name": "builder", "pid": os.getpid(), "in_use": 1}
    assert [(line["in_use"], line["holder"]) for line in lines_of("waited", 3)] == [(1, holder)] * 3


@pytest.mark.parametrize("ending", ["granted", "killed"])
def test_of_two_holders_in_turn_it_names_the_one_that_was_waited_for_longer(jobs, start, ending):
    with jobs.acquire():
        long = start("run", "--label=long", *HOLDER)
        eventually(lambda: jobs.status().waiting)
        waiter = start("run", "--label=late", *NOTHING)
        eventually(lambda: jobs.status().waiting == 2)
    long.stdout.readline()
    eventually(lambda: jobs.status().owners[0].slots[0].age > 2.5)
    pid = jobs.status().owners[0].pid
    if ending == "killed":
        end_family(waiter)
    long.communicate()
    holder = eventually(lambda: logged("--label=late"))[0]["holder"]
    assert (holder["pid"], holder["label"], holder["cwd"]) == (pid, "long", os.getcwd())


def test_it_gives_the_reason_that_lasted_longest_and_is_found_at_any_time_of_the_wait(make_gate):
    gate = make_gate("jobs", budget=Budget(live=1), pressure=None)
    with ThreadPoolExecutor() as threads, gate.acquire(intent="automation") as slot:
        slot.started()
        gate.pause()
        waiter = threads.submit(gate.acquire, intent="automation", wait=True, defer=False)
        eventually(lambda: gate.status().waiting)
        gate.resume()
        meanwhile = datetime.now().isoformat()
        eventually(lambda: gate.status().owners[0].waiters[0].age > 2)
    waiter.result().release()
    assert [line["reason"] for line in lines_of("waited", 1)] == ["live_cap"]
    assert "waited" in [line["event"] for line in logged(f"--since={meanwhile}", f"--until={meanwhile}")]


def test_a_wait_or_a_refusal_for_memory_names_who_had_it_in_another_pool(make_gate, make_peer, start, share):
    make_peer(pool="jobs", name="bystander").hold(3)
    with make_gate("encoders", name="render").acquire(memory=share(0.7)):
        spawngate("run", "--no-wait", f"--memory={share(0.7)}B", *NOTHING, code=75)
        waiter = start("run", f"--memory={share(0.7)}B", *NOTHING)
        await_long_waits(1)
    assert waiter.wait() == 0
    for line in lines_of("refused", 1) + lines_of("waited", 1):
        assert (line["in_use"], line["holder"]["name"], line["holder"]["memory"]) == (3, "render", share(0.7))
    assert spawngate("log").stdout.count(f"render (pid {os.getpid()}) had asked for the most memory") == 2


@pytest.mark.unix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_command_that_a_signal_ends_logs_its_wait_and_dies_of_that_signal(jobs, start, base, name):
    with jobs.acquire():
        waiter = start("run", "--label=impatient", *NOTHING)
        await_long_waits(1)
        waiter.send_signal(getattr(signal, name))
        assert waiter.wait() == -getattr(signal, name)
        assert not [file for file in files_in(base) if file.startswith(f"{waiter.pid}-")]
    [line] = logged()
    assert (line["label"], line["detail"], line["holder"]["name"]) == ("impatient", "it gave up", "builder")
    assert line["waited"] >= 1


@pytest.mark.linux
def test_a_wait_leaves_the_program_the_signals_that_it_would_have_had(jobs, start):
    program, ignore = ["grep", "^Sig[BIC]", "/proc/self/status"], ["nohup"]
    expected = spawngate(*program, command=ignore, input="").stdout
    with jobs.acquire():
        waiter = start("run", *program, prefix=ignore)
        eventually(lambda: jobs.status().waiting)
        waiter.send_signal(signal.SIGHUP)
    assert waiter.communicate() == (expected, "")


@pytest.mark.parametrize("waiter", ["a command", "a daemon"])
@pytest.mark.parametrize("finder", ["a gate", "the log"])
def test_a_waiter_that_is_killed_outright_is_logged_once_by_whoever_finds_it(jobs, start, make_peer, waiter, finder):
    with jobs.acquire():
        if waiter == "a command":
            process = start("run", "--label=mine", *NOTHING)
        else:
            daemon = make_peer(pool="jobs", limit=1)
            daemon.start("gate.acquire(wait=True, label='mine')")
            process = daemon.process
        await_long_waits(1)
        was_alive = time.time()
        end_family(process)
        if finder == "a gate":
            eventually(lambda: not jobs.status().waiting)
        lines_of("waited", 1)
    jobs.close()
    [line] = logged()
    assert [line[field] for field in ("label", "reason", "count", "in_use", "limit")] == ["mine", "killed", 1, 1, 1]
    assert line["time"] <= line["last_time"] >= was_alive - 0.001
    behind = f", longest behind builder (pid {os.getpid()})" * (waiter == "a command")
    told = rf"was killed while it waited, after at most \d+ s{re.escape(behind)}; found dead at"
    assert re.search(told, spawngate("log").stdout)


def test_a_borrowed_slot_counts_once(make_gate, start):
    gate = make_gate("jobs", limit=16)
    start("run", "--limit=8", "--weight=7", *COMMAND, "run", "--limit=8", "--weight=7", *HOLDER).stdout.readline()
    # A request that finds room reads no more than the headers, which do not show a loan.
    gate.acquire().release()
    gate.pause()
    assert [line["in_use"] for line in lines_of("paused", 1)] == [7]


def test_an_adopted_process_counts_only_for_its_new_daemon(make_gate, make_peer, sleepers):
    old = make_peer(name="old")
    orphans = [sleepers.take(old.spawn(weight=weight)) for weight in (2, 1)]
    old.kill()
    gate, refusals = make_gate(limit=3, name="new"), []
    for label in ("before", "after"):
        with pytest.raises(CapReached) as refusal:
            gate.acquire(label=label)
        refusals.append(refusal.value)
        gate.adopt(orphans[0])
    assert [[(it.name, it.in_use) for it in refusal.holders] for refusal in refusals] == [
        [("old", 3)],
        [("new", 2), ("old", 1)],
    ]
    assert f"The orphans of old (pid {old.pid}) hold 3" in str(refusals[0])
    holders = [line["holder"] for line in lines_of("refused", 2)]
    assert [(it["name"], it["in_use"]) for it in holders] == [("old", 3), ("new", 2)]


def test_a_borrower_is_not_named_as_a_holder(make_gate, start):
    outer = start("run", "--limit=2", "--weight=2", *COMMAND, "run", "--limit=2", "--weight=2", *HOLDER)
    outer.stdout.readline()
    with pytest.raises(CapReached) as refusal:
        make_gate("jobs", limit=2).acquire()
    assert [holder.in_use for holder in refusal.value.holders] == [2]


def test_a_line_for_several_processes_says_so(jobs):
    with jobs.acquire():
        for _ in range(2):
            spawngate("run", "--no-wait", *NOTHING, code=75)
    [line] = logged()
    assert (line["count"], line["other_pids"]) == (2, True)
    assert f"(pid {line['pid']} and others)" in spawngate("log").stdout
