"""Only the front of a queue is awake, and commands far behind it have only a ticket. Neither changes the order."""

import os
import shlex
import shutil
import signal
import time

import psutil
import pytest
from support.processes import open_descriptors
from support.waiting import eventually

from .test_run_nesting import RUN
from .tools import files_in, pools, spawngate

pytestmark = pytest.mark.linux


@pytest.fixture
def queue_up(jobs, start, tmp_path):
    """Commands that wait in order, and append their numbers to `tmp_path / "order"`."""

    def queue_up(count, *options):
        commands = []
        for number in range(count):
            script = f"echo {number} >>{tmp_path / 'order'}"
            commands.append(start("run", *options, "sh", "-c", script, stdin=None, stdout=None, stderr=None))
            eventually(lambda: jobs.status().waiting == len(commands))
        return commands

    return queue_up


@pytest.fixture(params=["a slot", "memory"])
def lack(request, jobs, make_gate, share):
    """A slot that keeps commands waiting, and their options."""
    if request.param == "a slot":
        return jobs.acquire(), []
    return make_gate("other").acquire(memory=share(0.6)), ["--memory", f"{share(0.6)}B"]


def order(tmp_path):
    return list(map(int, (tmp_path / "order").read_text().split()))


def tickets(base):
    return files_in(base / "jobs/.queue")


def test_140_commands_take_a_handful_of_inotify_instances_and_run_in_order(jobs, queue_up, base, tmp_path):
    with jobs.acquire():
        commands = queue_up(140)
        eventually(lambda: len(tickets(base)) >= 100)
        assert sum(open_descriptors(command.pid, "inotify") for command in commands) <= 4
        assert sum(len(owner.waiters) for owner in jobs.status().owners) == 140
    assert [command.wait() for command in commands] == [0] * 140
    assert order(tmp_path) == list(range(140))
    eventually(lambda: jobs.status() and not tickets(base) + files_in(base / "jobs/.wake"))


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"], ids=["killed", "stopped"])
@pytest.mark.parametrize("struck", [range(3), range(38), range(2, 42, 2)], ids=["front", "most", "every other"])
def test_the_rest_run_in_order_when_some_ahead_are_struck(jobs, lack, queue_up, base, tmp_path, fate, struck):
    fate, (held, options) = signal.Signals[fate], lack
    with held:
        commands = queue_up(42, *options)
        eventually(lambda: tickets(base))
        for number in struck:
            commands[number].send_signal(fate)
    rest = [number for number in range(42) if number not in struck]
    assert [commands[number].wait(20) for number in rest] == [0] * len(rest)
    assert order(tmp_path) == rest
    for number in struck:
        commands[number].send_signal(signal.SIGCONT)
    assert {commands[number].wait(20) for number in struck} == {0 if fate == signal.SIGSTOP else -fate}
    eventually(lambda: jobs.status() and not tickets(base) + files_in(base / "jobs/.wake"))


def test_a_command_far_behind_sleeps(lack, queue_up):
    held, options = lack
    with held:
        last = psutil.Process(queue_up(8, *options)[-1].pid)
        time.sleep(0.5)
        before = last.num_ctx_switches().voluntary
        time.sleep(3)
        # One at the front checks at least twice a second.
        assert last.num_ctx_switches().voluntary - before < 5


def test_a_command_behind_one_that_has_a_memory_does_not_wake_itself(make_gate, start):
    gate = make_gate("jobs", limit=3)
    with gate.acquire(weight=2):
        for number, options in enumerate([["--weight=2", "--memory=1M"], []]):
            behind = psutil.Process(start("run", *options, "true").pid)
            eventually(lambda: gate.status().waiting > number)  # noqa: B023
        before = behind.io_counters().read_count
        time.sleep(0.5)
        # It reads a few dozen files for each check of the queue.
        assert behind.io_counters().read_count - before < 500


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_command_behind_a_long_queue_writes_nothing_that_the_others_must_read(jobs, queue_up, start, base, tmp_path):
    with jobs.acquire():
        queue_up(36)
        eventually(lambda: tickets(base))
        traced = ["strace", "-e", "trace=/rename", "-s", "200", "-o", tmp_path / "trace"]
        start("run", "true", prefix=traced)
        eventually(lambda: jobs.status().waiting == 37)
        written = eventually((tmp_path / "trace").read_text)
        assert (".queue/" in written, ".held" in written) == (True, False), written


def test_a_fifo_that_is_not_open_yet_is_removed_only_once_its_process_has_ended(jobs, make_peer, base):
    peer = make_peer(pool="jobs")
    peer.run("gate.acquire().release()")
    [marker] = (base / "jobs").glob(f"{peer.pid}-*.mark")
    # Under a name that has no entry, it plays a command that has yet to write its ticket.
    fifo = base / f"jobs/.wake/{marker.stem.rsplit('-', 1)[0]}-1"
    fifo.parent.mkdir()
    os.mkfifo(fifo)
    jobs.status()
    assert fifo.exists()
    peer.kill()
    jobs.status()
    assert not fifo.exists()


def test_a_command_whose_fifo_is_removed_makes_another(jobs, queue_up, base):
    with jobs.acquire():
        last = queue_up(4)[-1]
        [fifo] = eventually(lambda: list(base.glob(f"jobs/.wake/{last.pid}-*")))
        fifo.unlink()
        assert eventually(fifo.is_fifo)


def test_a_command_with_a_ticket_gives_up_at_its_deadline_and_ends_on_a_signal(jobs, queue_up, start, base):
    with jobs.acquire():
        last = queue_up(40)[-1]
        eventually(lambda: any(name.startswith(f"{last.pid}-") for name in tickets(base)))
        last.terminate()
        assert (last.wait(), start("run", "--timeout", "0.3", "true").wait()) == (-signal.SIGTERM, 75)
        assert jobs.status().waiting == 39


def test_nested_waiters_for_memory_sleep_but_for_the_first_two(make_gate, start, share):
    builds, step = make_gate("builds"), shlex.join([*RUN, "--pool", "builds", "--memory", f"{share(0.6)}B", "true"])
    with make_gate("other").acquire(memory=share(0.6)):
        for _ in range(12):
            start("run", "--pool", "agents", "--memory", "1M", "sh", "-c", f"{step}; exit")
        eventually(lambda: builds.status().waiting == 12)
        waiters = [psutil.Process(owner.pid) for owner in builds.status().owners if owner.waiting]
        time.sleep(2)
        before = list(map(reads_of, waiters))
        time.sleep(2)
        reads = sorted(reads_of(waiter) - then for waiter, then in zip(waiters, before, strict=True))
    assert sum(reads[:-2]) < reads[-2]


def test_a_raised_cap_costs_each_waiter_about_one_reading_of_the_ledger(start):
    spawngate("limit", "jobs", "1")
    waiters = [psutil.Process(start("run", "sleep", "300", stdin=None).pid) for _ in range(100)]
    eventually(lambda: pools("jobs")[0]["waiting"] == 99)
    before = sum(map(reads_of, waiters))
    spawngate("limit", "jobs", "200")
    eventually(lambda: all(waiter.name() == "sleep" for waiter in waiters))
    assert (sum(map(reads_of, waiters)) - before) / 100 < 3 * 100


def reads_of(process):
    return process.io_counters().read_count
