"""A release that knows only /tmp keeps its count when an isolated service gives the ledgers a mirror."""

import pytest
from command.namespaces import after, needs_namespaces, with_own_tmp

PRIVATE = "mkdir -p /tmp/systemd-private-1/tmp; mount --bind /tmp/systemd-private-1/tmp /tmp"

pytestmark = needs_namespaces


@pytest.fixture
def machine(make_peer, monkeypatch):
    """A prefix for the processes of a machine whose default directories are the test's own."""
    monkeypatch.delenv("SPAWNGATE_DIR")
    return ["nsenter", f"--mount=/proc/{make_peer(prefix=with_own_tmp(), with_gate=False).run('os.getpid()')}/ns/mnt"]


def test_old_and_new_count_each_other_beside_a_service(old, new, machine):
    older, newer = (build.daemon(prefix=machine, limit=4) for build in (old, new))
    older.hold()
    new.daemon(prefix=[*machine, *after(PRIVATE)], limit=4).hold()
    newer.hold()
    assert newer.run("free()") == 1
    assert older.run("s = gate.status(); s.in_use, s.problems") == [2, []]
