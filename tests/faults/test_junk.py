"""Things that are no entry, under every name that a ledger uses."""

import contextlib
import os
import random
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from spawngate import CapReached, Gate
from support.waiting import eventually

from .checks import files_in


def make_socket(path):
    # By a short path, since a socket's may have only 108 bytes.
    folder = os.open(path.parent, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    os.close(folder)


def make_huge(path):
    path.touch()
    os.truncate(path, 1 << 36)


def bait_near(path):
    return next(folder / "bait" for folder in path.parents if (folder / "bait").exists())


JUNK = {
    "empty": lambda path: path.touch(),
    "garbage": lambda path: path.write_bytes(random.Random(0).randbytes(5000)),
    "cut": lambda path: path.write_text('{"version":1,"boot":"'),
    "nested": lambda path: path.write_text('{"unknown":' + "[" * 15_000),
    "huge": make_huge,
    "fifo": os.mkfifo,
    "socket": make_socket,
    "folder": lambda path: path.mkdir(),
    "symlink to a device": lambda path: path.symlink_to("/dev/zero"),
    "symlink to a folder": lambda path: path.symlink_to(bait_near(path)),
    "dangling symlink": lambda path: path.symlink_to("nowhere"),
    "symlink loop": lambda path: path.symlink_to(path.name),
}
pytestmark = pytest.mark.parametrize("junk", JUNK.values(), ids=JUNK)
FILES_OF_AN_OWNER = ["{}.held", "{}.mark", ".next/{}"]


@pytest.fixture(autouse=True)
def bait(tmp_path):
    """Nothing may be written through a symlink, even for a moment."""
    folder = tmp_path / "bait"
    folder.mkdir()
    os.utime(folder, ns=(0, 0))
    yield
    assert folder.stat().st_mtime_ns == 0


def put(junk, path):
    """A gate may put its own file back at any instant, so the junk is made elsewhere and then renamed."""
    made = Path(tempfile.mkdtemp(dir=bait_near(path).parent), path.name)
    junk(made)
    while os.path.lexists(made):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        with contextlib.suppress(NotADirectoryError, IsADirectoryError):
            made.rename(path)


def only_stem(ledger):
    (marker,) = ledger.glob("*.mark")
    return marker.stem


def assert_admits_exactly(gate, count):
    """More than once, and with a refusal in between, since each looks at the files anew."""
    for _ in range(3):
        with gate.acquire(weight=count), pytest.raises(CapReached):
            gate.acquire()
        assert gate.status().shared


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("name", ["{stem}.held", "{pid}.json", "pause.json", "notes.txt"])
def test_junk_is_ignored_and_reported_once(make_gate, ledger, caplog, junk, name):
    make_gate(limit=4)
    path = ledger / name.format(stem=only_stem(ledger), pid=os.getppid())
    gate, holder = make_gate(limit=4, on_ledger_error="raise"), make_gate(limit=4)
    with holder.acquire():
        put(junk, path)
        caplog.clear()
        assert_admits_exactly(gate, 3)
        (problem,) = gate.status().problems
        assert path.name in problem
        assert warnings_in(caplog) == [problem]
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        assert gate.status().problems == ()


@pytest.mark.parametrize("name", ["{}.mark", ".next/{}"])
def test_junk_beside_an_entry_does_not_hide_its_slots(make_gate, ledger, junk, name):
    with make_gate(limit=4).acquire():
        put(junk, ledger / name.format(only_stem(ledger)))
        assert_admits_exactly(make_gate(limit=4), 3)


@pytest.mark.parametrize("name", FILES_OF_AN_OWNER)
def test_a_gate_takes_its_own_names_back(make_gate, ledger, junk, name):
    gate = make_gate(limit=4)
    with gate.acquire():
        put(junk, ledger / name.format(only_stem(ledger)))
        assert_admits_exactly(gate, 3)
        with make_gate(limit=4) as other:
            assert_admits_exactly(other, 3)
            assert other.status().problems == ()
    gate.close()
    assert os.listdir(ledger) == []


def test_a_new_gate_clears_the_way_for_everyones_drafts(make_gate, ledger, junk):
    gate = make_gate(limit=4, on_ledger_error="raise")
    put(junk, ledger / ".next")
    assert_admits_exactly(make_gate(limit=4, on_ledger_error="raise"), 4)
    assert_admits_exactly(gate, 4)


def test_a_refresh_mends_the_marker(make_gate, ledger, tmp_path, junk):
    with make_gate(refresh=0.01).acquire():
        (marker,) = ledger.glob("*.mark")
        junk(tmp_path / "junk")
        # The gate may be quicker, and a folder cannot then take its marker's place.
        with contextlib.suppress(OSError):
            marker.unlink()
            (tmp_path / "junk").rename(marker)
        eventually(lambda: marker.is_file() and not marker.is_symlink() and marker.stat().st_size)


@pytest.mark.parametrize("name", FILES_OF_AN_OWNER)
def test_junk_under_a_dead_owners_names_is_swept(make_gate, ledger, junk, name):
    with make_gate():
        pid, start, scope, nonce = only_stem(ledger).split("-")
    (ledger / ".next").mkdir()
    dead = f"{pid}-{start}0-{scope}-{nonce}"
    (ledger / f"{dead}.mark").touch()
    put(junk, ledger / name.format(dead))
    with make_gate(limit=4) as gate:
        assert_admits_exactly(gate, 4)
    assert os.listdir(ledger) == []


def test_junk_as_a_plain_writers_draft_is_harmless(make_gate, ledger, junk):
    gate = make_gate(limit=4)
    junk(ledger / f"{os.getppid()}.json.tmp")
    assert_admits_exactly(gate, 4)


@pytest.mark.parametrize("name", ["{}.json", "{}.json.tmp"])
def test_a_plain_gate_takes_its_own_names_back(base, ledger, junk, name):
    with Gate.orca(base, limit=4, pressure=None) as gate:
        put(junk, ledger / name.format(os.getpid()))
        assert_admits_exactly(gate, 4)
    assert files_in(ledger) == []
