"""Limits and promises across cgroup namespaces, in real cgroups of version 1. `make systemd` does version 2."""

import pytest
from command.namespaces import needs_namespaces
from support.cgroups import MIB, inside, limit_memory
from support.processes import PeerError

pytestmark = [pytest.mark.linux, needs_namespaces]

# It keeps the mounts that were made outside the namespace.
WITH_OUTER_MOUNTS = ["unshare", "--cgroup"]
MEMORY = "/sys/fs/cgroup/memory"
# As a container, it sees nothing above its own cgroup.
WITH_OWN_MOUNTS = [
    *("unshare", "--cgroup", "--mount", "sh", "-ec"),
    f'umount {MEMORY}; mount -t cgroup -o memory none {MEMORY}; exec "$@"',
    "sh",
]


def test_a_promise_from_a_namespace_does_not_bind_an_unrelated_limit(cgroup, make_peer):
    limit_memory(cgroup / "other", 400)
    make_peer(prefix=[*inside(cgroup / "inner"), *WITH_OWN_MOUNTS]).hold(memory="450M")
    unrelated = make_peer(prefix=inside(cgroup / "other"))
    assert unrelated.run("gate.status().memory.promised") == 0
    unrelated.hold(memory="300M")


@pytest.mark.parametrize("asker", [[], WITH_OWN_MOUNTS], ids=["from outside", "from a namespace beside it"])
def test_a_promise_from_a_namespace_binds_the_limit_above_it(cgroup, make_peer, asker):
    limit_memory(cgroup, 600)
    make_peer(prefix=[*inside(cgroup / "inner"), *WITH_OWN_MOUNTS]).hold(memory="450M")
    with pytest.raises(PeerError, match="less 450 MiB promised"):
        make_peer(prefix=[*inside(cgroup / "other"), *asker]).hold(memory="200M")


def test_the_limits_are_found_through_a_mount_from_outside_the_namespace(cgroup, make_peer):
    limit_memory(cgroup, 600)
    limit_memory(cgroup / "other", 100)
    daemon = make_peer(prefix=[*inside(cgroup / "inner"), *WITH_OUTER_MOUNTS])
    assert daemon.run("gate.status().memory.total") == 600 * MIB
