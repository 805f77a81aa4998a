import asyncio
import gc
import os
import signal
import subprocess
import sys
import warnings

import psutil
import pytest
from spawngate import Budget, CapReached, Deferred, Gate, GateClosed
from support.entries import read_entry
from support.processes import SLEEP, PeerError, has_ended, open_descriptors, read_to_the_end
from support.waiting import eventually
from support.witness import Witness

TRUE = [sys.executable, "-IS", "-c", ""]


def python(code):
    return [sys.executable, "-I", "-c", code]


def slots_of(gate):
    return [slot for owner in gate.status().owners for slot in owner.slots]


def published(ledger):
    """What the entries say, with no gate's probe or status to bring them up to date."""
    return "".join(read_entry(entry) for entry in ledger.glob("*.held"))


def test_a_slot_ends_with_its_process_though_nobody_waits_and_the_status_is_kept(make_gate, ledger):
    process = make_gate().popen(python("input(); exit(7)"), stdin=subprocess.PIPE)
    assert type(process) is subprocess.Popen
    assert f'"pid":{process.pid}' in published(ledger)
    process.stdin.write(b"\n")
    process.stdin.close()
    eventually(lambda: '"pid"' not in published(ledger))
    assert process.wait() == 7


def test_more_children_than_watches_are_all_seen_to_end(make_gate, sleepers, ledger):
    gate = make_gate()
    children = [sleepers.keep(gate.popen(SLEEP)) for _ in range(80)]
    if os.name == "posix":
        assert psutil.Process().num_fds() < 80
    for child in reversed(children):
        child.kill()
    eventually(lambda: '"pid"' not in published(ledger))


@pytest.mark.linux
@pytest.mark.parametrize(("limit", "watched"), [(4096, 100), (300, 75)])
def test_idle_children_are_watched_with_at_most_a_quarter_of_the_descriptors(make_peer, ledger, limit, watched):
    daemon = make_peer()
    daemon.run(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
        children = [gate.popen(["cat"], stdin=reader) for reader in [os.pipe()[0]] for _ in range(100)]
    """)
    eventually(lambda: open_descriptors(daemon.pid, "pidfd") == watched)
    daemon.run("for child in children: child.kill()")
    eventually(lambda: '"pid"' not in published(ledger))


def test_whoever_has_seen_the_exit_is_not_refused(make_gate):
    gate, other = make_gate(limit=1), make_gate(limit=1)
    for _ in range(10):
        assert gate.run(TRUE).returncode == 0
        assert gate.popen(TRUE).wait() == 0
        assert other.popen(TRUE).wait() == 0


def test_run_behaves_as_subprocess_run(make_gate):
    gate = make_gate(limit=1)
    done = gate.run(python("print(input().upper())"), input="hi", capture_output=True, text=True, label="shout")
    assert (done.returncode, done.stdout, done.stderr) == (0, "HI\n", "")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        gate.run(python("print(end='out'); exit(3)"), check=True, stdout=subprocess.PIPE)
    assert (failure.value.returncode, failure.value.stdout) == (3, b"out")
    with pytest.raises(subprocess.TimeoutExpired):
        gate.run(SLEEP, timeout=0.05)
    with pytest.raises(ValueError, match="capture_output"):
        gate.run(TRUE, capture_output=True, stdout=subprocess.PIPE)
    with gate.acquire(), pytest.raises(CapReached):
        gate.run(TRUE, gate_timeout=0.01)


def test_create_subprocess_exec_gives_a_real_process(make_gate):
    gate = make_gate(limit=1)

    async def main():
        process = await gate.create_subprocess_exec(*python("exit(int(input()))"), stdin=subprocess.PIPE)
        assert type(process) is asyncio.subprocess.Process
        assert slots_of(gate)[0].pid == process.pid
        await process.communicate(b"5\n")
        return process.returncode

    assert [asyncio.run(main()) for _ in range(2)] == [5, 5]


@pytest.mark.unix
@pytest.mark.parametrize("on_ctrl_c", [signal.default_int_handler, signal.SIG_IGN], ids=["usual", "started with &"])
def test_spawn_pty_gives_the_process_a_controlling_terminal(make_gate, request, on_ctrl_c):
    gate, before = make_gate(), signal.signal(signal.SIGINT, on_ctrl_c)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    process, master = gate.spawn_pty(["sh", "-c", "echo ready > /dev/tty; exec sleep 300"])
    with open(master, "r+b", buffering=0) as terminal:
        assert terminal.read(5) == b"ready"
        assert gate.status().in_use == 1
        terminal.write(b"\x03")
        read_to_the_end(master)
        assert process.wait() == -2
    assert gate.status().in_use == 0


@pytest.mark.unix
@pytest.mark.timeout(180)
@pytest.mark.parametrize("helper", ["popen", "run", "spawn_pty", "create_subprocess_exec"])
def test_a_thousand_failed_spawns_leave_nothing_behind(make_peer, helper):
    before, after, in_use = make_peer(limit=1).run(f"""
        import asyncio
        async def fail(times):
            for _ in range(times):
                try:
                    await gate.{helper}("/no/such/program")
                except FileNotFoundError:
                    continue
                raise AssertionError
            return len(os.listdir("/dev/fd"))
        asyncio.run(fail(1)), asyncio.run(fail(1000)), gate.status().in_use
    """)
    assert (after, in_use) == (before, 0)


@pytest.mark.parametrize("option", [{"warm_up": -1}, {"follow_group": 1}, {"gate_timeout": "1"}, {"no_such": 1}])
def test_a_bad_spawn_option_is_named_and_holds_nothing(make_gate, option):
    gate = make_gate()
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        gate.popen(TRUE, **option)
    assert gate.status().in_use == 0


def test_a_tied_slot_outlasts_its_block_and_its_object_but_not_release(make_gate, sleepers):
    gate, child = make_gate(), sleepers.start()
    with gate.acquire() as kept:
        kept.started(child.pid)
    gate.acquire().started(child.pid)
    assert gate.status().in_use == 2
    with pytest.raises(ValueError, match="already tied"):
        kept.started(os.getpid())
    kept.release()
    assert (gate.status().in_use, child.poll()) == (1, None)


@pytest.mark.parametrize("reaped", [True, False])
def test_started_with_a_dead_pid_releases(make_gate, sleepers, reaped):
    gate, child = make_gate(), sleepers.start()
    child.kill()
    child.wait() if reaped else eventually(lambda: has_ended(child.pid))
    gate.acquire().started(child.pid)
    gate.adopt(child.pid)
    assert gate.status().in_use == 0


def test_a_dropped_slot_is_freed_with_a_warning(make_gate):
    gate = make_gate()
    with pytest.warns(ResourceWarning, match="dropped without release"):
        gate.acquire()
    assert gate.status().in_use == 0


def test_a_slot_dropped_by_an_exception_does_not_replace_it(make_gate):
    gate = make_gate()
    with warnings.catch_warnings(), pytest.raises(ZeroDivisionError):  # noqa: PT012
        warnings.simplefilter("ignore")
        print(gate.acquire(), 1 / 0)
    assert gate.status().in_use == 0


def test_a_dropped_gate_counts_its_children_and_then_closes(sleepers, ledger):
    child = sleepers.keep(Gate(pressure=None).popen(SLEEP))
    gc.collect()
    assert '"closed"' not in published(ledger)
    child.kill()
    eventually(lambda: not list(ledger.iterdir()))


def test_warm_up_keeps_the_slot_starting(make_gate, sleepers, ledger):
    gate = make_gate(budget=Budget(starting=1))
    sleepers.keep(gate.popen(SLEEP, intent="automation", warm_up=3600))
    with pytest.raises(Deferred, match="deadline"):
        gate.acquire(intent="automation", timeout=0)
    sleepers.keep(gate.popen(SLEEP, warm_up=0.05))
    eventually(lambda: published(ledger).splitlines()[1].count('"starting"') == 1)


@pytest.mark.unix
def test_a_detached_grandchild_does_not_keep_the_slot(make_gate, sleepers):
    gate = make_gate(limit=1)
    detach = python(f"import subprocess as s; print(s.Popen({SLEEP}, stdout=s.DEVNULL, start_new_session=True).pid)")
    for follow_group in (False, True):
        sleepers.take(int(gate.run(detach, stdout=subprocess.PIPE, follow_group=follow_group).stdout))
        assert gate.status().in_use == 0


@pytest.mark.unix
@pytest.mark.parametrize("daemon_dies", [False, True])
def test_follow_group_counts_a_browser_whose_wrapper_was_killed(make_gate, make_peer, sleepers, daemon_dies):
    gate, peer = make_gate(), make_peer()
    browser = peer.run("""
        wrapper = gate.popen(["sh", "-c", "sleep 300 & echo $!; wait"], stdout=-1, follow_group=True)
        int(wrapper.stdout.readline())
    """)
    sleepers.take(browser)
    assert peer.run("wrapper.kill(); wrapper.wait(); gate.status().in_use") == 1
    if daemon_dies:
        peer.kill()
    assert gate.status().in_use == 1
    sleepers.end(browser)
    eventually(lambda: gate.status().in_use == 0)


@pytest.mark.unix
def test_a_group_ends_when_its_last_member_leaves_it(make_gate, sleepers, ledger):
    leave = "import os; os.fork() and os._exit(0); print(os.getpid(), flush=True); input(); os.setsid(); input()"
    with make_gate().popen(python(leave), stdin=subprocess.PIPE, stdout=subprocess.PIPE, follow_group=True) as leader:
        sleepers.take(int(leader.stdout.readline()))
        leader.wait()
        assert make_gate().status().in_use == 1
        os.write(leader.stdin.fileno(), b"\n")
        eventually(lambda: '"pid"' not in published(ledger))


@pytest.mark.unix
def test_the_programs_own_group_cannot_be_followed(make_gate, sleepers):
    gate = make_gate()
    with gate.acquire() as slot, pytest.raises(ValueError, match="own process group"):
        slot.started(sleepers.start().pid, group=True)
    with pytest.raises(ValueError, match="follow_group"):
        gate.popen(SLEEP, follow_group=True, start_new_session=False)
    assert gate.status().in_use == 0


@pytest.mark.parametrize("ending", ["kill", "exit", "close"])
def test_an_orphan_counts_until_it_exits(make_gate, make_peer, sleepers, ledger, ending):
    gate, peer = make_gate(budget=Budget(live=1)), make_peer()
    peer.hold()
    orphan = sleepers.take(peer.spawn(intent="automation", label="agent"))
    peer.run("gate.close()") if ending == "close" else getattr(peer, ending)()
    assert [(slot.pid, slot.orphan, slot.label) for slot in slots_of(gate)] == [(orphan, True, "agent")]
    with pytest.raises(Deferred, match="live_cap"):
        gate.acquire(intent="automation")
    sleepers.end(orphan)
    assert gate.status().in_use == 0
    eventually(lambda: gate.status() and len(list(ledger.glob("*.held"))) == 1)


def test_a_restarted_daemon_adopts_an_orphan_without_counting_it_twice(make_gate, make_peer, sleepers):
    first = make_peer()
    orphan = sleepers.take(first.spawn(intent="automation", weight=2, label="agent"))
    first.kill()
    second = make_peer()
    second.run(f"gate.adopt({orphan}); gate.adopt({orphan})")
    second.kill()
    gate, other = make_gate(limit=3, name="third"), make_gate(limit=3)
    gate.adopt(orphan)
    for status in (gate.status(), other.status()):
        [slot] = status.owners[0].slots
        assert (status.in_use, status.budget.live_in_use, status.owners[0].name) == (2, 1, "third")
        assert (slot.charge, slot.weight, slot.label, slot.orphan) == ("automatic", 2, "agent", False)
    with other.acquire(), pytest.raises(CapReached):
        gate.acquire()
    sleepers.end(orphan)
    assert gate.status().in_use == 0


def test_adopting_a_running_daemons_child_or_a_stranger(make_gate, sleepers):
    owner, gate = make_gate(limit=1), make_gate(limit=1)
    child = sleepers.start()
    slot = owner.acquire()
    slot.started(child.pid)
    gate.adopt(child.pid)
    assert gate.status().in_use == 1
    slot.release()
    assert owner.status().in_use == 1
    stranger = gate.adopt(sleepers.start().pid)
    assert owner.status().in_use == 2
    stranger.release()
    assert (owner.status().in_use, gate.status().counters.granted) == (1, 0)


def test_workers_that_are_killed_and_replaced_never_have_more_children_than_the_cap(
    make_gate, make_peer, sleepers, tmp_path
):
    witness, children = Witness(tmp_path / "witness"), []
    for round_ in range(12):
        worker = make_peer(limit=3)
        for _ in range(2):
            try:
                children.append(sleepers.take(worker.spawn()))
                witness.see("+")
            except PeerError as error:
                assert error.kind == "CapReached"  # noqa: PT017
        worker.kill()
        if round_ % 2:
            witness.see("-")
            sleepers.end(children.pop(0))
    assert (witness.peak(), witness.count("+")) == (3, 8)
    assert {slot.pid for slot in slots_of(make_gate()) if slot.orphan} == set(children)


def test_a_closed_gate_refuses_later_calls(make_gate):
    gate = make_gate()
    gate.close()
    gate.close()
    for call in (gate.acquire, lambda: gate.run(TRUE), lambda: gate.adopt(os.getpid()), gate.pause):
        with pytest.raises(GateClosed):
            call()


@pytest.mark.linux
def test_a_new_child_that_has_ended_keeps_nobody_out_before_it_is_reaped(make_gate):
    gate, other = make_gate(limit=4), make_gate(limit=4)
    for _ in range(20):
        with gate.popen(["sleep", "0.002"]) as child:
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            other.acquire(weight=4).release()
