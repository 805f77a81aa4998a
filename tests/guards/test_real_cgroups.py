"""Real pressure, in a small cgroup below the one that the tests run in."""

import os
from contextlib import ExitStack

import pytest
from support.cgroups import MIB, inside, new_cgroup
from support.processes import PeerError
from support.waiting import eventually

pytestmark = pytest.mark.linux


@pytest.fixture
def make_cgroup():
    with ExitStack() as stack:
        yield lambda controller: stack.enter_context(new_cgroup(controller))


@pytest.fixture
def daemon_in(make_cgroup, make_peer):
    """In this order, so that the daemon ends before its cgroup is removed."""

    def start(cgroup):
        peer = make_peer(prefix=inside(cgroup), with_gate=False)
        peer.run("""
            import logging, mmap, threading
            said = []
            logging.getLogger("spawngate").addFilter(lambda record: said.append(record.getMessage()))
            gate = Gate(budget=Budget(rate=10_000, burst=1000))
            def restore():
                try:
                    gate.acquire(intent="automatic-restore").release()
                except Deferred as deferral:
                    return deferral.reason
                return "go"
        """)
        return peer

    return start


def is_held_back_until(peer, relief, cause):
    eventually(lambda: peer.run("restore()") == "pressure")
    assert cause in peer.run("said[-1]")
    assert peer.run("gate.run(['true']).returncode") == 0
    with pytest.raises(PeerError, match="UnderPressure"):
        peer.run("gate.acquire(restore=True, timeout=0)")
    peer.run("threading.Thread(target=lambda: slots.append(gate.acquire(restore=True, wait=True))).start()")
    eventually(lambda: peer.run("gate.status().waiting") == 1)
    peer.run(relief)
    # Well before a waiter would look again by itself.
    eventually(lambda: peer.run("len(slots)") == 1, within=10)
    assert peer.run("restore()") == "go"


@pytest.mark.parametrize("where", [".", "inner"], ids=["own limit", "ancestor's limit"])
def test_memory_pressure_holds_back_automatic_work_until_it_clears(make_cgroup, daemon_in, where):
    cgroup = make_cgroup("memory")
    (cgroup / "memory.limit_in_bytes").write_text(str(256 * MIB))
    peer = daemon_in(cgroup / where)
    assert peer.run("restore()") == "go"
    held = peer.run("import psutil; memory = psutil.Process().memory_info(); memory.rss - memory.shared")
    peer.run(f"hog = mmap.mmap(-1, {238 * MIB - held}, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)")
    is_held_back_until(peer, "hog.close()", "of the cgroup's memory limit")


def test_a_cgroup_that_is_full_of_page_cache_is_not_under_pressure(make_cgroup, daemon_in, tmp_path):
    cgroup, sparse = make_cgroup("memory"), tmp_path / "sparse"
    (cgroup / "memory.limit_in_bytes").write_text(str(96 * MIB))
    sparse.touch()
    os.truncate(sparse, 128 * MIB)
    peer = daemon_in(cgroup)

    def fill():
        peer.run(f"with open({str(sparse)!r}, 'rb') as file: all(iter(lambda: file.read({MIB}), b''))")
        return int((cgroup / "memory.usage_in_bytes").read_text()) >= 90 * MIB

    # The machine may drop its page cache at any moment, so only the high-water mark shows whether anything was cached.
    fill()
    if int((cgroup / "memory.max_usage_in_bytes").read_text()) < 48 * MIB:
        pytest.skip("this file system does not cache the holes in a file")
    eventually(fill)
    assert peer.run("restore()") == "go"


@pytest.mark.parametrize("where", [".", "inner"], ids=["own limit", "ancestor's limit"])
def test_task_pressure_holds_back_automatic_work_until_it_clears(make_cgroup, daemon_in, where):
    cgroup = make_cgroup("pids")
    (cgroup / "pids.max").write_text("40")
    peer = daemon_in(cgroup / where)
    assert peer.run("restore()") == "go"
    # They end with the daemon, whatever becomes of it. With its two threads they make 36 tasks.
    peer.run("import subprocess; cats = [subprocess.Popen('cat', stdin=subprocess.PIPE) for _ in range(34)]")
    is_held_back_until(peer, "for cat in cats[:4]: cat.communicate()", "90% of the cgroup's task limit")
    peer.run("for cat in cats[4:]: cat.communicate()")
