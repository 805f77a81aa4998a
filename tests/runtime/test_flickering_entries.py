"""While an entry is being replaced, some file systems answer an open of it with "not found", or with an empty file."""

import itertools

import pytest

from .interposer import Action

pytestmark = [
    pytest.mark.linux,
    pytest.mark.parametrize("flicker", [Action.NOT_FOUND, Action.EMPTY], ids=["not found", "empty"]),
]


@pytest.mark.parametrize("owner", ["running", "dead, with an orphan", "closed, with an orphan"])
@pytest.mark.parametrize("joined", ["before", "meanwhile"])
def test_no_single_open_hides_a_slot(make_gate, make_peer, make_daemon, interposer, sleepers, flicker, owner, joined):
    """Each round spoils a later open of the entry, until the daemon makes no more."""
    daemon, holder = make_daemon(env=interposer.env, with_gate=False), None
    for spared in itertools.count():
        pool = f"round-{spared}"
        join = f"gate = Gate({pool!r}, limit=1, pressure=None)"
        if joined == "before":
            daemon.run(join)
        if holder is None or owner.startswith("dead"):
            holder = make_peer(with_gate=False)
        holder.run(f"{join}; slots.append(gate)")
        sleepers.take(holder.spawn())
        if owner.startswith("dead"):
            holder.kill()
        elif owner.startswith("closed"):
            holder.run("gate.close()")

        with interposer.doing(flicker, f"*/{pool}/{holder.pid}-*.held", spared=spared):
            if joined == "meanwhile":
                daemon.run(join)
            seen = daemon.run("free(), gate.status().in_use, free()")
        assert seen == [0, 1, 0], f"after {spared} good opens"
        assert make_gate(pool).status().in_use == 1, "the entry was removed"
        daemon.run("gate.close()")
        if not interposer.has_struck():
            break
    assert spared > 0, "the entry was never opened"
