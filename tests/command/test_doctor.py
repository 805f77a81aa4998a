"""`spawngate doctor` on machines that really are broken."""

import os
import shlex

import pytest

from .namespaces import after, needs_namespaces, with_own_tmp
from .tools import COMMAND, spawngate, unwrapped


def findings(*words, **options):
    report = spawngate("doctor", *words, code=1, **options)
    assert report.stderr == ""
    assert max(map(len, report.stdout.splitlines())) <= 80
    assert report.stdout.count("problem: ") == report.stdout.count("fix: ") > 0
    return unwrapped(report.stdout)


def test_a_healthy_pool_has_no_findings(make_gate):
    with make_gate(limit=4).acquire():
        assert spawngate("doctor").stdout.startswith("Nothing is wrong with terminals in")


@pytest.mark.unix
def test_modes_and_symlinks(base, ledger, tmp_path):
    ledger.mkdir(parents=True)
    base.chmod(0o700)
    ledger.chmod(0o755)
    (base / "linked").symlink_to(tmp_path)
    found = findings()
    assert "it is open to others (mode 0755); run chmod 700 on it" in found
    assert "it is a symlink" in found
    base.chmod(0o777)
    assert findings().count("others can write in it") == 1
    (tmp_path / "dangling").symlink_to("nowhere")
    assert "is a symlink to nothing" in findings("--directory", tmp_path / "dangling")


@pytest.mark.root
def test_another_owner(base, ledger):
    ledger.mkdir(0o700, parents=True)
    base.chmod(0o700)
    os.chown(ledger, 12345, 12345)
    assert "it belongs to uid 12345" in findings()
    assert "so root creates nothing in it" in findings("--directory", ledger / "new")


def test_gates_that_disagree_are_named_and_the_fix_mends_it(make_gate):
    make_gate(limit=4, name="old")
    make_gate(limit=8, name="new")
    found = findings()
    assert f"old (pid {os.getpid()}) has 4" in found
    assert f"new (pid {os.getpid()}) has 8" in found
    assert "spawngate limit terminals 4" in found
    spawngate("limit", "terminals", "4")
    spawngate("doctor")
    assert "problem" not in spawngate("status").stdout


def test_a_gate_that_overrides_the_saved_cap(make_peer):
    spawngate("limit", "terminals", "4")
    daemon = make_peer(name="own-way", env={"SPAWNGATE_MAX_TERMINALS": "9"})
    daemon.hold()
    assert f"the saved cap is 4, own-way (pid {daemon.pid}) has 9 fix: unset SPAWNGATE_MAX_TERMINALS" in findings()


def test_variables_that_are_invalid_misspelled_or_relative(tmp_path):
    variables = {"SPAWNGATE_MAX_WEB_2": "1,000", "SPAWNGATE_MODE": "on", "SPAWNGATE_LIMIT": "4", "SPAWNGATE_DIR": "x"}
    found = findings(env=variables, cwd=tmp_path)
    assert 'ignoring SPAWNGATE_MAX_WEB_2="1,000"' in found
    assert found.count('ignoring SPAWNGATE_MODE="on"') == 1
    assert "SPAWNGATE_LIMIT is set, and spawngate reads no such variable" in found
    assert "SPAWNGATE_DIR is a relative path" in found


def test_litter_and_a_damaged_saved_cap(make_gate, ledger, tmp_path):
    make_gate()
    spawngate("limit", "terminals", "4")
    next((tmp_path / "saved").rglob("limit.json")).write_text("4")
    (ledger / "notes.txt").touch()
    found = findings()
    assert 'ignoring "notes.txt"' in found
    assert "spawngate limit terminals --reset" in found


@needs_namespaces
@pytest.mark.parametrize(
    ("mount", "words"),
    [
        ("mount -t tmpfs -o ro,mode=700 none $0", "cannot write in"),
        ("mount -t tmpfs -o size=4k,mode=700 none $0; echo >$0/.big", "is full"),
        # Nobody serves it, so it answers everything with an error.
        ("mount -it fuse.sshfs -o fd=3,rootmode=40000,user_id=0,group_id=0 far: $0 3<>/dev/fuse", "(fuse.sshfs)"),
        ("mount -t devpts -o newinstance,max=20 none /dev/pts", "the cap of 256 is above the 20 ptys"),
    ],
    ids=["read-only", "full", "network", "ptys"],
)
def test_file_systems(base, mount, words):
    if "fuse" in mount and not os.path.exists("/dev/fuse"):
        pytest.skip("needs FUSE")
    base.mkdir(0o700)
    assert words in findings(prefix=after(mount.replace("$0", shlex.quote(str(base)))))


@pytest.fixture
def machine(make_peer):
    """Pid 1 of a machine with its own /tmp, where programs use the default directory. It runs shell commands."""
    prefix = with_own_tmp("--pid", "--fork", "--kill-child", "--mount-proc")
    init = make_peer(prefix=prefix, with_gate=False, env={"SPAWNGATE_DIR": None})
    init.run("import subprocess")
    return init


def call(machine, *command):
    code, text = machine.run(f"subprocess.getstatusoutput({shlex.join(command)!r})")
    return code, unwrapped(text)


def start_daemon(machine, *prefix):
    command = [*prefix, *COMMAND, "run", "--pool", "terminals", "sh", "-c", "echo; exec sleep 300"]
    return machine.run(f"""
        slots.append(subprocess.Popen({command!r}, stdout=subprocess.PIPE))
        slots[-1].stdout.readline() and slots[-1].pid
    """)


@needs_namespaces
def test_a_daemon_with_a_private_tmp_is_named_with_the_setting_that_mends_it(machine):
    start_daemon(machine)
    assert call(machine, *COMMAND, "doctor")[0] == 0
    apart = start_daemon(machine, *with_own_tmp())
    assert "1 of 256 in use" in call(machine, *COMMAND, "status")[1]
    code, found = call(machine, *COMMAND, "doctor")
    assert code == 1
    assert "the count of terminals is split: /tmp/.spawngate-0 is another directory for" in found
    assert f"(pid {apart}), because it has a private /tmp fix: set PrivateTmp=no" in found
    assert "SPAWNGATE_DIR" in found

    machine.run("subprocess.run('mount -t tmpfs -o mode=700 none /mnt'.split(), check=True)")
    machine.run("os.environ['SPAWNGATE_DIR'] = '/mnt'")
    start_daemon(machine)
    start_daemon(machine, *with_own_tmp())
    assert "2 of 256 in use" in call(machine, *COMMAND, "status")[1]
    assert call(machine, *COMMAND, "doctor")[0] == 0


@needs_namespaces
def test_it_knows_when_its_own_tmp_is_the_private_one(machine):
    code, found = call(machine, *with_own_tmp(), *COMMAND, "doctor")
    assert code == 1
    assert "this process has a private /tmp" in found
    assert "PrivateTmp=no" in found


@pytest.mark.unix
def test_the_descriptors_of_a_mac_run_out_before_the_cap():
    def limited(most):
        return ["sh", "-c", f'ulimit -S -n {most} && exec "$@"', "sh"]

    found = findings(prefix=limited(256))
    assert "EMFILE at about 208 terminals, below the cap of 256" in found
    assert "ulimit -n 608" in found
    spawngate("doctor", prefix=limited(608))
    spawngate("doctor", "jobs", prefix=limited(256))


@needs_namespaces
def test_it_says_where_a_limit_on_memory_could_be_hidden():
    without_cgroups = after("mount -t tmpfs none /sys")
    assert "SPAWNGATE_MEMORY_LIMIT" in spawngate("doctor", prefix=without_cgroups).stdout
    assert "note" not in spawngate("doctor", prefix=without_cgroups, env={"SPAWNGATE_MEMORY_LIMIT": "4G"}).stdout
