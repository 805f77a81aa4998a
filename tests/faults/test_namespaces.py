"""Owners that share a directory, but not their pids or their clocks."""

import psutil
import pytest
from support.processes import has_ended
from support.waiting import eventually

from .checks import assert_is_well, files_in
from .sandbox import unshare

HIDE_PROC = ["sh", "-ec", 'mount -t tmpfs none /proc; exec "$@"', "sh"]
SLOW_BUDGET = "gate = Gate(limit=64, pressure=None, budget=Budget(live=64, rate=0.01, burst=3))"


@pytest.fixture(params=["its own /proc", "the host's /proc", "no /proc"])
def container(request):
    """A prefix that makes a command pid 1 of a new namespace."""
    flags = ["--pid", "--fork", "--kill-child", "--mount-proc" if request.param == "its own /proc" else "--mount"]
    return unshare(*flags) + HIDE_PROC * (request.param == "no /proc")


def inner(peer):
    """The process behind a prefix that forks, by its pid out here."""
    (child,) = psutil.Process(peer.pid).children()
    return child


def kill_inner(peer):
    inner(peer).kill()
    peer.process.wait()


def beside(init):
    return ["nsenter", f"--target={inner(init).pid}", "--pid", "--mount"]


def test_a_restarted_pid_1_finds_its_old_slots_free(make_daemon, container, ledger):
    for _ in range(3):
        daemon = make_daemon(prefix=container)
        assert daemon.run("os.getpid(), free()") == [1, 4]
        daemon.hold(3)
        daemon.spawn()
        kill_inner(daemon)
    make_daemon(prefix=container).exit()
    assert files_in(ledger) == []


def test_two_live_owners_with_one_pid_both_count(make_daemon, container):
    first, second, host = make_daemon(prefix=container), make_daemon(prefix=container), make_daemon()
    first.hold(2)
    second.hold(1)
    for daemon in (first, second, host, first):
        assert daemon.run("gate.status().in_use, free()") == [3, 1]
        assert_is_well(daemon)
    assert host.run("[owner.pid for owner in gate.status().owners if owner.in_use]") == [1, 1]
    kill_inner(first)
    assert [second.run("free()"), host.run("free()")] == [3, 3]


def test_an_owner_whose_pid_is_unused_in_the_readers_namespace_is_not_reaped(make_daemon, container):
    init = make_daemon(prefix=container, with_gate=False)
    init.run("for _ in range(20): os.system(':')")
    holder = make_daemon(prefix=beside(init))
    holder.hold(3)
    assert make_daemon(prefix=container).run("gate.status().in_use, free()") == [3, 1]


def test_a_waiter_gets_the_slot_of_a_holder_killed_in_another_namespace(make_daemon, container):
    holder, waiter = make_daemon(prefix=container), make_daemon(prefix=container)
    holder.hold(4)
    waiter.start("gate.acquire(timeout=30).release()")
    eventually(lambda: holder.run("gate.status().waiting"))
    kill_inner(holder)
    waiter.result()


def test_a_forked_child_does_not_keep_a_dead_owner_alive(make_daemon, container):
    init, host = make_daemon(prefix=container, with_gate=False), make_daemon()
    holder = make_daemon(prefix=beside(init))
    holder.hold(4)
    holder.run("if os.fork() == 0: time.sleep(300); os._exit(0)")
    assert host.run("free()") == 0
    kill_inner(holder)
    assert host.run("free()") == 4


def test_a_child_that_ends_in_a_namespace_frees_its_slot(make_daemon, container):
    daemon, host = make_daemon(prefix=container), make_daemon()
    daemon.spawn()
    assert host.run("free()") == 3
    # It is left a zombie.
    daemon.run("slots[0].kill()")
    eventually(lambda: host.run("free()") == 4)


def test_orphans_count_inside_and_outside_their_namespace(make_daemon, ledger):
    init = make_daemon(prefix=unshare("--pid", "--fork", "--kill-child", "--mount-proc"))
    owner, host = make_daemon(prefix=beside(init)), make_daemon()
    orphan = owner.spawn()
    owner.hold(2)
    kill_inner(owner)
    assert [host.run("free()"), init.run("free()")] == [3, 3]
    assert host.run("[slot.orphan for owner in gate.status().owners for slot in owner.slots]") == [True]
    # Only a reader in that namespace can see it end. It then removes the entry, for all.
    init.run(f"os.kill({orphan}, 9); os.waitpid({orphan}, 0)")
    assert [init.run("free()"), host.run("free()")] == [4, 4]
    init.exit()
    host.exit()
    assert files_in(ledger) == []


def test_orphans_that_nobody_can_see_count_until_their_entry_is_stale(make_daemon, container, ledger):
    init, host = make_daemon(prefix=container, with_gate=False), make_daemon()
    patient = make_daemon(prefix=beside(init))
    hasty = make_daemon(prefix=beside(init), refresh=0.05, stale_after=0.3)
    patient.spawn(weight=2)
    hasty.spawn()
    kill_inner(patient)
    kill_inner(hasty)
    eventually(lambda: host.run("free()") == 2)
    assert host.run("[owner.in_use for owner in gate.status().owners if owner.state == 'gone']") == [2]


def test_the_children_of_a_pid_1_count_after_it_closes_its_gate_and_end_with_it(make_daemon, container):
    daemon, host = make_daemon(prefix=container), make_daemon()
    daemon.spawn()
    daemon.run("gate.close()")
    assert host.run("free()") == 3
    (child,) = inner(daemon).children()
    kill_inner(daemon)
    assert has_ended(child.pid)
    assert host.run("free()") == 4


@pytest.fixture(params=[86_400, -20], ids=["ahead", "behind"])
def shifted(request):
    return unshare("--time", "--fork", "--kill-child", f"--monotonic={request.param}", f"--boottime={request.param}")


def test_owners_in_different_time_namespaces_count_each_other(make_daemon, shifted):
    options = {"refresh": 5, "stale_after": 15}
    there, here = make_daemon(prefix=shifted, **options), make_daemon(**options)
    there.hold(2)
    here.hold(1)
    for daemon in (there, here):
        assert daemon.run("gate.status().in_use, free()") == [3, 1]
        ages = daemon.run("[slot.age for owner in gate.status().owners for slot in owner.slots]")
        assert all(0 < age < 15 for age in ages)
    kill_inner(there)
    assert here.run("free()") == 3


def test_owners_in_different_time_namespaces_share_one_burst(make_daemon, shifted):
    there, here = (make_daemon(prefix=prefix, with_gate=False, before=SLOW_BUDGET) for prefix in (shifted, ()))
    there.hold(1, intent="automation")
    here.hold(1, intent="automation")
    assert [daemon.run("free(intent='automation', timeout=0)") for daemon in (there, here)] == [1, 0]


@pytest.mark.parametrize("daemon_dies", [False, True])
def test_a_group_counts_while_hidepid_hides_its_last_member(sandbox, make_daemon, sleepers, daemon_dies):
    sandbox.sh("mount -t proc -o hidepid=2 proc /proc")
    daemon, asker = make_daemon(prefix=sandbox.as_user), make_daemon(prefix=sandbox.as_user)
    not_dumpable = "import ctypes, os, time; ctypes.CDLL(None).prctl(4, 0); print(os.getpid()); time.sleep(300)"
    member = daemon.run(f"""
        wrapper = ["sh", "-c", '"$@" & read cue', "sh", sys.executable, "-uISc", {not_dumpable!r}]
        leader = gate.popen(wrapper, follow_group=True, stdin=-1, stdout=-1)
        member = int(leader.stdout.readline())
        leader.stdin.close()
        leader.wait()
        member
    """)
    sleepers.take(member)
    assert not asker.run(f"os.path.exists('/proc/{member}')")
    if daemon_dies:
        daemon.kill()
    else:
        assert daemon.run("free()") == 3
    assert asker.run("free()") == 3
    sleepers.end(member)
    eventually(lambda: asker.run("free()") == 4)


def test_an_owner_whose_emulator_makes_up_its_own_start_time_is_counted(make_gate, make_peer, tmp_path):
    """As qemu-user does, and so Docker for an image of another architecture."""
    (tmp_path / "stat").write_text("1 (made up) 0 1" + " 0" * 17 + " 7" + " 0" * 30)
    script = f'mount --bind {tmp_path}/stat /proc/$$/stat && exec "$@"'
    make_peer(prefix=[*unshare("--mount"), "sh", "-c", script, "sh"]).hold(1)
    assert make_gate().status().in_use == 1
