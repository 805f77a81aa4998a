"""Admission by memory under cgroup v2, on a machine of 1 GiB with no swap. The kernel counts the OOM kills."""

import shlex
from pathlib import Path

import pytest
from support.witness import Witness
from units import limited_slice, run, start, status

MIB = 2**20
JOBS = 6
HOLD = "sh -c 'echo; exec cat'"
# It keeps the machine's /sys.
UNSHARED = "unshare --map-current-user --cgroup"
# As a container, it sees nothing above its own cgroup. The second `unshare` gives it back the user's own uid.
CONTAINED = (
    "unshare --map-root-user --cgroup --mount sh -ec "
    + shlex.quote(
        'mount -t tmpfs none /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec unshare --map-user=1000 "$@"'
    )
    + " sh"
)


def oom_kills():
    return int(dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))["oom_kill"])


def python(code):
    return shlex.join(["python3", "-ISc", code])


@pytest.fixture
def witness():
    path = Path("/var/tmp/witness")
    path.unlink(missing_ok=True)
    path.touch()
    path.chmod(0o666)
    return Witness(path)


def job(witness, mib):
    """It takes its memory late, so that all would start if only free memory were checked."""
    mark = f"open({str(witness.path)!r}, 'a').write"
    return python(f"import time; {mark}('+'); time.sleep(3); held = b'x' * ({mib} << 20); time.sleep(4); {mark}('-')")


def in_one_unit(command, prefix="", **properties):
    script = f"seq {JOBS} | xargs -P0 -I% {command}"
    return [start(f"{prefix} bash -c {shlex.quote(script)}", **properties)]


def in_units_of_a_slice(command, prefix=""):
    name = limited_slice("400M")
    return [start(f"{prefix} {command}", Slice=name) for _ in range(JOBS)]


# For each place, the MiB of a job of which two fit, and how to start a batch there.
PLACES = {
    "MemoryMax": (140, lambda command: in_one_unit(command, MemoryMax="400M")),
    "a slice": (140, in_units_of_a_slice),
    "the whole machine": (270, in_one_unit),
    "namespaces in a slice": (140, lambda command: in_units_of_a_slice(command, UNSHARED)),
    "a limit above a container": (
        140,
        lambda command: in_one_unit(
            command, CONTAINED, Slice=limited_slice("400M"), Environment="SPAWNGATE_MEMORY_LIMIT=400M"
        ),
    ),
}


def exit_codes(services):
    return [service.communicate() and service.returncode for service in services]


@pytest.mark.parametrize("place", PLACES)
def test_a_batch_ends_without_a_kill(witness, place):
    (mib, start_batch), kills = PLACES[place], oom_kills()
    codes = exit_codes(start_batch(f"spawngate run --quiet --memory {mib + 10}M -- {job(witness, mib)}"))
    assert (set(codes), oom_kills() - kills, witness.count("-"), witness.peak()) == ({0}, 0, JOBS, 2)


@pytest.mark.parametrize("place", ["MemoryMax", "a slice", "the whole machine"])
def test_the_same_batch_without_a_gate_gets_kills(witness, place):
    (mib, start_batch), kills = PLACES[place], oom_kills()
    exit_codes(start_batch(f"choom -n 1000 -- {job(witness, mib)}"))
    assert oom_kills() > kills


@pytest.mark.parametrize(("limit", "mib"), [("400M", 230), ("infinity", 450)], ids=["in a cgroup", "on the machine"])
def test_pages_that_were_freed_lazily_and_used_again_are_not_given_to_another_job(limit, mib):
    touch = "held[::4096] = b'x' * (len(held) // 4096)"
    reuser = f"import mmap; held = mmap.mmap(-1, {mib} << 20, mmap.MAP_PRIVATE); {touch}; held.madvise(mmap.MADV_FREE)"
    place, gated = {"Slice": limited_slice(limit)}, f"spawngate run --memory {mib + 20}M"
    with start(f"{gated} {python(f'{reuser}; {touch}; print(flush=True); open(0).read()')}", **place) as first:
        assert first.stdout.readline()
        run(f"{gated} --timeout 5 true", code=75, **place)
    run(f"{gated} --timeout 30 true", **place)


def test_a_containers_promise_binds_the_slice_above_it_and_no_other_unit():
    name = limited_slice("600M")
    with start(f"{CONTAINED} spawngate run --memory 450M {HOLD}", Slice=name) as holder:
        assert holder.stdout.readline()
        run("spawngate run --no-wait --memory 10M true", MemoryMax="400M")
        run("spawngate run --no-wait --memory 150M true", code=75, Slice=name)
        run("spawngate run --no-wait --memory 150M true")


def test_a_limit_is_found_through_the_machines_own_mount():
    assert status("jobs", UNSHARED, MemoryMax="400M")["memory"]["total"] == 400 * MIB
    assert "note" not in run(f"{UNSHARED} spawngate doctor jobs")


def test_doctor_names_the_setting_only_where_a_limit_can_be_hidden():
    assert "SPAWNGATE_MEMORY_LIMIT" in run(f"{CONTAINED} spawngate doctor jobs")
    assert "note" not in run(f"{CONTAINED} spawngate doctor jobs", Environment="SPAWNGATE_MEMORY_LIMIT=400M")
    assert "note" not in run("spawngate doctor jobs")
