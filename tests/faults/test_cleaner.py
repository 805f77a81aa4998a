"""Cleaners of /tmp. That of macOS deletes files that have been idle for three days, and takes no notice of locks."""

import stat
import time
from pathlib import Path

from support.processes import SLEEP
from support.waiting import eventually

DAY = 86_400


def clean(folder, after):
    """As it would so many seconds from now, by all three of a file's times."""
    for path in list(Path(folder).rglob("*")):
        found = path.lstat()
        if path.is_file() and max(found.st_atime, found.st_mtime, found.st_ctime) < time.time() + after - 3 * DAY:
            path.unlink()


def test_an_orphan_that_a_reader_has_seen_counts_after_a_fortnights_sleep(make_gate, make_peer, sleepers, base):
    daemon = make_peer()
    sleepers.take(daemon.run(f"gate.popen({SLEEP!r}, memory='1M').pid"))
    daemon.kill()
    with make_gate() as reader:
        assert reader.status().in_use == 1
    clean(base, after=14 * DAY)
    status = make_gate().status()
    assert (status.in_use, [slot.memory for owner in status.owners for slot in owner.slots]) == (1, [2**20])
    assert status.memory.promised + status.memory.used >= 2**20


def test_a_running_gate_keeps_its_markers(make_gate, base):
    with make_gate(refresh=0.02).acquire(memory="1M"):
        markers = list(base.rglob("*.mark"))
        assert len(markers) == 2
        eventually(lambda: all(marker.stat().st_atime > time.time() + 14 * DAY for marker in markers))


def test_entries_have_the_mark_by_which_systemd_tmpfiles_leaves_them_alone(make_gate, base):
    with make_gate().acquire(memory="1M"):
        files = [*base.rglob("*.held"), *base.rglob("*.mark")]
        assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o1600] * 4
