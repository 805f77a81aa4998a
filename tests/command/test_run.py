"""`spawngate run` as a member of a pool."""

import os
import re
import shutil
import signal
import sys
from contextlib import ExitStack

import pytest
from spawngate import Budget
from support.waiting import eventually

from .tools import COMMAND, HOLDER, NOTHING, PYTHON, files_in, pools, spawngate


def test_it_queues_in_silence_and_runs_when_a_slot_is_free(jobs, start, tmp_path):
    with jobs.acquire():
        job = start("run", "--", *PYTHON, f"open({str(tmp_path / 'ran')!r}, 'x')")
        # Longer than it would take to speak at a terminal.
        eventually(lambda: any(waiter.age > 0.6 for owner in jobs.status().owners for waiter in owner.waiters))
        assert not (tmp_path / "ran").exists()
    assert job.communicate() == ("", "")
    assert job.returncode == 0
    assert (tmp_path / "ran").exists()


def test_many_jobs_keep_to_the_cap_and_leave_nothing(start, base, tmp_path):
    log = tmp_path / "log"
    work = f"import time; log = open({str(log)!r}, 'ab', 0); log.write(b'+'); time.sleep(0.1); log.write(b'-')"
    started = [start("run", "--limit", "2", "--", *PYTHON, work) for _ in range(6)]
    assert [job.wait() for job in started] == [0] * 6
    marks = log.read_text()
    assert len(marks) == 12
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(12)) <= 2
    eventually(lambda: files_in(base) == [])


@pytest.mark.parametrize("option", [["--no-wait"], ["--timeout", "0"], ["--timeout", "100ms"]])
def test_a_refusal_is_its_message_and_75(jobs, option):
    with jobs.acquire():
        refused = spawngate("run", *option, "--", *PYTHON, "print('ran')", code=75)
    assert refused.stdout == ""
    assert refused.stderr.startswith("spawngate: The pool jobs is full: 1 of 1 slots are in use.")
    assert f"builder (pid {os.getpid()}) holds 1" in refused.stderr


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"LANG": "fr_CA.UTF-8"}, "est plein"),
        ({"LANG": "fr_CA.UTF-8", "LC_MESSAGES": "ja_JP.UTF-8"}, "満杯"),
        ({"LC_MESSAGES": "ja_JP.UTF-8", "LC_ALL": "es_MX.UTF-8"}, "El grupo"),
        ({"LANG": "de_DE.UTF-8"}, "The pool"),
    ],
)
def test_a_refusal_is_in_the_users_language(jobs, variables, words):
    with jobs.acquire():
        refused = spawngate("run", "--no-wait", *NOTHING, env={"LC_ALL": "", "LC_MESSAGES": "", **variables}, code=75)
    assert words in refused.stderr


def test_a_pause_defers_only_automatic_jobs():
    spawngate("pause", "jobs")
    assert "terminal_spawn_deferred:paused" in spawngate("run", "--intent", "automation", *NOTHING, code=75).stderr
    spawngate("run", *NOTHING)


def test_a_cap_that_is_set_wins_over_that_of_the_pools_gates(jobs):
    with jobs.acquire():
        spawngate("run", "--no-wait", "--limit", "2", *NOTHING)
        spawngate("run", "--no-wait", "--limit", "2", *NOTHING, env={"SPAWNGATE_MAX_JOBS": "1"}, code=75)
        spawngate("run", "--no-wait", "--pool", "other", *NOTHING)


def test_it_publishes_the_programs_name_and_never_its_arguments(start, base):
    job = start("run", "--label", "nightly", "--weight", "3", "--", *HOLDER, "--password=hunter2")
    job.stdout.readline()
    [owner] = pools()[0]["owners"]
    assert (owner["name"], owner["in_use"]) == (os.path.basename(sys.executable), 3)
    assert owner["slots"][0]["label"] == "nightly"
    assert b"hunter2" not in b"".join(path.read_bytes() for path in base.glob("*/*.held"))


@pytest.mark.linux
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_kill_at_any_write_never_leaves_the_program_uncounted(jobs, start, tmp_path):
    """The command dies at its first write, then at its second, and so on until the program gets to run."""
    for turn in range(1, 30):
        kill = ["strace", "-o", tmp_path / "trace", "-e", f"inject=write:signal=KILL:when={turn}"]
        job = start("run", "--", *HOLDER, prefix=kill)
        if said := job.stdout.readline():
            break
        assert job.wait() == -signal.SIGKILL
        eventually(lambda: jobs.status().in_use == 0)
    assert turn > 3
    assert [slot.pid for owner in jobs.status().owners for slot in owner.slots] == [int(said)]


@pytest.mark.unix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_wait_and_nothing_runs(jobs, start, name):
    with jobs.acquire():
        job = start("run", *HOLDER, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        eventually(lambda: jobs.status().waiting)
        job.send_signal(getattr(signal, name))
        assert job.communicate() == ("", "")
        assert job.returncode == -getattr(signal, name)
        assert jobs.status().waiting == 0


def test_trouble_is_shown_once_and_the_program_still_runs(base):
    base.touch()
    done = spawngate("run", *PYTHON, "print('ran')", env={"SPAWNGATE_MAX_JOBS": "many"})
    variable, ledger = done.stderr.splitlines()
    assert variable.startswith('spawngate: ignoring SPAWNGATE_MAX_JOBS="many"')
    assert ledger.startswith("spawngate: the ledger cannot be used")
    assert done.stdout == "ran\n"


def test_with_raise_nothing_runs_without_a_ledger(base):
    base.touch()
    done = spawngate("run", "--on-ledger-error", "raise", *PYTHON, "print('ran')", code=1)
    [line] = done.stderr.splitlines()
    assert line.startswith(f"spawngate: the ledger cannot be used: {base}")
    assert done.stdout == ""


def test_automatic_work_keeps_to_the_budget_of_the_pools_gates(make_gate):
    with make_gate("jobs", budget=Budget(live=30, starting=30, rate=1000, burst=30)) as roomy, ExitStack() as held:
        for _ in range(9):
            held.enter_context(roomy.acquire(intent="automation")).started()
        spawngate("run", "--no-wait", "--intent", "automation", *NOTHING)
        make_gate("jobs", budget=Budget(live=9, rate=1000))
        assert "live_cap" in spawngate("run", "--no-wait", "--intent", "automation", *NOTHING, code=75).stderr


@pytest.mark.linux
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_it_starts_no_interpreter_and_no_thread(tmp_path):
    spawngate("run", "/bin/true", prefix=["strace", "-f", "-o", tmp_path / "trace", "-e", "execve,clone,clone3"])
    trace = (tmp_path / "trace").read_text()
    assert re.findall(r'execve\("(.*?)"', trace) == [*COMMAND, "/bin/true"]
    assert "CLONE_THREAD" not in trace


@pytest.mark.linux
def test_a_directory_that_is_no_text_is_used_by_every_subcommand(tmp_path, monkeypatch, make_gate):
    base = tmp_path / os.fsdecode(b"caf\xe9")
    monkeypatch.setenv("SPAWNGATE_DIR", f" {base}\r")
    with make_gate("jobs", limit=1).acquire():
        assert spawngate("run", "--no-wait", *NOTHING, code=75).stderr.count("\n") == 1
        assert [pool["in_use"] for pool in pools()] == [1]
        assert (base / "jobs").is_dir()
        spawngate("doctor")
