"""The rule to the byte, on files that say what another machine's would. It has 10 GiB, of which 5 are available."""

import os
import pickle
import threading
from pathlib import Path

import psutil
import pytest
from spawngate import Deferred, UnderPressure
from spawngate._native import Pool, Settings
from support.machine import V2, v2_memory
from support.waiting import eventually

MIB, GIB = 2**20, 2**30


def most(gate):
    """What a refusal says could be had, which is checked."""
    with pytest.raises(UnderPressure) as refusal:
        gate.acquire(memory=gate.status().memory.free + 1)
    gate.acquire(memory=refusal.value.memory_free).release()
    return refusal.value.memory_free


def test_what_is_available_less_the_floor_and_the_promises_of_all_pools(machine, make_gate):
    browsers, encoders = make_gate("browsers"), make_gate("encoders")
    assert most(browsers) == 4 * GIB
    with encoders.acquire(memory="1G"), browsers.acquire(memory="512M"), browsers.acquire():
        assert most(browsers) == most(encoders) == 2.5 * GIB
        machine.memory(available=3)
        assert most(browsers) == 0.5 * GIB
        memory = encoders.status().memory
        assert (memory.cgroup, memory.total, memory.available) == (False, 10 * GIB, 3 * GIB)
        assert (memory.floor, memory.promised, memory.used) == (GIB, 1.5 * GIB, 0)
    assert most(browsers) == 2 * GIB


def test_another_directory_has_promises_of_its_own(machine, make_gate, tmp_path):
    with make_gate(directory=tmp_path / "apart").acquire(memory="3G"):
        assert most(make_gate()) == 4 * GIB


def test_the_floor_of_a_large_machine(machine, make_gate):
    machine.write({"proc/meminfo": f"MemTotal: {512 << 20} kB\nMemAvailable: {100 << 20} kB"})
    assert most(make_gate()) == 100 * GIB - 32 * GIB // 10


@pytest.mark.parametrize(("floor", "free"), [("3G", 2), (" 512 MiB\n", 4.5), ("0", 5), ("", 4)])
def test_another_floor(machine, make_gate, monkeypatch, caplog, floor, free):
    monkeypatch.setenv("SPAWNGATE_MEMORY_FLOOR", floor)
    assert most(make_gate()) == free * GIB
    assert not caplog.messages


@pytest.mark.parametrize("floor", ["500", "10%", "-1G", "lots"])
def test_a_floor_that_is_no_size_is_ignored_with_a_warning(machine, make_gate, monkeypatch, caplog, floor):
    monkeypatch.setenv("SPAWNGATE_MEMORY_FLOOR", floor)
    assert most(make_gate()) == 4 * GIB
    [warning] = caplog.messages
    assert "SPAWNGATE_MEMORY_FLOOR" in warning
    assert "500M" in warning


@pytest.mark.parametrize(
    ("files", "free"),
    [
        (v2_memory("user/app", 300), 600),
        (v2_memory("user/app", 900, cached=500, slab=100), 600),
        (v2_memory("user/app", 800, shmem=500), 100),
        (v2_memory("user/app", 300, high=500), 150),
        (v2_memory("user/app", 300) | v2_memory("user", 1700, limit=2000), 100),
        (v2_memory("user/app", 300) | v2_memory("user", 300, limit=2000), 600),
        (v2_memory("user/app", 300, limit="max") | v2_memory("user/neighbour", 1000), 4 * GIB),
        (v2_memory("user/app", 0, limit=50 * GIB), 4 * GIB),
    ],
)
def test_each_cgroup_v2_limit_above_the_requester(machine, make_gate, files, free):
    machine.cgroups("0::/user/app", V2)
    machine.write(files)
    gate = make_gate()
    assert (most(gate), gate.status().memory.cgroup) == (free, free < GIB)


def test_a_container_that_is_shown_only_its_own_v1_cgroup(machine, make_gate):
    machine.cgroups("4:cpu,memory:/docker/a\n0::/", ("/docker/a", "memory", "cgroup cgroup rw,cpu,memory"), V2)
    stat = "hierarchical_memory_limit 1000\ntotal_active_file 700\ntotal_active_anon 50\ntotal_inactive_anon 150"
    machine.write({"memory/memory.stat": stat})
    assert most(make_gate()) == 700
    # Its statistics have yet to show 300 bytes.
    machine.write({"memory/memory.usage_in_bytes": 1240, "memory/memory.kmem.usage_in_bytes": 40})
    assert most(make_gate()) == 400


def test_pages_that_were_freed_lazily_are_not_available(machine, make_gate):
    machine.cgroups("0::/app", V2)
    sizes = {"MemTotal": 10, "MemAvailable": 7, "Buffers": 1, "Cached": 3, "Shmem": 2, "Active(file)": 1}
    for inactive, free in ((1, 6), (0, 6), (4, 3)):
        lines = (f"{name}: {gib << 20} kB" for name, gib in {**sizes, "Inactive(file)": inactive}.items())
        machine.write({"proc/meminfo": "\n".join(lines)})
        assert most(make_gate()) == free * GIB
    machine.write(v2_memory("app", 800, cached=100, shmem=100, lazily_freed=500))
    assert most(make_gate()) == 200


@pytest.mark.parametrize(
    ("rows", "is_mounted"),
    [({"size": 30 * GIB}, False), ({"memory_all_bytes": 64 * GIB}, False), ({"c_max": 32 * GIB}, False), ({}, True)],
    ids=["too large a cache", "a larger machine", "too large a maximum", "lxcfs"],
)
def test_the_cache_of_a_containers_host_is_not_available(machine, make_gate, rows, is_mounted):
    machine.memory(available=1.5)
    machine.arcstats(**{"c_min": GIB, "c_max": 8 * GIB, "size": 7 * GIB, **rows})
    machine.cgroups("0::/", *[("/proc/meminfo", "proc/meminfo", "fuse.lxcfs lxcfs rw")] * is_mounted)
    assert most(make_gate()) == 0.5 * GIB


def test_a_namespace_that_has_the_mount_of_its_host(machine, make_gate):
    machine.cgroups("0::/below", ("/../..", *V2[1:]))
    machine.write(v2_memory("user", 300) | v2_memory("system/app/below", 0, limit=100))
    machine.write({"cgroup fs/system/app/below/cgroup.procs": 1, "cgroup fs/user/app/below/cgroup.procs": os.getpid()})
    assert most(make_gate()) == 600


@pytest.mark.parametrize(("mounts", "free"), [([V2], 700), ([], 900)], ids=["a container", "no cgroup is shown"])
def test_a_limit_that_cannot_be_read_is_given_by_a_setting(machine, make_gate, monkeypatch, mounts, free):
    machine.cgroups("0::/", *mounts)
    machine.write(v2_memory("", 300 * MIB, cached=100 * MIB, limit="max"))
    assert Pool(Settings("jobs")).may_miss_memory_limit()
    monkeypatch.setenv("SPAWNGATE_MEMORY_LIMIT", "1000M")
    assert make_gate().status().memory.free == free * MIB
    assert not Pool(Settings("jobs")).may_miss_memory_limit()
    with make_gate("other").acquire(memory="500M"):
        assert most(make_gate()) == (free - 500) * MIB


def test_the_guard_keeps_to_that_setting_too(machine, make_gate, monkeypatch):
    machine.cgroups("0::/", V2)
    machine.write(v2_memory("", 990 * MIB, limit="max"))
    monkeypatch.setenv("SPAWNGATE_MEMORY_LIMIT", "1000M")
    with pytest.raises(Deferred, match="pressure"):
        make_gate(pressure=...).acquire(intent="automation")


def test_use_that_the_system_does_not_tell_is_unknown_and_never_0(machine, make_gate, sleepers):
    gate, pid = make_gate(), sleepers.start().pid
    status = Path(f"/proc/{pid}/status").read_text()
    as_gvisor = "".join(line for line in status.splitlines(keepends=True) if not line.startswith("Rss"))
    machine.write({f"proc/{pid}/stat": Path(f"/proc/{pid}/stat").read_text(), f"proc/{pid}/status": as_gvisor})
    gate.acquire(memory="1G").started(pid)
    [slot] = gate.status().owners[0].slots
    assert (slot.memory_used, slot.memory_peak, most(gate)) == (None, None, 3 * GIB)
    machine.write({f"proc/{pid}/status": status})
    assert gate.status().owners[0].slots[0].memory_peak > 0


def test_the_cache_of_zfs_is_available_to_requests_and_to_the_guard(machine, make_gate):
    machine.memory(available=0.25)
    with pytest.raises(Deferred, match="pressure"):
        make_gate(pressure=...).acquire(intent="automation")
    machine.arcstats(c_min=GIB, c_max=8 * GIB, size=7 * GIB, l2_size=1, memory_all_bytes=10 * GIB)
    gate = make_gate(pressure=...)
    gate.acquire(intent="automation").release()
    assert (gate.status().pressure, most(gate)) == ("ok", 5.25 * GIB)


@pytest.mark.parametrize(
    ("asked", "kind"),
    [
        ({}, UnderPressure),
        ({"timeout": 0}, UnderPressure),
        ({"timeout": 0.01}, UnderPressure),
        ({"intent": "interactive"}, UnderPressure),
        ({"intent": "user-resume"}, UnderPressure),
        ({"restore": True}, UnderPressure),
        ({"intent": "automation"}, Deferred),
        ({"intent": "automatic-restore", "timeout": 0.01}, Deferred),
    ],
)
def test_a_refusal_has_the_figures_and_names_the_largest_promises(machine, make_gate, asked, kind):
    gate, holder = make_gate(), make_gate("encoders", name="render")
    held = [holder.acquire(memory=size, label=f"film {size}") for size in ("256M", "2G", "768M", "512M")]
    with pytest.raises(kind) as raised:
        gate.acquire(memory="1.5G", **asked)
    for refusal in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (refusal.reason, refusal.at_cap) == ("pressure", False)
        assert (refusal.memory_needed, refusal.memory_free) == (1.5 * GIB, 0.5 * GIB)
        assert str(refusal).startswith(f"{refusal.code} (1.5 GiB of memory is needed, and 512 MiB is free: 5 GiB ")
        assert "largest promises: 2 GiB to render (film 2G, pid " in str(refusal)
        assert "film 256M" not in str(refusal)
    status = gate.status()
    assert (status.in_use, status.waiting, status.budget.tokens, status.memory.promised) == (0, 0, 3, 3.5 * GIB)
    for slot in held:
        slot.release()


def test_more_than_could_ever_fit_is_a_mistake(machine, make_gate):
    machine.cgroups("0::/app", V2)
    gate = make_gate()
    with pytest.raises(UnderPressure):
        gate.acquire(memory="9G")
    with pytest.raises(ValueError, match=r"at most 9 GiB, which is all of the machine's less the floor, not 9\.5 GiB"):
        gate.acquire(memory="9.5G", wait=True)
    machine.write(v2_memory("app", 0, limit=GIB))
    with pytest.raises(ValueError, match="at most 922 MiB, which is the cgroup's limit"):
        gate.acquire(memory="1G", wait=True)
    assert (gate.status().in_use, gate.status().waiting) == (0, 0)


def test_a_waiter_finds_memory_that_came_free_with_no_event(machine, make_gate):
    gate, slots = make_gate(), []
    waiter = threading.Thread(target=lambda: slots.append(gate.acquire(memory="6G", wait=True)))
    waiter.start()
    [owner] = eventually(lambda: [owner for owner in gate.status().owners if owner.waiters])
    assert (owner.in_use, owner.waiters[0].memory) == (0, 6 * GIB)
    machine.memory(available=7)
    waiter.join()
    slots.pop().release()


def test_memory_that_cannot_be_read_is_promised_up_to_the_total_and_that_is_said_once(machine, make_gate, caplog):
    (machine.root / "proc/meminfo").unlink()
    gate, half = make_gate(), psutil.virtual_memory().total // 2
    with gate.acquire(memory=half), pytest.raises(UnderPressure):
        gate.acquire(memory=half)
    [warning] = caplog.messages
    assert "memory cannot be read" in warning


def test_without_meminfo_the_nodes_are_read(machine, make_gate, caplog):
    (machine.root / "proc/meminfo").unlink()
    gib = {"MemTotal": 8, "MemFree": 1, "SReclaimable": 1, "FilePages": 3, "Shmem": 2, "Active(file)": 2}
    for node in (0, 1):
        lines = [f"Node {node} {name}:   {size << 20} kB" for name, size in gib.items()]
        machine.write({f"sys/devices/system/node/node{node}/meminfo": "\n".join(lines)})
    memory = make_gate().status().memory
    assert (memory.total >> 30, memory.available >> 30, caplog.messages) == (16, 6, [])


def test_observe_mode_counts_the_verdict_and_its_promise_binds_others(machine, make_gate):
    gate = make_gate(mode="observe")
    with gate.acquire(memory="3G"), gate.acquire(memory="3G"), gate.acquire(memory="3G", intent="automation"):
        counters = gate.status().counters
        assert (counters.granted, counters.refused) == (3, 0)
        assert (counters.observed.refused, counters.observed.deferred["pressure"]) == (1, 1)
        with pytest.raises(UnderPressure):
            make_gate("other").acquire(memory=1)
