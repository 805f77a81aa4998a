"""The log under more refusals than it could hold, from processes that are killed as they write."""

import contextlib
import os
import random
import re

import pytest
from support.repeats import repeats
from support.waiting import eventually

from .tools import log_folder, logged, spawngate

BOUND, WHILE_DROPPING = 2 << 20, 1 << 20

# Each gate writes when it closes, so that much is written. A name for each keeps the lines from being merged.
STORM = """
def storm(name, gates, each, label):
    for number in range(gates):
        with Gate(limit=1, name=name(number), pressure=None) as gate:
            for _ in range(each):
                try:
                    gate.acquire(label=label())
                except CapReached:
                    pass
"""


def total():
    return sum(map(int, re.findall(r'refusals_total.*"host_cap"} (\d+)', spawngate("status", "--prometheus").stdout)))


def size_of(folder):
    while True:
        with contextlib.suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in list(folder.iterdir()))


@pytest.fixture
def make_stormer(make_gate, make_peer):
    def make_stormer():
        peer = make_peer(with_gate=False)
        peer.run(STORM)
        return peer

    with make_gate(limit=1).acquire():
        yield make_stormer


@pytest.mark.timeout(120)
def test_a_storm_of_like_refusals_from_eight_processes_is_one_line(make_stormer):
    peers = [make_stormer() for _ in range(8)]
    for peer in peers:
        peer.start("storm(lambda _: 'worker', 25, 20, lambda: 'job')")
    for peer in peers:
        peer.result()
    assert [line["count"] for line in logged()] == [4000]


# Under Wine a refusal takes milliseconds.
@pytest.mark.timeout(180 if os.name == "posix" else 900)
def test_many_refusals_with_kills_among_them_leave_a_bounded_log_that_reads_whole(make_stormer, tmp_path):
    def begin(gates, each):
        peer = make_stormer()
        peer.start(f"storm(lambda n: f'{{os.getpid()}} {{n}}', {gates}, {each}, lambda: os.urandom(40).hex())")
        return peer

    # Seven make up to 100,100 refusals between them, and the eighth is killed again and again.
    certain = 7 * 55 * repeats(260) + 3000
    steady, chance, totals = [begin(55, repeats(260)) for _ in range(7)], random.Random(1), [0]
    for _ in range(12):
        victim = begin(400, 32)
        eventually(lambda: list(tmp_path.glob("saved/logs/*/*/*")))
        totals.append(total())
        for _ in range(chance.randrange(1, 200)):
            assert size_of(log_folder(tmp_path)) <= BOUND + 8 * WHILE_DROPPING
        victim.kill()
    for peer in steady:
        peer.result()
    # The next to drop old lines removes what a kill has left.
    make_stormer().run("storm(str, 60, 50, lambda: os.urandom(40).hex())")

    shown = spawngate("log", "--json")
    lines = logged()
    assert [*totals, total()] == sorted([*totals, total()])
    assert certain <= total() <= certain + 12 * 400 * 32
    assert (1 << 20) * 0.9 < size_of(log_folder(tmp_path)) <= BOUND
    assert len(lines) > 2000
    assert all((line["event"], line["in_use"]) == ("refused", 1) for line in lines)
    # A kill can cut only the line that is being written.
    assert int((re.findall(r"leaving out (\d+)", shown.stderr) or [0])[0]) <= 12


@pytest.mark.timeout(120)
def test_without_kills_no_refusal_is_lost_or_doubled_as_the_log_turns_over(make_stormer, tmp_path):
    peers = [make_stormer() for _ in range(8)]
    for peer in peers:
        peer.start("storm(lambda n: f'{os.getpid()} {n}', 40, 32, lambda: os.urandom(40).hex())")
    for peer in peers:
        peer.result()
    assert (total(), spawngate("log").stderr) == (8 * 40 * 32, "")
    assert sum(line["count"] for line in logged()) < total()
