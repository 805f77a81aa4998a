"""The process that stays behind when `spawngate run` becomes its program."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
from support.processes import has_ended
from support.waiting import eventually

from .namespaces import SANDBOX, needs_namespaces
from .tools import COMMAND, HOLDER, NOTHING, PYTHON, files_in, pools, spawngate

pytestmark = pytest.mark.linux


def helper_of(job, ledger):
    """By the directory that it keeps open."""

    def is_helper(process):
        try:
            kept = (Path(os.readlink(it)) for it in Path(f"/proc/{process.pid}/fd").iterdir())
            return process.name() == "spawngate-keep" and ledger in kept
        except (OSError, psutil.Error):
            return False

    job.stdout.readline()
    [helper] = eventually(lambda: list(filter(is_helper, psutil.process_iter())))
    return helper


def test_it_keeps_nothing_of_the_callers_and_ends_with_the_program(start, base, tmp_path):
    with open(tmp_path / "extra", "w") as extra:
        job = start("run", *HOLDER, pass_fds=[extra.fileno()], cwd=tmp_path, start_new_session=True)
    helper = helper_of(job, base / "jobs")
    kept = {os.readlink(it) for it in Path(f"/proc/{helper.pid}/fd").iterdir()}
    assert [it for it in kept if not it.startswith((str(base), "anon_inode:", "pidfd:"))] == ["/"]
    assert (helper.cwd(), helper.num_threads()) == ("/", 1)
    assert os.getsid(helper.pid) != job.pid
    assert psutil.Process(job.pid).children() == []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        helper.send_signal(number)
    job.communicate()
    eventually(lambda: has_ended(helper.pid))
    assert files_in(base) == []


@pytest.mark.parametrize("words", [[], ["--follow-group"], ["--orca", "--directory", "orca"]], ids=str)
def test_sigterm_ends_it_and_the_program_stays_counted(start, base, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    job, looking = start("run", "--limit=3", *words, *HOLDER), words * ("--orca" in words)
    helper = helper_of(job, tmp_path / "orca/terminals" if looking else base / "jobs")
    helper.terminate()
    eventually(lambda: has_ended(helper.pid))
    [pool] = pools(*looking)
    assert (pool["in_use"], pool["owners"][0]["state"], pool["limit"]) == (1, "running", 256 if looking else 3)
    job.communicate()
    assert (pools(*looking)[0]["in_use"], files_in(base), files_in(tmp_path / "orca")) == (0, [], [])


@needs_namespaces
def test_after_that_another_pid_namespace_counts_the_program_too(start, base):
    job = start("run", *HOLDER)
    helper = helper_of(job, base / "jobs")
    helper.terminate()
    eventually(lambda: has_ended(helper.pid))
    assert pools(prefix=SANDBOX)[0]["in_use"] == 1


def test_a_program_that_takes_in_orphans_does_not_get_it():
    adopt = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execvp(sys.argv[1], sys.argv[1:])"
    ask = "flag = ctypes.c_int(); ctypes.CDLL(None).prctl(37, ctypes.byref(flag), 0, 0, 0)"
    program = f"import ctypes, psutil; {ask}; print(flag.value, psutil.Process().children())"
    assert spawngate("run", sys.executable, "-c", program, prefix=[*PYTHON, adopt]).stdout == "1 []\n"


@pytest.mark.parametrize("how", ["ignored", "blocked"])
def test_it_returns_and_leaves_no_signal_behind_whatever_the_caller_did_with_sigchld(how):
    def prepare():
        if how == "ignored":
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])

    pending = "import signal; print(len(signal.sigpending()))"
    assert spawngate("run", *PYTHON, pending, preexec_fn=prepare).stdout == "0\n"


def test_the_program_counts_as_running_after_the_helper_is_killed(jobs, start, base):
    job = start("run", *HOLDER)
    helper_of(job, base / "jobs").kill()
    [owner, _] = jobs.status().owners
    assert (owner.pid, owner.state, owner.slots[0].pid, owner.slots[0].orphan) == (job.pid, "running", job.pid, False)
    job.communicate()
    assert jobs.status().in_use == 0


def test_it_publishes_again_in_a_ledger_that_was_removed_and_only_while_the_program_runs(start, base):
    job = start("run", "--intent", "automation", *HOLDER)
    helper = helper_of(job, base / "jobs")
    base.rename(base.with_name("first"))
    eventually(lambda: [pool["in_use"] for pool in pools()] == [1])
    helper.suspend()
    eventually(lambda: helper.status() == psutil.STATUS_STOPPED)
    job.communicate()
    base.rename(base.with_name("second"))
    helper.resume()
    eventually(lambda: has_ended(helper.pid))
    assert not base.exists()


def test_it_refreshes_the_entry_in_orcas_pool(start, clock, tmp_path):
    job = start("run", "--orca", "--directory", tmp_path / "orca", *HOLDER, env=clock.env)
    job.stdout.readline()
    entry = tmp_path / f"orca/terminals/{job.pid}.json"
    first = json.loads(entry.read_text())
    clock.skip_to(61)
    eventually(lambda: json.loads(entry.read_text())["updatedAt"] > first["updatedAt"])
    assert json.loads(entry.read_text())["terminals"] == first["terminals"] == 1
    job.communicate()
    eventually(lambda: files_in(tmp_path / "orca") == [])


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_without_a_helper_the_program_runs_and_is_counted(tmp_path):
    fail = ["strace", "-o", tmp_path / "trace", "-e", "inject=clone,clone3:error=EAGAIN:when=1"]
    done = spawngate("run", *COMMAND, "status", prefix=fail)
    assert done.stderr.startswith("spawngate: cannot start its helper")
    assert done.stdout.startswith("jobs: 1 of 256 in use")


@pytest.mark.parametrize("leads", [False, True])
def test_a_followed_group_keeps_the_slot_until_its_last_member_ends(jobs, start, sleepers, base, leads):
    background = ["sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!"]
    job = start("run", "--follow-group", *background, preexec_fn=os.setpgrp if leads else None)
    member = sleepers.take(int(job.communicate()[0]))
    assert os.getpgid(member) == job.pid
    assert (os.getsid(member) == os.getsid(0)) == leads
    spawngate("run", "--no-wait", *NOTHING, code=75)
    jobs.close()
    sleepers.end(member)
    eventually(lambda: files_in(base) == [])


def test_its_cap_holds_for_others_after_the_leader_has_ended(start, sleepers):
    job = start("run", "--follow-group", "--limit=1", "sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!")
    sleepers.take(int(job.communicate()[0]))
    for _ in range(5):
        spawngate("run", "--no-wait", *NOTHING, code=75)
        assert pools()[0]["limit"] == 1


def test_without_the_flag_what_is_left_in_the_background_does_not_count(jobs, sleepers):
    sleepers.take(int(spawngate("run", "sh", "-c", "sleep 300 >/dev/null 2>&1 & echo $!").stdout))
    assert jobs.status().in_use == 0
