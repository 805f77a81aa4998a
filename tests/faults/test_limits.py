"""The stated limits: each is reached, and what is past it is reported without being read or kept."""

import json
import os
import shutil

import pytest
from spawngate import CapReached
from support.waiting import eventually

from .checks import assert_is_cut_off, assert_is_well, assert_warned_once, files_in

MIB = 1024 * 1024
ENTRY_SIZE, HEADER_SIZE, PLAIN_SIZE, NAMES, TEXT, SLOTS = 16 * MIB, 16 * 1024, 64 * 1024, 16_384, 256, 8192
METERS = """
    def meter(file, name):
        with open(f"/proc/self/{file}") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith(name))
"""


def entry(header, slots):
    return f"{json.dumps(header)}\n{json.dumps(slots)}\n"


def of_size(size, header, slots):
    return entry(header, slots).ljust(size)


def with_header_of(size, header, slots):
    spare = size - len(json.dumps({**header, "padding": ""}))
    return entry({**header, "padding": "x" * spare}, slots)


# Each makes an entry that holds one slot's weight, and is so large in one respect.
SHAPES = {
    "size": (ENTRY_SIZE, of_size),
    "header": (HEADER_SIZE, with_header_of),
    "name": (TEXT, lambda size, header, slots: entry({**header, "name": "界" * size}, slots)),
    "label": (TEXT, lambda size, header, slots: entry(header, [{**slots[0], "label": "界" * size}])),
    "slots": (SLOTS, lambda size, header, slots: entry(header, slots + [{"since": 0, "weight": 0}] * (size - 1))),
}


def publish(path, text):
    draft = path.with_name(".draft")
    draft.write_text(text)
    draft.rename(path)


@pytest.fixture
def sound_entry(make_gate, ledger):
    """The path, header and slots of a live owner's entry."""
    with make_gate(limit=4).acquire():
        (path,) = ledger.glob("*.held")
        yield path, *map(json.loads, path.read_text().splitlines()[:2])


@pytest.mark.parametrize(("limit", "shape"), SHAPES.values(), ids=SHAPES)
def test_an_entry_counts_up_to_the_limit_and_is_reported_past_it(make_daemon, sound_entry, limit, shape):
    (path, *parts), daemon = sound_entry, make_daemon()
    publish(path, shape(limit, *parts))
    assert daemon.run("free()") == 3
    assert_is_well(daemon)
    publish(path, shape(limit + 1, *parts))
    for _ in range(3):
        assert daemon.run("free()") == 4
        assert path.name in daemon.run("gate.status().problems[0]")
    assert_warned_once(daemon, path.name)


def test_a_plain_entry_counts_up_to_the_limit_and_is_reported_past_it(make_daemon, ledger):
    daemon, path = make_daemon(stale_after=None), ledger / f"{os.getpid()}.json"
    text = json.dumps({"schemaVersion": 1, "pid": os.getpid(), "updatedAt": 1_790_000_000_000, "terminals": 1})
    publish(path, text.ljust(PLAIN_SIZE))
    assert daemon.run("free()") == 3
    publish(path, text.ljust(PLAIN_SIZE + 1))
    assert daemon.run("free()") == 4
    assert_warned_once(daemon, f"over {PLAIN_SIZE} bytes")


@pytest.mark.parametrize("kind", ["64 GiB", "700,000 slots", "cut short"])
def test_a_bad_entry_is_not_kept_in_memory_or_read_again_and_again(make_daemon, sound_entry, kind):
    (path, header, _), daemon = sound_entry, make_daemon(before=METERS)
    memory, read = daemon.run("meter('status', 'VmHWM'), meter('io', 'rchar')")
    slots = '{"since":0,"weight":0},' * (5 if kind == "cut short" else 700_000)
    publish(path, f"{json.dumps(header)}\n[{slots}" + '{"since":0,"weight":1}]' * (kind != "cut short"))
    if kind == "64 GiB":
        os.truncate(path, 1 << 36)
    assert daemon.run("[free() for _ in range(10)]") == [4] * 10
    assert_warned_once(daemon, path.name)
    assert (daemon.run("meter('status', 'VmHWM')") - memory) * 1024 < 1.5 * ENTRY_SIZE
    assert daemon.run("meter('io', 'rchar')") - read < 1.5 * ENTRY_SIZE


def test_too_many_names_are_reported_until_they_are_gone(make_daemon, ledger, tmp_path, on_ledger_error):
    daemon, other = make_daemon(on_ledger_error=on_ledger_error), make_daemon()
    other.hold(1)
    (tmp_path / "file").touch()
    # A listing includes . and ..
    for number in range(NAMES - len(os.listdir(ledger)) - 2):
        os.link(tmp_path / "file", ledger / f".{number}")
    assert daemon.run("free(), warned") == [3, []]
    (ledger / ".one-more").touch()
    assert_is_cut_off(daemon, on_ledger_error, f"more than {NAMES} names", holding=0)
    (ledger / ".one-more").unlink()
    assert daemon.run("free()") == 3
    assert_is_well(daemon)


def test_a_heap_of_strange_files_makes_a_short_report(make_gate, ledger, caplog):
    gate = make_gate()
    for number in range(500):
        (ledger / f"strange-{number}").touch()
    for _ in range(3):
        gate.acquire().release()
        problems = gate.status().problems
    assert len(problems) == len(caplog.records) == 17
    assert "484 more files" in problems[-1]


def test_a_name_and_a_label_may_be_256_of_any_character(make_gate):
    text = "\x01" * TEXT
    with make_gate(name=text).acquire(label=text):
        owner = make_gate().status().owners[0]
        assert (owner.name, owner.slots[0].label) == (text, text)
    with pytest.raises(ValueError, match=r"name.*256"):
        make_gate(name=text + "x")
    with pytest.raises(ValueError, match=r"label.*256"):
        make_gate().acquire(label=text + "x")


def test_one_gate_holds_4096_slots(make_gate):
    gate, other = make_gate(limit=4096, on_ledger_error="raise"), make_gate(limit=4096)
    slots = [gate.acquire() for _ in range(4096)]
    for each in (gate, other):
        with pytest.raises(CapReached):
            each.acquire()
    assert len(other.status().owners[0].slots) == 4096
    slots.pop().release()
    other.acquire().release()
    gate.close()
    assert other.status().in_use == 0


def multiply_entry(ledger, times):
    for path in list(ledger.glob("[0-9]*")):
        for number in range(times - 1):
            shutil.copyfile(path, path.with_stem(f"{path.stem.rpartition('-')[0]}-{number}"))


def test_a_thousand_entries_all_count(make_daemon, ledger):
    """They are copies of one owner's. `make soak` has a thousand processes."""
    holder = make_daemon(limit=1001)
    holder.hold(1)
    multiply_entry(ledger, 1000)
    last = make_daemon(limit=1001)
    assert last.run("free(), len(gate.status().owners)") == [1, 1001]
    assert_is_well(last)
    holder.kill()
    assert last.run("gate.status().in_use") == 0
    last.exit()
    assert files_in(ledger) == []


def test_an_idle_gate_seldom_reads_a_crowd_but_does_sweep_it(make_daemon, ledger):
    holder = make_daemon(limit=1001)
    holder.hold(1)
    multiply_entry(ledger, 320)
    crowd = sum(path.stat().st_size for path in ledger.glob("*.held"))
    idle = make_daemon(limit=1001, refresh=0.005, before=METERS)
    idle.hold(1)
    # Each refresh writes once.
    read, refreshes = idle.run("""
        read, writes = meter('io', 'rchar'), meter('io', 'syscw')
        while meter('io', 'syscw') < writes + 200:
            time.sleep(0.05)
        meter('io', 'rchar') - read, meter('io', 'syscw') - writes
    """)
    assert read < 0.4 * refreshes * crowd
    holder.kill()
    eventually(lambda: len(list(ledger.glob("*.held"))) == 1)
