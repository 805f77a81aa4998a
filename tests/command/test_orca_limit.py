"""The limit that Orca's user has saved. Orca's real directory is here that of a sandbox with a /tmp of its own."""

import hashlib
import json

import pytest
from faults.sandbox import Sandbox, Unavailable
from support.waiting import eventually

from .tools import NOTHING, spawngate, unwrapped

pytestmark = pytest.mark.linux

MACHINE = "0123456789abcdef" * 2


@pytest.fixture
def inside(monkeypatch):
    """Its /etc has a machine's id, whether or not this machine has one."""
    try:
        with Sandbox() as sandbox:
            sandbox.sh(f"mkdir /tmp/home /tmp/etc; cp /etc/passwd /tmp/etc; echo {MACHINE} >/tmp/etc/machine-id")
            sandbox.sh("mount --bind /tmp/etc /etc")
            monkeypatch.setenv("HOME", "/tmp/home")
            yield sandbox
    except Unavailable as why:
        pytest.skip(str(why))


@pytest.fixture
def save(inside):
    key = hashlib.sha256(f"linux:{MACHINE}".encode()).hexdigest()[:16]
    path = inside.path(f"/tmp/home/.orca/host-settings/{key}/terminals.json")
    path.parent.mkdir(parents=True)

    def save(limit):
        path.with_suffix(".tmp").write_text(json.dumps({"schemaVersion": 1, "maxTerminals": limit}))
        path.with_suffix(".tmp").replace(path)

    return save


def test_it_comes_after_the_variable_and_before_limit(inside, save, make_peer):
    save(4)
    peer = make_peer(prefix=inside.as_root, with_gate=False)
    limit_of = "with Gate.orca({}, limit=21) as gate:\n    limit = gate.status().limit\nlimit".format
    real = "f'/tmp/.orca-daemon-{os.geteuid()}'"
    assert [peer.run(limit_of(directory)) for directory in ("None", real, "'/tmp/trial'")] == [4, 4, 21]
    peer.run("os.environ['ORCA_DAEMON_MAX_HOST_TERMINALS'] = '9'")
    assert peer.run(limit_of("None")) == 9


def test_gates_and_commands_keep_to_it_as_it_changes(inside, save, make_peer):
    save(2)
    peer = make_peer(prefix=inside.as_root, with_gate=False)
    peer.run("gate = Gate.orca(limit=21)")
    peer.hold(2)
    spawngate("run", "--orca", "--limit", "21", "--no-wait", *NOTHING, prefix=inside.as_root, code=75)
    assert spawngate("limit", "--orca", prefix=inside.as_root).stdout == "terminals: 2 (saved in Orca's settings)\n"
    peer.start("gate.acquire(wait=True).release()")
    save(3)
    peer.result()

    save("many")
    [problem] = eventually(lambda: peer.run("gate.status().problems"))
    assert 'terminals.json: its maxTerminals must be a whole number from 1 to 4096, not "many"' in problem
    assert peer.run("gate.status().limit") == 3
    found = spawngate("doctor", "--orca", prefix=inside.as_root, code=1).stdout
    assert "save the limit again in Orca's settings" in unwrapped(found)


def test_doctor_explains_the_two_defaults_until_a_limit_is_saved(inside, save):
    inside.sh("mount -t devpts -o newinstance,max=601 devpts /dev/pts")
    # It exits with 1 for the sandbox's own /tmp.
    report = unwrapped(spawngate("doctor", "--orca", prefix=inside.as_root, code=1).stdout)
    assert "note: no cap is set for Orca's pool" in report
    assert "Newer versions of Orca allow 301, by half of the system's 601 ptys. Older ones allow 256" in report
    save(4)
    assert "defaults" not in spawngate("doctor", "--orca", prefix=inside.as_root, code=1).stdout
