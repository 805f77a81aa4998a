"""A machine that has run out of something that a gate needs, and then has it again."""

import errno
import os
import subprocess
import sys

import pytest
from support.waiting import eventually

from .checks import assert_cannot_join, assert_is_cut_off, assert_is_well, assert_warned_once, files_in
from .sandbox import USER, unshare

DISK = "/tmp/small"
POOL = f"{DISK}/terminals"


def set_limit(name, soft="hard"):
    return f"_, hard = resource.getrlimit(resource.{name}); resource.setrlimit(resource.{name}, ({soft}, hard))"


class Shortage:
    """Brought about by a shell script in the sandbox, or by code in the daemon."""

    def __init__(self, code, begin, end, *, in_daemon=False):
        self.cause, self._scripts, self._in_daemon = os.strerror(code), [begin, end], in_daemon

    def begin(self, sandbox, daemon):
        (daemon.run if self._in_daemon else sandbox.sh)(self._scripts[0])

    def end(self, sandbox, daemon):
        (daemon.run if self._in_daemon else sandbox.sh)(self._scripts[1])


FILL_INODES = f"n=0; while true 2>/dev/null >{DISK}/hog$n; do n=$((n + 1)); done"
SHORTAGES = {
    "bytes": Shortage(errno.ENOSPC, f"! cat /dev/zero >{DISK}/hog 2>/dev/null", f"rm {DISK}/hog"),
    "inodes": Shortage(errno.ENOSPC, FILL_INODES, f"rm {DISK}/hog*"),
    "permission": Shortage(errno.EACCES, f"chmod 500 {POOL}", f"chmod 700 {POOL}"),
    "descriptors": Shortage(errno.EMFILE, set_limit("RLIMIT_NOFILE", 3), set_limit("RLIMIT_NOFILE"), in_daemon=True),
    "file size": Shortage(errno.EFBIG, set_limit("RLIMIT_FSIZE", 10), set_limit("RLIMIT_FSIZE"), in_daemon=True),
}
each_shortage = pytest.mark.parametrize("shortage", SHORTAGES.values(), ids=SHORTAGES)


@pytest.fixture
def on_small_disk(sandbox, make_daemon):
    sandbox.sh(f"mkdir {DISK}; mount -t tmpfs -o size=256k,nr_inodes=32,mode=700,uid={USER} small {DISK}")
    return lambda **options: make_daemon(prefix=sandbox.as_user, directory=DISK, **options)


def assert_nothing_is_left(sandbox, *daemons):
    for daemon in daemons:
        daemon.exit()
    assert files_in(sandbox.path(POOL)) == []


@each_shortage
def test_a_gate_in_use_rides_it_out(sandbox, on_small_disk, shortage, on_ledger_error):
    daemon, other = on_small_disk(on_ledger_error=on_ledger_error), on_small_disk()
    daemon.hold(4)
    assert other.run("gate.status().in_use") == 4
    # Or each old version of the entry would give its inode to the next.
    other.run(f"import glob; kept = [open(entry) for entry in glob.glob('{POOL}/*.held')]")
    other.stop()
    shortage.begin(sandbox, daemon)
    daemon.run("for _ in range(3): slots.pop().release()")
    assert_is_cut_off(daemon, on_ledger_error, shortage.cause, holding=1)
    shortage.end(sandbox, daemon)
    other.go_on()

    # Nobody calls the daemon's gate meanwhile.
    eventually(lambda: other.run("free()") == 3)
    assert_is_well(daemon)
    assert_warned_once(daemon, shortage.cause)
    assert_nothing_is_left(sandbox, daemon, other)


@each_shortage
def test_a_gate_that_is_made_meanwhile_joins_afterwards(sandbox, on_small_disk, shortage, on_ledger_error):
    other, daemon = on_small_disk(), on_small_disk(with_gate=False, on_ledger_error=on_ledger_error)
    shortage.begin(sandbox, daemon)
    assert_cannot_join(daemon, on_ledger_error, shortage.cause)
    if on_ledger_error == "local":
        daemon.hold(3)
    shortage.end(sandbox, daemon)
    if on_ledger_error == "raise":
        daemon.run("gate = join()")
        daemon.hold(3)
    eventually(lambda: other.run("free()") == 1)
    assert_is_well(daemon)
    assert_warned_once(daemon, shortage.cause)
    assert_nothing_is_left(sandbox, daemon, other)


@each_shortage
@pytest.mark.parametrize("children", [0, 1])
def test_a_gate_that_closes_meanwhile_leaves_no_phantom(sandbox, on_small_disk, sleepers, shortage, children):
    daemon, other = on_small_disk(on_ledger_error="raise"), on_small_disk()
    daemon.hold(3)
    for _ in range(children):
        sleepers.take(daemon.spawn())
    shortage.begin(sandbox, daemon)
    daemon.run("gate.close()")
    shortage.end(sandbox, daemon)
    eventually(lambda: other.run("free()") == 4 - children)


def test_joining_may_fail_at_any_inode_and_leaves_no_litter(sandbox, on_small_disk):
    daemon = on_small_disk(with_gate=False)
    sandbox.sh(FILL_INODES)
    outcomes = []
    for spare in range(7):
        outcomes.append(daemon.run("gate = join(); free(), gate.status().shared"))
        daemon.run("gate.close()")
        assert files_in(sandbox.path(POOL)) == []
        sandbox.path(f"{DISK}/hog{spare}").unlink()
    assert (outcomes[0], outcomes[-1]) == ([4, False], [4, True])
    assert {free for free, _ in outcomes} == {4}


def test_a_read_only_disk_is_reported_and_joined_once_writable(sandbox, on_small_disk):
    sandbox.sh(f"mount -o remount,ro {DISK}")
    for mode in ("raise", "local"):
        daemon = on_small_disk(with_gate=False, on_ledger_error=mode)
        assert_cannot_join(daemon, mode, os.strerror(errno.EROFS))
    daemon.hold(3)
    sandbox.sh(f"mount -o remount,rw {DISK}")
    other = on_small_disk()
    eventually(lambda: other.run("free()") == 1)
    assert_nothing_is_left(sandbox, daemon, other)


def test_the_last_few_descriptors_never_make_a_holder_look_dead(make_daemon, sleepers):
    holder, dead, daemon = make_daemon(), make_daemon(), make_daemon(with_gate=False, on_ledger_error="raise")
    holder.hold(2)
    sleepers.take(dead.spawn(follow_group=True))
    dead.kill()
    daemon.run(set_limit("RLIMIT_NOFILE", 64))
    outcomes = daemon.run("""
        outcomes = set()
        for spare in range(12):
            hogs = []
            try:
                while True:
                    hogs.append(os.dup(0))
            except OSError:
                for _ in range(spare):
                    os.close(hogs.pop())
            try:
                with join() as gate:
                    outcomes.add(str(free()))
            except LedgerError as error:
                outcomes.add(os.strerror(error.errno))
            for hog in hogs:
                os.close(hog)
        sorted(outcomes)
    """)
    assert outcomes == ["1", os.strerror(errno.EMFILE)]
    assert holder.run("free()") == 1


def test_a_gate_made_without_descriptors_finds_the_saved_cap_afterwards(make_daemon):
    subprocess.run([sys.executable, "-m", "spawngate", "limit", "terminals", "2"], check=True, capture_output=True)
    daemon = make_daemon(before=set_limit("RLIMIT_NOFILE", 3))
    daemon.run(set_limit("RLIMIT_NOFILE"))
    eventually(lambda: daemon.run("gate.status().limit") == 2)


def test_a_daemon_that_closes_every_descriptor_keeps_its_slots_and_its_files(make_daemon, tmp_path):
    daemon, other = make_daemon(), make_daemon()
    daemon.hold(2)
    daemon.run(f"""
        os.closerange(6, 64)
        logs = [open(f"{tmp_path}/log{{number}}", "w") for number in range(16)]
    """)
    daemon.hold(1)
    assert other.run("free()") == 1
    other.hold(1)
    daemon.start("gate.acquire(timeout=30).release()")
    eventually(lambda: other.run("gate.status().waiting"))
    other.run("slots.pop().release()")
    daemon.result()
    daemon.run("gate.close()")
    daemon.run("for log in logs: log.write('mine'); log.close()")
    assert {log.read_text() for log in tmp_path.glob("log*")} == {"mine"}


def test_without_threads_a_gate_counts_waits_and_says_so(sandbox, on_small_disk, on_ledger_error):
    other = on_small_disk()
    daemon = on_small_disk(before=set_limit("RLIMIT_NPROC", 0), refresh=0.05, on_ledger_error=on_ledger_error)
    daemon.hold(3)
    other.hold(1)
    daemon.start("gate.acquire(timeout=30).release()")
    eventually(lambda: other.run("gate.status().waiting"))
    other.run("slots.pop().release()")
    daemon.result()
    assert_warned_once(daemon, "cannot start the thread")
    assert "thread" in daemon.run("' '.join(gate.status().problems)")

    daemon.run(set_limit("RLIMIT_NPROC"))
    daemon.run("free()")
    assert_is_well(daemon)
    sandbox.sh(f"rm {POOL}/{daemon.pid}-*.held")
    eventually(lambda: other.run("free()") == 1)
    assert_nothing_is_left(sandbox, daemon, other)


@pytest.mark.parametrize("what", ["instances", "watches"])
def test_without_inotify_a_waiter_is_still_served(make_daemon, what):
    # These limits belong to the user namespace, which is the daemon's own.
    use_up = f"with open('/proc/sys/user/max_inotify_{what}', 'w') as limit: limit.write('0')"
    holder, waiter = make_daemon(), make_daemon(prefix=unshare("--user", "--map-root-user"), before=use_up)
    holder.hold(4)
    waiter.start("started = time.monotonic(); gate.acquire(timeout=40).release(); time.monotonic() - started")
    eventually(lambda: holder.run("gate.status().waiting"))
    holder.run("slots.pop().release()")
    assert waiter.result() < 20, "only its deadline woke it"
    assert_is_well(waiter)


@pytest.mark.parametrize("name", ["RLIMIT_NOFILE", "RLIMIT_NPROC"])
def test_guards_that_cannot_look_hold_nothing_back(on_small_disk, name):
    daemon = on_small_disk(with_gate=False, before=f"gate = Gate(limit=4, directory={DISK!r}, state_dir='/tmp/state')")
    daemon.run(set_limit(name, 0))
    assert daemon.run("free(intent='automation', timeout=0) >= 3")
    daemon.run(set_limit(name))
    eventually(lambda: daemon.run("free(intent='automation', timeout=0) and not gate.status().problems"))
    # Each guard has its own warning, and gives it once.
    warned = daemon.run("warned")
    assert 0 < len(warned) == len(set(warned))
