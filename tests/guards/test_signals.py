"""The built-in guard, on files that say what a troubled machine's would."""

import pytest
from spawngate import Budget
from support.machine import V2, v2_memory
from support.waiting import eventually

AMPLE = Budget(rate=10_000, burst=1000)


@pytest.fixture
def pressure(make_gate, verdict, machine):
    """What a new gate finds at its first automatic request."""

    def find():
        with make_gate(pressure=..., budget=AMPLE) as gate:
            answer, level = verdict(gate), gate.status().pressure
        assert answer == ("pressure" if level == "critical" else "go")
        return level

    return find


def stalls(full):
    return f"some avg10=90.00 avg60=9.00 avg300=9.00 total=9\nfull avg10={full} avg60=90.00 avg300=90.00 total=9"


@pytest.mark.parametrize(("available", "level"), [(5, "ok"), (1.2, "elevated"), (0.4, "critical")])
def test_available_memory_counts_and_free_memory_does_not(machine, pressure, available, level):
    machine.memory(available, free=0.01)
    assert pressure() == level


@pytest.mark.parametrize("file", ["proc/pressure/memory", "cgroup fs/app/memory.pressure"])
@pytest.mark.parametrize(("full", "level"), [("0.50", "ok"), ("19.99", "elevated"), ("20.00", "critical")])
def test_stalls_of_the_machine_or_the_cgroup(machine, pressure, file, full, level):
    machine.cgroups("0::/app", V2)
    machine.write({file: stalls(full)})
    assert pressure() == level


@pytest.mark.parametrize(
    ("files", "level"),
    [
        (v2_memory("user/app", 900), "critical"),
        (v2_memory("user/app", 899), "elevated"),
        (v2_memory("user/app", 1000, cached=800), "ok"),
        (v2_memory("user/app", 1000, slab=800), "ok"),
        (v2_memory("user/app", 1000, shmem=800), "critical"),
        (v2_memory("user/app", 900, limit="max"), "ok"),
        (v2_memory("user/app", 500, high=520), "critical"),
        (v2_memory("user/app", 10) | v2_memory("user", 950), "critical"),
        (v2_memory("user/neighbour", 1000), "ok"),
        ({"cgroup fs/user/app/pids.max": 100, "cgroup fs/user/app/pids.current": 89}, "elevated"),
        ({"cgroup fs/user/app/pids.max": "max", "cgroup fs/user/app/pids.current": 9999}, "ok"),
        ({"cgroup fs/user/pids.max": 100, "cgroup fs/user/pids.current": 90}, "critical"),
        ({"cgroup fs/pids.max": 0, "cgroup fs/pids.current": 1}, "critical"),
    ],
)
def test_cgroup_v2_limits(machine, pressure, files, level):
    machine.cgroups("0::/user/app", V2)
    machine.write(files)
    assert pressure() == level


def test_a_container_that_is_shown_only_its_own_v1_cgroup(machine, pressure):
    mount = ("/docker/a:b", "memory", "cgroup cgroup rw,cpu,memory")
    machine.cgroups("5:pids:/\n4:cpu,memory:/docker/a:b\n0::/", mount, V2)
    stat = "hierarchical_memory_limit 1000\ntotal_active_file {}\ntotal_active_anon 50\ntotal_inactive_anon {}"
    machine.write({"memory/memory.stat": stat.format(900, 50)})
    assert pressure() == "ok"
    machine.write({"memory/memory.stat": stat.format(50, 900)})
    assert pressure() == "critical"


def test_a_cgroup_that_the_process_has_left_is_not_its_own(machine, pressure):
    machine.cgroups("0::/../elsewhere", V2)
    machine.write({"cgroup fs/pids.max": 10, "cgroup fs/pids.current": 10})
    assert pressure() == "ok"


@pytest.mark.parametrize("junk", ["", "-5", "full avg10=inf", "9" * 40, "\0 - :: -"])
def test_what_cannot_be_read_is_unknown_and_blocks_nothing(machine, pressure, junk, caplog):
    machine.cgroups("0::/", V2)
    names = ["pids.max", "pids.current", "memory.max", "memory.current", "memory.stat", "memory.pressure"]
    machine.write({f"cgroup fs/{name}": junk for name in names} | {"proc/pressure/memory": junk, "proc/meminfo": junk})
    # Then /proc/self is not this process, as after an `unshare` that mounted no new one.
    (machine.root / "proc/self").resolve().rename(machine.root / "proc/other")
    (machine.root / "proc/self").unlink()
    (machine.root / "proc/self").symlink_to("other")
    assert pressure() == "unknown"
    assert caplog.text.count("the available memory is unknown") == 1


def test_critical_lasts_until_the_lower_threshold(machine, make_gate, verdict, caplog):
    machine.cgroups("0::/", V2)
    machine.write({"cgroup fs/pids.max": 100, "cgroup fs/pids.current": 90})
    gate = make_gate(pressure=..., budget=AMPLE)
    gate._engine.core.sample_every(0.02)
    assert (verdict(gate), verdict(gate, "user-resume"), verdict(gate, "interactive")) == ("pressure", "go", "go")
    machine.write({"cgroup fs/pids.current": 85})
    # This shows when a reading has been taken, since the memory is read first.
    (machine.root / "proc/meminfo").unlink()
    eventually(lambda: len(caplog.messages) == 2)
    assert gate.status().pressure == "critical"
    machine.write({"cgroup fs/pids.current": 84})
    eventually(lambda: verdict(gate) == "go")
    critical, no_memory = caplog.messages
    assert critical == "the pressure is critical: 90% of the cgroup's task limit is taken"
    assert no_memory.startswith("the available memory is unknown")
