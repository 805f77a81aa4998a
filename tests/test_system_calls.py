"""The system calls of the hot paths, which must not grow unnoticed."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

pytestmark = [pytest.mark.linux, pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")]

# A turn of the keeper can fall on a call, and then they contend for the gate's lock.
CONTENTION = ("futex", "sched_yield")
# The path and two descriptors are checked; the second read of the directory is the one that finds its end.
GRANT = ["stat", "stat", "stat", "write", "close", "renameat2", "lseek", "getdents64", "getdents64"]


def calls_in(trace):
    calls = re.findall(r"^(?!geteuid|access)(\w+)\(", trace, re.MULTILINE)
    return ["stat" if "stat" in call else call.removesuffix("at") for call in calls]


def calls_between_marks(tmp_path, owners, rounds, body):
    """Those of the calling thread, in each round of `body` but the first two, which start the keeper."""
    program = f"""if True:
        import os, spawngate, subprocess
        held = [spawngate.Gate().acquire() for _ in range({owners})]
        gate = spawngate.Gate()
        begin, end = lambda: os.access("BEGIN", 0), lambda: os.access("END", 0)
        for _ in range({rounds + 2}):
            {body}
    """
    subprocess.run(["strace", "-o", tmp_path / "trace", sys.executable, "-c", program], check=True)
    return list(map(calls_in, re.findall(r'"BEGIN"(.*?)"END"', (tmp_path / "trace").read_text(), re.DOTALL)[2:]))


@pytest.mark.parametrize("owners", [0, 8, 64])
def test_a_grant_is_one_write_and_one_listing_whatever_the_owners(tmp_path, owners):
    grants = calls_between_marks(tmp_path, owners, 9, "begin(); slot = gate.acquire(); end(); slot.release()")
    assert [[call for call in calls if call not in CONTENTION] for calls in grants] == [GRANT] * 9
    assert grants.count(GRANT) >= 5


@pytest.mark.parametrize("owners", [0, 64])
@pytest.mark.parametrize(
    ("gated", "plain", "more"),
    [("gate.popen({}).wait()", "subprocess.Popen({}).wait()", []), ("gate.run({})", "subprocess.run({})", ["kill"])],
    ids=["popen", "run"],
)
def test_a_whole_spawn_is_one_version_and_one_listing(tmp_path, owners, gated, plain, more):
    def spawns(call, owners, rounds):
        spans = calls_between_marks(tmp_path, owners, rounds, f"begin(); {call.format(['cat', '/dev/null'])}; end()")
        return [Counter(call for call in calls if call not in CONTENTION) for calls in spans]

    [without] = spawns(plain, 0, 1)
    added = [calls - without for calls in spawns(gated, owners, 30)]
    before = ["kill", "getpgid", *GRANT]
    # The child's start is read, the path is checked, the tie is appended, and the next draft is made.
    after = ["open", "read", "close", "stat", "stat", "open", "write", "close", "unlink", "open", "stat"]
    assert Counter(before + after + more) in added
    # A spawn that comes over 30 ms after the last, as on a busy machine, writes a second version in place of a line.
    assert {(calls["renameat2"], calls["getdents64"]) for calls in added} <= {(1, 2), (2, 2)}


def test_a_command_reads_each_entry_once_and_inspects_nobody(make_gate, tmp_path):
    slots = [make_gate("jobs").acquire() for _ in range(8)]
    command = [Path(sys.executable).with_name("spawngate"), "run", "--", "/bin/true"]
    subprocess.run(["strace", "-o", tmp_path / "trace", *command], check=True)
    trace = (tmp_path / "trace").read_text()
    assert len(re.findall(r'^openat.*\.held"', trace, re.MULTILINE)) == len(slots)
    assert not re.search(r'"/proc/\d+/stat"', trace)
    for slot in slots:
        slot.release()


def test_status_maps_no_entry_since_it_reads_each_once(make_gate, tmp_path):
    with make_gate().acquire():
        command = [Path(sys.executable).with_name("spawngate"), "status"]
        subprocess.run(["strace", "-o", tmp_path / "trace", *command], check=True)
    trace = (tmp_path / "trace").read_text()
    assert ('.held"' in trace, "mmap(NULL, 1, PROT_NONE" in trace) == (True, False)
