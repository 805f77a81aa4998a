"""Services that have a /tmp of their own or a read-only one, with the mounts that systemd gives them."""

import os
import shlex

import pytest
from command.namespaces import CODE_IN_TMP
from command.tools import COMMAND, unwrapped
from support.waiting import eventually

from .machines import HOLD, RUN
from .sandbox import USER

SHM = f"/dev/shm/.spawngate-{USER}"
KEEP_CODE = [word for path in CODE_IN_TMP for word in ("--ro-bind", str(path), str(path))]
BWRAP = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
PRIVATE = [*BWRAP, "--bind", "/tmp/work/systemd-private-1/tmp", "/tmp", *KEEP_CODE]
READ_ONLY = [*BWRAP, "--ro-bind", "/tmp", "/tmp"]
# doctor compares its mounts with those of pid 1, which are not the test's.
OWN_PIDS = ["--unshare-pid", "--proc", "/proc"]
TMP_ONLY = [*BWRAP, "--dev", "/dev", *OWN_PIDS]
each_service = pytest.mark.parametrize("service", [PRIVATE, READ_ONLY], ids=["PrivateTmp", "ProtectSystem"])


@pytest.fixture(autouse=True)
def home(machine, monkeypatch):
    """It is under /tmp, so the services cannot see it, or cannot write in it."""
    machine.sandbox.sh(f"""
        mount --make-shared /dev/shm
        install -d -o {USER} /tmp/work/systemd-private-1/tmp
        chmod 1777 /tmp/work/systemd-private-1/tmp
        chown 0 /tmp/work/systemd-private-1/tmp
        (cat /etc/passwd; echo user:x:{USER}:{USER}::/tmp/work:/bin/sh) >/tmp/passwd
        mount --bind /tmp/passwd /etc/passwd
    """)
    monkeypatch.delenv("SPAWNGATE_SAVED_DIR")


def is_refused(machine, *prefix, run=RUN):
    said = machine.call(*prefix, *run, "--no-wait", "true", code=75)
    return said.count("spawngate:") == 1


@each_service
def test_one_count_when_a_shell_comes_first(machine, service):
    holder = machine.hold()
    assert is_refused(machine, *service)
    waiter = machine.start(*service, *RUN, "--quiet", "--timeout", "20", "true")
    eventually(lambda: machine.pool()["waiting"] == 1)
    assert (machine.pool()["in_use"], len(machine.pool()["owners"])) == (1, 2)
    holder.communicate()
    assert (waiter.communicate(), waiter.returncode) == (("", ""), 0)


def test_one_count_when_a_service_comes_first_and_after_a_logout(machine):
    machine.call(*COMMAND, "limit", "jobs", "1")
    run = [*COMMAND, "run"]
    # Any gate that sees the home puts back the copy that a logout has removed.
    machine.sandbox.sh(f"rm -r {SHM}")
    machine.call(*run, "true")
    holder = machine.start(*PRIVATE, *run, *HOLD)
    assert holder.stdout.readline()
    assert all(is_refused(machine, *other, run=run) for other in (PRIVATE, READ_ONLY, []))
    machine.sandbox.sh(f"rm -r {SHM}")
    eventually(lambda: machine.sandbox.path(f"{SHM}/jobs/.saved").exists())
    assert all(is_refused(machine, *other, run=run) for other in (PRIVATE, []))
    assert holder.communicate() == ("", "")


def test_a_waiter_in_a_shell_waits_through_a_logout(machine):
    holder = machine.hold(*PRIVATE)
    waiter = machine.start(*RUN, "--quiet", "echo", "ran")
    eventually(lambda: machine.pool()["waiting"])
    machine.sandbox.sh(f"rm -rf {SHM} || :")
    eventually(lambda: len(list(machine.sandbox.path(f"{SHM}/jobs").glob("*.held"))) == 2)
    assert (waiter.poll(), machine.pool()["waiting"]) == (None, 1)
    holder.communicate()
    assert waiter.communicate()[0] == "ran\n"


def test_one_budget_and_one_rule_for_memory(machine, monkeypatch):
    monkeypatch.setenv("SPAWNGATE_MEMORY_LIMIT", "1G")
    machine.call(*COMMAND, "budget", "jobs", "--live", "1")
    automatic, large = ["--intent", "automation"], ["--memory", "600M"]
    holder = machine.start(*COMMAND, "run", *automatic, *large, *HOLD)
    assert holder.stdout.readline()
    assert is_refused(machine, *PRIVATE, run=[*COMMAND, "run", *automatic])
    assert is_refused(machine, *PRIVATE, run=[*COMMAND, "run", "--pool", "other", *large])
    assert machine.call(*PRIVATE, *COMMAND, "run", "--no-wait", "true") == ""


def test_an_orphan_from_before_the_first_service_counts_once_a_gate_has_seen_it(machine, make_peer, sleepers):
    daemon = make_peer(prefix=machine.sandbox.as_user, pool="jobs")
    sleepers.take(daemon.spawn())
    daemon.kill()
    machine.call(*PRIVATE, *COMMAND, "run", "true")
    assert is_refused(machine)
    assert is_refused(machine, *PRIVATE)


def test_a_sandbox_with_only_tmp_keeps_its_count_and_doctor_says_whom_it_misses(machine):
    run = [*COMMAND, "run", "--limit", "2"]
    for inside in (PRIVATE, TMP_ONLY):
        assert machine.start(*inside, *run, *HOLD).stdout.readline()
    assert is_refused(machine, run=run)
    found = unwrapped(machine.call(*COMMAND, "doctor", "jobs", code=1))
    assert f"alone has sh (pid 2), and {SHM}/jobs alone has sh" in found
    assert machine.start(*COMMAND, "run", "--limit", "3", *HOLD).stdout.readline()
    assert is_refused(machine, *TMP_ONLY, run=run)


def test_a_gate_that_cannot_write_in_the_mirror_counts_services_and_says_that_they_miss_it(machine):
    holder = machine.hold(*PRIVATE)
    inside = [*BWRAP, "--ro-bind", "/dev/shm", "/dev/shm"]
    assert "The pool jobs is full" in machine.call(*inside, *RUN, "--no-wait", "true", code=75)
    holder.communicate()
    assert "isolated services cannot count" in machine.call(*inside, *RUN, "--on-ledger-error", "raise", "true")
    assert "isolated services cannot count" in unwrapped(machine.call(*inside, *OWN_PIDS, *COMMAND, "doctor", code=1))


def test_a_machine_without_such_a_service_has_nothing_in_dev_shm(machine):
    machine.call(*RUN, "--memory", "1M", "true")
    assert os.listdir(machine.sandbox.path("/dev/shm")) == []


def test_a_home_that_cannot_be_entered_is_no_trouble(machine):
    machine.hold()
    machine.sandbox.sh("chmod 0 /tmp/work")
    assert is_refused(machine)
    assert machine.call(*COMMAND, "run", "--limit", "2", "true") == ""
    assert "cannot see a home folder" in unwrapped(machine.call(*BWRAP, *OWN_PIDS, *COMMAND, "doctor", "jobs"))


@pytest.mark.parametrize("hidden_first", [True, False])
def test_a_gate_that_cannot_read_the_boots_id_or_meminfo_is_a_neighbour_like_any_other(machine, hidden_first):
    as_user = shlex.join(["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"])
    script = f'mount -t proc -o subset=pid proc /proc; exec {as_user} "$@"'
    hidden = [*machine.sandbox.as_root, "unshare", "--mount", "sh", "-ec", script, "sh"]
    first, second = (hidden, machine.sandbox.as_user)[:: 1 if hidden_first else -1]
    holder = machine.start(*RUN, *HOLD, enter=first)
    assert holder.stdout.readline()
    pool = machine.pool(enter=second)
    assert ([owner["foreign"] for owner in pool["owners"]], pool["problems"]) == ([False], [])
    assert 0 < pool["memory"]["available"] < pool["memory"]["total"]
