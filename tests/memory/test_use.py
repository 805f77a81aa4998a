"""What a slot's processes use, which must never be taken for more than it is."""

import ctypes
import logging
import os
import re
import subprocess

import pytest
from command.namespaces import needs_namespaces
from command.tools import PYTHON
from spawngate import UnderPressure
from support.cgroups import MIB, inside, limit_memory
from support.entries import read_entry
from support.growers import Job
from support.processes import PeerError
from support.waiting import eventually

FILL = "held = b'x' * (100 << 20)\n"
FORKS = "for _ in range(3): os.fork() or (sys.stdin.read(), os._exit(0))\n"
OWN_FORKS = "for _ in range(3): os.fork() or (held := b'x' * (40 << 20), sys.stdin.read(), os._exit(0))\n"
SHARED = "held = mmap.mmap(-1, 100 << 20); [held.write(b'x' * 2**20) for _ in range(100)]\n"
SHARERS = "for _ in range(3): os.fork() or (held.find(b'y', 0), sys.stdin.read(), os._exit(0))\n"
THREADS = "for _ in range(8): threading.Thread(target=time.sleep, args=[99], daemon=True).start()\n"
CHILD = f"subprocess.Popen([sys.executable, '-ISc', {FILL + 'input()'!r}])\n"
DETACHED = f"os.fork() or (os.fork() and os._exit(0), exec({FILL!r}), sys.stdin.read(), os._exit(0)); os.wait()\n"
FILE = "held = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, access=mmap.ACCESS_READ); held.find(b'y')\n"
# The interpreters themselves.
OVERHEAD = 25 * MIB
# conda-forge's Python 3.10 is built against headers that have neither this nor memfd_create.
MADV_FREE = 8
linux = pytest.mark.linux


@pytest.fixture
def gate(make_gate):
    return make_gate()


@pytest.fixture
def start(gate, sleepers, tmp_path):
    def start(code, **request):
        program = f"import mmap, os, subprocess, sys, threading, time\n{code}print(flush=True); sys.stdin.read()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = sleepers.keep(gate.popen([*PYTHON, program, tmp_path / "file"], memory="200M", **pipes, **request))
        child.stdout.readline()
        return child

    return start


def slot_of(gate):
    [slot] = (slot for owner in gate.status().owners for slot in owner.slots)
    return slot


@pytest.mark.parametrize(
    ("code", "options", "mib"),
    [
        pytest.param(FILL, {}, 100, id="one process"),
        pytest.param(FILL + THREADS, {}, 100, id="threads"),
        pytest.param(FILL + CHILD, {}, 200, id="a child"),
        pytest.param(FILL + FORKS, {}, 100, id="forks that share its pages", marks=linux),
        pytest.param(OWN_FORKS, {}, 120, id="forks with pages of their own", marks=linux),
        pytest.param(SHARED + SHARERS, {}, 100, id="shared memory", marks=linux),
        pytest.param("held = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)\n", {}, 0, id="untouched", marks=linux),
        pytest.param(FILE, {}, 0, id="a mapped file", marks=linux),
        pytest.param(DETACHED, {}, 0, id="a detached process", marks=linux),
        pytest.param(DETACHED, {"follow_group": True}, 100, id="the same in a followed group", marks=linux),
    ],
)
def test_each_page_counts_once(gate, start, tmp_path, code, options, mib):
    with open(tmp_path / "file", "wb") as file:
        file.truncate(100 * MIB)
    start(code, **options)

    def is_found():
        slot = slot_of(gate)
        assert slot.memory_used <= slot.memory_peak <= mib * MIB + OVERHEAD
        return slot.memory_used > mib * MIB

    eventually(is_found)
    memory = gate.status().memory
    assert memory.promised == max(200 * MIB - memory.used, 0)


@linux
@pytest.mark.parametrize("had_its_own", [False, True], ids=["at once", "after as much of its own"])
def test_shared_memory_that_was_there_before_it_counts_only_toward_its_peak(gate, start, had_its_own):
    with open(ctypes.CDLL(None).memfd_create(b"input", 0), "wb") as given:
        given.write(bytes(100 * MIB))
        given.flush()
        own = SHARED + "print(flush=True); input(); held.close()\n"
        child = start(
            own * had_its_own + f"held = mmap.mmap({given.fileno()}, 0); held.find(b'y')\n", pass_fds=[given.fileno()]
        )
    if had_its_own:
        eventually(lambda: slot_of(gate).memory_used > 100 * MIB)
        os.write(child.stdin.fileno(), b"\n")
        child.stdout.readline()
    slot = slot_of(gate)
    assert slot.memory_used < OVERHEAD < 100 * MIB < slot.memory_peak
    assert gate.status().memory.promised > 200 * MIB - OVERHEAD


@linux
@pytest.mark.root
def test_a_process_whose_status_is_long_and_whose_name_is_not_text(gate, start):
    start(FILL + "open('/proc/self/comm', 'wb').write(b'\\xff:')\n", extra_groups=range(3 * 10**9, 3 * 10**9 + 4000))
    assert slot_of(gate).memory_used > 100 * MIB


@linux
def test_pages_that_a_job_has_freed_lazily_and_uses_again_are_not_given_to_another(cgroup, make_peer):
    limit_memory(cgroup, 500)
    daemon = make_peer(prefix=inside(cgroup))
    touch = "held[::4096] = b'x' * (len(held) // 4096)"
    fill = f"import mmap; held = mmap.mmap(-1, 300 << 20, mmap.MAP_PRIVATE); {touch}"
    job = [*PYTHON, f"{fill}; held.madvise({MADV_FREE}); {touch}; print(flush=True); input()"]
    daemon.run(f"child = gate.popen({job}, memory='330M', stdin=-1, stdout=-1)")
    assert daemon.run("len(child.stdout.readline())")
    with pytest.raises(PeerError, match="UnderPressure"):
        daemon.hold(memory="200M", timeout=0.5)
    daemon.run("child.kill()")


def test_a_slot_with_no_process_promises_the_whole(gate):
    with gate.acquire(memory="200M"):
        assert (slot_of(gate).memory_used, slot_of(gate).memory_peak) == (None, None)
        assert gate.status().memory.promised == 200 * MIB


def test_the_peak_is_found_with_nobody_looking_and_logged_at_the_end(gate, start, caplog, base):
    caplog.set_level(logging.INFO, "spawngate")
    # A mapping, since the allocator of a free-threaded Python gives memory back late.
    fill = "import mmap; held = mmap.mmap(-1, 100 << 20, access=mmap.ACCESS_COPY); held[::4096] = b'x' * 25600\n"
    child = start(fill + "print(flush=True); input(); held.close()\n", label="film")
    [entry] = base.glob(".memory/*.held")
    eventually(lambda: re.search(r'"peak":1\d{8}', read_entry(entry)))
    child.stdin.write(b"\n")
    child.stdin.flush()
    child.stdout.readline()
    slot = slot_of(gate)
    assert slot.memory_used < OVERHEAD < 100 * MIB < slot.memory_peak
    child.communicate()
    [line] = eventually(lambda: caplog.messages)
    ending, _, peak = line.partition("; it asked for 200 MiB, and its memory peak was ")
    assert ending == f'terminals: the slot of pid {child.pid} ("film") has ended'
    assert 100 <= float(peak.removesuffix(" MiB")) <= 125


def test_nothing_is_stopped_for_passing_its_memory(gate):
    assert gate.run([*PYTHON, FILL + "import time; time.sleep(0.6)"], memory="1M").returncode == 0


@linux
@needs_namespaces
def test_a_slot_in_another_pid_namespace_promises_the_whole_and_shows_its_own_figures(gate, make_peer, growers):
    sandboxed = make_peer(prefix=["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"])
    sandboxed.run(f"child = gate.popen({growers(Job(100)).command}, memory='200M')")
    eventually(lambda: (slot_of(gate).memory_used or 0) > 90 * MIB)
    assert gate.status().memory.promised == 200 * MIB


@linux
def test_what_a_job_uses_is_not_counted_twice(cgroup, make_peer, growers):
    limit_memory(cgroup, 500)
    daemon, grower = make_peer(prefix=inside(cgroup / "inner")), growers(Job(250, children=2))
    daemon.run(f"child = gate.popen({grower.command}, memory='250M')")
    eventually(grower.has_grown)
    daemon.run("gate.acquire(memory='170M', timeout=20).release()")
    with pytest.raises(PeerError, match=r"UnderPressure.* available in the cgroup"):
        daemon.run("gate.acquire(memory='200M')")


@linux
def test_a_promise_counts_against_the_cgroups_that_it_shares(cgroup, make_peer, make_gate):
    for folder, mib in ((cgroup, 1000), (cgroup / "inner", 500), (cgroup / "other", 800)):
        limit_memory(folder, mib)
    inner, neighbour, other = (make_peer(prefix=inside(cgroup / name)) for name in ("inner", "inner", "other"))
    with make_gate().acquire(memory="900M"):
        inner.hold(memory="300M")
        for peer, too_much, enough in ((neighbour, "200M", "100M"), (other, "650M", "500M")):
            with pytest.raises(PeerError, match=rf"{UnderPressure.__name__}.*less 300 MiB promised"):
                peer.hold(memory=too_much)
            peer.run(f"gate.acquire(memory={enough!r}).release()")
        assert make_gate().status().memory.promised == 1200 * MIB


@linux
@pytest.mark.parametrize("where", ["inner", "other"])
def test_an_ancestors_figures_keep_up_with_a_job_that_grows(cgroup, make_peer, growers, where):
    limit_memory(cgroup, 500)
    daemon, watcher = (make_peer(prefix=inside(cgroup / name)) for name in (where, "inner"))
    for _ in range(10):
        grower = growers(Job(200, children=2))
        daemon.run(f"child = gate.popen({grower.command}, memory='200M')")
        has_grown = False
        while not has_grown:
            has_grown = grower.has_grown()
            assert watcher.run("gate.status().memory.free") < 250 * MIB
        grower.end()
        daemon.run("child.wait()")
