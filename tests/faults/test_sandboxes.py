"""`spawngate run` in real sandboxes, as an ordinary user, with the default directory of a /tmp of the test's own."""

import os
import re
import shlex
import sys

import psutil
import pytest
from command.namespaces import CODE_IN_TMP
from command.tools import COMMAND, unwrapped
from support.manual import EXAMPLES
from support.waiting import eventually

from .machines import RUN
from .sandbox import USER

LEDGERS = f"/tmp/.spawngate-{USER}"
TOP_NAMESPACE = 0xEFFFFFFC
BWRAP = "bwrap --ro-bind / / --die-with-parent"
KEEP_CODE = [word for path in CODE_IN_TMP for word in ("--ro-bind", str(path), str(path))]
# The manual's sandbox keeps only its working directory of /tmp.
WORK = os.path.commonpath(CODE_IN_TMP or ["/tmp/work"])
SHARED = {
    "bwrap, pids": f"{BWRAP} --bind /tmp /tmp --unshare-pid --proc /proc",
    "bwrap, pids and the host's /proc": f"{BWRAP} --bind /tmp /tmp --unshare-pid",
    "bwrap, as pid 1": f"{BWRAP} --bind /tmp /tmp --unshare-pid --as-pid-1 --proc /proc",
    # For /dev/pts it nests two user namespaces.
    "bwrap, everything": f"{BWRAP} --bind /tmp /tmp --unshare-all --new-session --proc /proc --dev /dev",
    "bwrap, as root": f"{BWRAP} --bind /tmp /tmp --unshare-all --uid 0 --proc /proc",
    "rootless container": "unshare --map-root-user --mount --pid --fork --kill-child --mount-proc",
    "user alone": "unshare --map-user=1000",
    "the manual's": shlex.join(["env", f"--chdir={WORK}", str(EXAMPLES / "sandbox.sh")]),
}
READ_ONLY = [f"{BWRAP} --unshare-pid --proc /proc", f"{BWRAP} --unshare-all --uid 0 --proc /proc"]
each_sandbox = pytest.mark.parametrize("inside", [shlex.split(it) for it in SHARED.values()], ids=SHARED)
each_with_pids = pytest.mark.parametrize(
    "inside", [pytest.param(shlex.split(it), id=name) for name, it in SHARED.items() if name != "user alone"]
)


@each_sandbox
def test_one_user_has_one_count_whichever_side_comes_first(machine, inside):
    for holds, asks in ((inside, []), ([], inside), (inside, inside)):
        holder = machine.hold(*holds)
        assert "The pool jobs is full" in machine.call(*asks, *RUN, "--no-wait", "true", code=75)
        holder.communicate()
        assert machine.call(*asks, *RUN, "--timeout", "10", "true") == ""
    assert [path.name for path in machine.sandbox.path("/tmp").glob(".spawngate-*")] == [f".spawngate-{USER}"]


@each_with_pids
def test_a_killed_sandbox_frees_its_slot_for_the_host_and_for_other_sandboxes(machine, inside):
    holder = machine.hold(*inside)
    [owner] = machine.pool()["owners"]
    assert (owner["foreign"], owner["state"], owner["slots"][0]["orphan"]) == (True, "running", False)
    waiter = machine.start(*inside, *RUN, "--timeout", "20", "true")
    eventually(lambda: "1 waiting" in machine.call(*inside, *COMMAND, "status"))
    holder.kill()
    assert waiter.wait() == 0


@pytest.mark.parametrize("is_writable", [True, False])
def test_doctor_says_when_a_sandbox_cannot_keep_a_log(machine, is_writable):
    inside = shlex.split(SHARED["bwrap, pids"] + " --ro-bind /tmp/work /tmp/work" * (not is_writable))
    said = unwrapped(machine.call(*inside, *COMMAND, "doctor"))
    assert ("cannot write in /tmp/work/saved, so it keeps no log" in said) != is_writable


def test_foreign_pids_are_marked(machine):
    machine.hold(*shlex.split(SHARED["bwrap, pids"]))
    assert re.search(r"\n  sh +2 +1 +\d+ s  foreign pid", machine.call(*COMMAND, "status"))
    assert "sh (foreign pid 2) holds 1" in machine.call(*RUN, "--no-wait", "true", code=75)


def test_the_host_proves_that_a_killed_daemons_child_has_ended_with_its_sandbox(machine, make_peer):
    if os.stat("/proc/self/ns/pid").st_ino != TOP_NAMESPACE:
        pytest.skip("needs root in the machine's own pid namespace")
    prefix = [
        *machine.sandbox.as_user,
        *shlex.split(SHARED["bwrap, everything"]),
        "sh",
        "-c",
        '"$@"; exec sleep 300',
        "sh",
    ]
    daemon = make_peer(prefix=prefix, pool="jobs", limit=2)
    daemon.spawn()
    daemon.spawn(follow_group=True)
    daemon.start("os._exit(0)")
    eventually(lambda: machine.pool()["owners"][0]["state"] == "gone")
    assert machine.pool()["in_use"] == 2
    waiter = machine.start(*COMMAND, "run", "--limit", "2", "--weight", "2", "--timeout", "20", "true")
    eventually(lambda: machine.pool()["waiting"])
    daemon.kill()
    assert waiter.wait() == 0


@each_sandbox
def test_a_run_borrows_across_a_sandboxs_wall_and_within_it(machine, inside):
    step = ["sh", "-c", '"$@"; exit', "sh", *RUN, "--timeout", "20"]
    assert machine.call(*RUN, *inside, *step, *step, "echo", "ran") == "ran\n"


def test_a_sandbox_that_is_inside_no_run_borrows_nothing(machine):
    machine.hold()
    machine.call(*shlex.split(SHARED["bwrap, pids"]), *RUN, "--timeout", "1.5", "true", code=75)


@pytest.mark.parametrize("inside", [shlex.split(it) for it in READ_ONLY], ids=["as the user", "as root"])
def test_a_read_only_ledger_refuses_at_a_full_cap_and_doctor_names_the_cure(machine, inside):
    holder = machine.hold()
    asking = [machine.start(*inside, *RUN, "--no-wait", "echo", "ran") for _ in range(4)]
    assert [(it.communicate()[0], it.returncode) for it in asking] == [("", 75)] * 4
    holder.communicate()
    warning, ran = sorted(machine.call(*inside, *RUN, "echo", "~ran").splitlines())
    assert ("Read-only file system" in warning, ran) == (True, "~ran")
    assert "~ran" not in machine.call(*inside, *RUN, "--on-ledger-error", "raise", "echo", "~ran", code=1)
    assert "mount it writable" in unwrapped(machine.call(*inside, *COMMAND, "doctor", code=1))


@pytest.mark.parametrize("flags", ["--unshare-pid --proc /proc", "--unshare-all --uid 0 --proc /proc"])
def test_doctor_finds_a_private_tmp_from_both_sides_and_its_cure_mends_it(machine, flags):
    inside = [*shlex.split(f"{BWRAP} --tmpfs /tmp {flags}"), *KEEP_CODE]
    found = unwrapped(machine.call(*inside, *COMMAND, "doctor", code=1))
    assert "this process has a private /tmp" in found
    assert "make /tmp/.spawngate-$(id -u) outside with mode 700 and mount it writable" in found
    apart = machine.hold(*inside)
    # By its pid, since doctor also finds the sandboxes of tests that run beside this one.
    split = rf"the count of jobs is split: [^:]*\(pid {psutil.Process(apart.pid).children()[0].pid}\)"
    assert re.search(split, unwrapped(machine.call(*COMMAND, "doctor", code=1)))
    apart.communicate()

    machine.hold()
    cured = [*inside, "--bind", LEDGERS, LEDGERS]
    machine.call(*cured, *RUN, "--no-wait", "true", code=75)
    machine.call(*cured, *COMMAND, "doctor")


def test_a_sandboxs_root_keeps_to_its_users_saved_cap_and_may_name_a_directory(machine, monkeypatch):
    machine.sandbox.sh(f"""
        (cat /etc/passwd; echo user:x:{USER}:{USER}::/tmp/work:/bin/sh) >/tmp/passwd
        mount --bind /tmp/passwd /etc/passwd
    """)
    monkeypatch.delenv("SPAWNGATE_SAVED_DIR")
    monkeypatch.setenv("SPAWNGATE_DIR", "/tmp/named")
    inside = shlex.split(SHARED["bwrap, as root"])
    machine.call(*COMMAND, "limit", "jobs", "3")
    machine.call(*inside, *COMMAND, "doctor")
    assert "the cap of 3" in machine.call(*inside, *COMMAND, "run", "--weight", "4", "true", code=2)
    assert machine.call(*inside, *COMMAND, "run", "true") == ""


def test_a_program_that_is_pid_1_finds_no_child_to_wait_for_and_its_wait_can_be_ended(machine):
    inside = shlex.split(SHARED["bwrap, as pid 1"])
    assert "ChildProcessError" in machine.call(*inside, *RUN, sys.executable, "-c", "import os; os.wait()", code=1)
    machine.hold()
    waiter = machine.start(*inside, *RUN, "true")
    eventually(lambda: machine.pool()["waiting"])
    psutil.Process(waiter.pid).children()[0].terminate()
    assert waiter.wait() == 143
