"""What one admission costs in a loop with no spawn in it: spawngate, its floor, and its peers."""

import subprocess
import threading

import pytest
from support.processes import Sleepers
from support.waiting import eventually
from timing import ON_BOTH

OWNERS = pytest.mark.parametrize("owners", [0, 8, 64, 256])
PEERS = {
    "Spawngate": "spawngate",
    "BareFlock": "bare flock",
    "Filelock": "filelock",
    "Portalocker": "portalocker",
    "RedisLease": "Redis lease",
    "Diskcache": "diskcache",
    "PosixSemaphore": "posix_ipc",
}


@pytest.fixture(scope="module")
def children():
    """Past 200 slots, each of these stands for the children of several."""
    with Sleepers() as sleepers:
        yield [sleepers.start().pid for _ in range(200)]


@ON_BOTH
@OWNERS
@pytest.mark.parametrize("kind", ["Spawngate", "Floor", "PlainPython"])
def test_other_owners(make, others, timer, report, folder, floor_library, kind, owners):
    others("PlainPython" if kind == "PlainPython" else "Spawngate", owners, cap=4096)
    limiter = make(kind, library=floor_library) if kind == "Floor" else make(kind, cap=4096)
    name = {"Floor": "system calls alone", "PlainPython": "plain Python", **PEERS}[kind]
    figures = timer.admissions(limiter, 300 if kind == "PlainPython" else 3000)
    report.add_admissions(name, f"{owners} owners", folder, figures)


@ON_BOTH
@pytest.mark.parametrize("held", [200, 4000])
@pytest.mark.parametrize("holder", ["others", "the gate"])
def test_children_with_labels(make, others, timer, report, folder, children, holder, held):
    peer, limiter = others(cap=4096, each=int(holder == "the gate")), make(cap=4096)
    if holder == "the gate":
        limiter.hold_children(held, children)
    else:
        peer.run(f"for owner in owners: owner.hold_children({held // 8}, {children})")
    work = f"8 owners, {held:,} children of {holder}"
    report.add_admissions("spawngate", work, folder, timer.admissions(limiter))


@ON_BOTH
@pytest.mark.uninterrupted
@pytest.mark.parametrize("owners", [8, 64])
def test_busy_owners(make, others, timer, report, folder, owners):
    others(owners=owners).start("while True:\n for owner in owners: owner.release(owner.acquire())")
    report.add_admissions("spawngate", f"{owners} busy owners", folder, timer.admissions(make()))


@ON_BOTH
@pytest.mark.uninterrupted
def test_busy_thread(make, others, timer, report, folder, stack):
    others()
    done = threading.Event()
    threading.Thread(target=lambda: all(not done.is_set() for _ in iter(int, 1))).start()
    stack.callback(done.set)
    figures = timer.admissions(make())
    done.set()
    # A spawn beside the thread waits for the GIL, which would flatter us.
    figures["spawn"] = timer.spawn_alone()
    report.add_admissions("spawngate", "8 owners, a busy thread", folder, figures)


@ON_BOTH
@pytest.mark.parametrize("kind", ["Spawngate", "Pyrate"])
def test_pacing(make, others, timer, report, folder, kind):
    if kind == "Pyrate":
        report.add_admissions("pyrate-limiter", "automatic", folder, timer.admissions(make(kind), 300))
        return
    others(automatic=True)
    report.add_admissions("spawngate", "8 owners, automatic", folder, timer.admissions(make(automatic=True)))


@ON_BOTH
@pytest.mark.parametrize("held", [0, 200])
@pytest.mark.parametrize("kind", PEERS)
def test_peers(make, others, timer, report, folder, stack, kind, held):
    if kind == "RedisLease":
        command = ["redis-server", "--port", "0", "--save", "", "--unixsocket", "redis.sock"]
        stack.enter_context(Sleepers()).keep(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
        eventually((folder / "redis.sock").exists)
    others(kind, each=held // 8)
    figures = timer.admissions(make(kind), 1500)
    report.add_admissions(PEERS[kind], f"{held} of 256 held by 8", folder, figures)
