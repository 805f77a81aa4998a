"""`memory="auto"`, on a machine that seems to have 1 GiB."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from command.tools import COMMAND, HOSTILE, NOTHING, PYTHON, files_in, is_inert, pools, spawngate
from spawngate import UnderPressure
from support.waiting import eventually

pytestmark = pytest.mark.usefixtures("whole")

MIB, GIB = 2**20, 2**30
LEAST, NEW = 64 * MIB, pytest.approx(0.6 * GIB)
PROGRAM = os.path.basename(sys.executable)


def filling(mib):
    """It says when it has grown, and runs until its input closes."""
    return [*PYTHON, f"import sys; held = b'x' * ({mib} << 20); print(flush=True); sys.stdin.read()"]


def sizes(*words):
    return {it["label"]: it for it in json.loads(spawngate("sizes", "--json", *words).stdout)["sizes"]}


def promised(gate, label="encode"):
    """What a request is given now."""
    with gate.acquire(memory="auto", label=label):
        return next(it.memory for owner in gate.status().owners for it in owner.slots if it.pid is None)


def teach(gate, mib, label="encode"):
    """Runs a job until it has been measured. Returns its peak."""
    with gate.acquire(memory="auto", label=label) as slot:
        assert slot.memory_peak is None
        with subprocess.Popen(filling(mib), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            slot.started(job.pid)
            job.stdout.readline()
            eventually(lambda: (slot.memory_peak or 0) > mib * MIB)
    eventually(lambda: all(it.pid != job.pid for owner in gate.status().owners for it in owner.slots))
    return slot.memory_peak


def folder_of_runs(tmp_path):
    [folder] = (tmp_path / "saved").glob("sizes/*/jobs/*")
    return folder


def test_three_runs_make_a_kind_known_to_every_program_also_after_a_reboot(make_gate, base):
    with make_gate("jobs") as gate:
        peaks = []
        for mib in (20, 100, 20):
            assert promised(gate) == NEW
            peaks.append(teach(gate, mib))
        assert promised(gate) == max(peaks) + max(peaks) // 4
    shutil.rmtree(base)
    assert promised(make_gate("jobs")) == pytest.approx(125 * MIB, rel=0.15)
    assert [promised(make_gate("jobs"), "other"), promised(make_gate("another"))] == [NEW, NEW]
    expected = {"pool": "jobs", "label": "encode", "size": max(peaks) * 5 // 4, "peak": max(peaks), "runs": 3}
    assert sizes() == {"encode": {**expected, "new": False}}


def test_only_the_last_ten_runs_count_and_no_more_are_stored(make_gate, tmp_path):
    gate = make_gate("jobs")
    teach(gate, 100)
    for _ in range(9):
        teach(gate, 0)
    assert promised(gate) > 100 * MIB
    teach(gate, 0)
    assert promised(gate) == LEAST
    eventually(lambda: sizes()["encode"]["size"] == LEAST and len(files_in(folder_of_runs(tmp_path))) == 10)


def test_one_job_of_unknown_size_runs_at_a_time_beside_the_known_and_what_runs_raises_the_size(make_gate):
    gate, other = make_gate("jobs"), make_gate("jobs")
    for _ in range(3):
        teach(gate, 0)
    with make_gate("elsewhere").acquire(memory="auto", label="first"):
        with pytest.raises(UnderPressure, match="since its size is not learned yet") as refusal:
            gate.acquire(memory="auto", label="second")
        assert refusal.value.memory_needed == NEW
        with gate.popen(filling(100), memory="auto", label="encode", stdin=subprocess.PIPE, stdout=subprocess.PIPE):
            eventually(lambda: promised(other) > 125 * MIB)


def test_a_waiter_goes_once_another_program_has_learned_its_size(make_gate):
    gate = make_gate("jobs")
    with gate.acquire(memory="600M"), ThreadPoolExecutor() as threads:
        waiting = threads.submit(make_gate("jobs").acquire, memory="auto", label="encode", timeout=30)
        [waiter] = eventually(lambda: [it for owner in gate.status().owners for it in owner.waiters])
        assert (waiter.memory, waiter.reason) == (NEW, "memory")
        for _ in range(3):
            teach(make_gate("jobs", mode="observe"), 0)
        waiting.result().release()


def test_a_size_above_the_room_is_lowered_and_is_no_error(make_gate, monkeypatch):
    for _ in range(3):
        teach(make_gate("jobs"), 100)
    monkeypatch.setenv("SPAWNGATE_MEMORY_LIMIT", "80M")
    assert promised(make_gate("jobs")) == 80 * MIB
    spawngate("run", "--memory=auto", "--label=encode", "--no-wait", *NOTHING)


def test_commands_teach_by_their_file_name_and_the_next_knows_at_once(make_gate, tmp_path):
    for _ in range(3):
        spawngate("run", "--memory", " Auto ", *NOTHING, "--password=hunter2")
    assert promised(make_gate("jobs"), PROGRAM) == LEAST
    make_gate("jobs").run("echo hunter2", shell=True, memory="auto", stdout=subprocess.DEVNULL)
    make_gate("jobs").run([Path(sys.executable), *NOTHING[1:], "hunter2"], memory="auto", label="")
    eventually(lambda: sorted(it["runs"] for it in sizes().values()) == [1, 4])
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "saved").rglob("*.json"))


def test_a_program_that_could_not_be_started_teaches_nothing(make_gate, base):
    for _ in range(3):
        spawngate("run", "--memory=auto", "--label=encode", "no-such-program", code=127)
        with make_gate("jobs") as gate, pytest.raises(FileNotFoundError):
            gate.run(["no-such-program"], memory="auto", label="encode")
    eventually(lambda: not files_in(base))
    assert promised(make_gate("jobs")) == NEW
    assert not any(it["runs"] for it in sizes().values())


def test_a_run_whose_daemon_was_killed_raises_the_size_and_makes_no_kind_known(make_peer, sleepers):
    daemon = make_peer(pool="jobs")
    sleepers.take(daemon.spawn(memory="auto", label="encode"))
    eventually(lambda: sizes().get("encode", {}).get("peak"))
    daemon.kill()
    assert sizes()["encode"]["runs"] == 0


def test_acquire_needs_a_label(make_gate):
    gate = make_gate()
    for method, label in ((gate.acquire, None), (gate.acquire, ""), (gate.acquire_async, None)):
        with pytest.raises(ValueError, match="'auto' needs a label"):
            method(memory="auto", label=label)
    assert gate.status().in_use == 0


def test_the_peak_of_a_slot_without_memory_is_none_and_an_adopted_slot_has_its_own(make_gate, sleepers):
    gate = make_gate()
    assert gate.adopt(sleepers.start().pid).memory_peak is None
    job = sleepers.keep(gate.popen(filling(20), memory="50M", stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    adopted = make_gate().adopt(job.pid)
    eventually(lambda: (adopted.memory_peak or 0) > 20 * MIB)


def test_writers_at_once_lose_nothing_of_each_others(monkeypatch):
    monkeypatch.setenv("SPAWNGATE_MODE", "observe")
    command = [*COMMAND, "run", "--memory=auto", "--label=encode"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([*command, *filling(100 * (number == 3))], **pipes) for number in range(8)]
    eventually(lambda: (sizes().get("encode", {}).get("peak") or 0) > 100 * MIB)
    eventually(lambda: sum(bool(it["memory_peak"]) for owner in pools()[0]["owners"] for it in owner["slots"]) == 8)
    [job.stdin.close() for job in jobs]
    [job.__exit__(None, None, None) for job in jobs]
    eventually(lambda: sizes()["encode"]["runs"] == 8)
    assert sizes()["encode"]["peak"] > 100 * MIB


def test_runs_of_version_1_are_read_and_damage_loses_only_its_own_file(make_gate, tmp_path):
    with make_gate("jobs") as gate:
        teach(gate, 0)
    folder, gate = folder_of_runs(tmp_path), make_gate("jobs")
    for stored in (Path(__file__).parents[1] / "stored/sizes-1").iterdir():
        (folder / stored.name).write_bytes(stored.read_bytes())
    assert promised(gate) == 500 * MIB
    whole = (folder / "3-77.json").read_bytes().replace(b"419430400", b"919430400")
    # As a kill or a power cut would leave them, and what is no run of this kind.
    damaged = [b"", whole[:70], b"\0" * 99, b"[" * 99_999, whole.replace(b"encode", b"other")]
    for number, content in enumerate(damaged):
        (folder / f"9-{number}.json").write_bytes(content)
    (folder / "9-9.json").mkdir()
    assert promised(gate) == promised(make_gate("jobs")) == 500 * MIB
    assert "ignoring 5 damaged files" in spawngate("sizes").stderr
    spawngate("sizes", "--forget")
    assert (promised(gate), files_in(folder)) == (NEW, [])


def test_where_nothing_can_be_stored_a_gate_learns_by_itself_and_says_so_once(make_gate, tmp_path, caplog):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/sizes").touch()
    gate = make_gate("jobs")
    for _ in range(3):
        teach(gate, 0)
    assert promised(gate) == LEAST
    [problem] = gate.status().problems
    assert problem.startswith("cannot keep learned sizes")
    assert caplog.text.count("cannot keep learned sizes") == 1
    assert "cannot keep learned sizes" in spawngate("run", "--memory=auto", *NOTHING).stderr
    assert sizes() == {}


def test_the_kinds_that_have_not_run_for_longest_make_room_and_abandoned_pools_go(make_gate, tmp_path):
    def age(path, days):
        os.utime(path, (0, path.stat().st_mtime - days * 86400))

    with make_gate("jobs") as gate:
        teach(gate, 0)
    pool = folder_of_runs(tmp_path).parent
    for number in range(499):
        (pool / f"{number:016x}").mkdir()
        (pool / f"{number:016x}/1-1.json").touch()
        age(pool / f"{number:016x}", 100 + number)
    with make_gate("jobs") as gate:
        teach(gate, 0, "another")
    assert (len(os.listdir(pool)), set(sizes())) == (451, {"encode", "another"})
    assert (pool / f"{0:016x}").exists()
    for path in (*pool.iterdir(), pool):
        age(path, 91)
    with make_gate("other") as gate:
        teach(gate, 0)
    assert not pool.exists()


def test_sizes_shows_them_as_text_and_forgets_one_or_all(make_gate):
    assert "No size has been learned" in spawngate("sizes").stdout
    long = f"{HOSTILE} {'x' * 50} 1080p"
    for pool, label in (("jobs", long), ("jobs", "encode"), ("other", "encode")):
        with make_gate(pool) as gate:
            teach(gate, 0, label)
    shown = spawngate("sizes").stdout
    assert is_inert(shown)
    assert "1080p" in shown
    assert (shown.count("64 MiB"), shown.count(" new\n"), shown.count("other:")) == (3, 3, 1)
    assert "spawngate sizes jobs --forget" in spawngate("sizes", "--forget", "jobs", code=2).stderr
    assert "no such pool" in spawngate("sizes", "jbos").stderr
    assert spawngate("sizes", "jobs", "--forget", "encode").stdout == "Forgot 1 size.\n"
    assert (list(sizes("jobs")), list(sizes("other"))) == ([long], ["encode"])
    assert json.loads(spawngate("sizes", "--forget", "--json").stdout) == {"forgotten": 2}
    assert sizes() == {}
