"""Twenty jobs from four daemons and two pools, in a real cgroup that holds a few of them, beside an ungated program."""

import subprocess

import pytest
from support.cgroups import MIB, anonymous_mib, inside, limit_memory, oom_kills
from support.growers import BATCH, CGROUP_MIB, UNGATED
from support.waiting import eventually

pytestmark = pytest.mark.linux

# The daemons' own memory moves by about this many MiB, and each job stays a little below its size.
SLACK = 20

DAEMON = """
    import threading
    codes = []
    def gated(command, memory):
        codes.append(gate.run(command, memory=memory, wait=True).returncode)
    def by_free_memory(command, memory):
        while (now := gate.status().memory).available - now.floor < memory:
            time.sleep(0.25)
        codes.append(gate.run(command).returncode)
"""


class Batch:
    def __init__(self, cgroup, make_peer, growers, watcher):
        self.cgroup, self._make_peer, self._growers, self._watchers = cgroup, make_peer, growers, watcher
        self.daemons = [self.new_daemon(number) for number in range(4)]
        self.room = CGROUP_MIB * 0.9 - anonymous_mib(cgroup)
        # Each job with the number of its daemon, in the order of their requests.
        self.unfinished = []

    def new_daemon(self, number):
        daemon = self._make_peer(prefix=inside(self.cgroup), pool=["browsers", "encoders"][number % 2])
        daemon.run(DAEMON)
        return daemon

    def submit(self, job, number, how="gated"):
        grower = self._growers(job)
        self.unfinished.append((grower, number))
        self.daemons[number].run(f"threading.Thread(target={how}, args=({grower.command}, {job.mib * MIB})).start()")

    def queue(self, job, number):
        self.submit(job, number)
        eventually(lambda: self.requests() == len(self.unfinished))

    def requests(self):
        return sum((status := watcher.status()).waiting + len(tied(status)) for watcher in self._watchers)

    def is_full(self):
        """Whether as many run as the rule allows. More must never, and nor may one that delays an older request."""
        jobs = [(grower.job.mib, bool(grower.pid)) for grower, _ in self.unfinished]
        most = self.room - sum(mib for mib, runs in jobs if runs)
        assert most >= -SLACK
        for position, (mib, runs) in enumerate(jobs):
            if not runs:
                if mib <= most - SLACK:
                    return False
                beside_it = self.room - mib - sum(later for later, has_passed in jobs[position:] if has_passed)
                assert beside_it >= -SLACK
                most = min(most, beside_it)
        return True

    def finish_one(self):
        eventually(self.is_full)
        oldest, _ = self.unfinished[0]
        eventually(lambda: self.is_full() and oldest.has_grown())
        self.unfinished.pop(0)
        oldest.end()


def tied(status):
    return [slot for owner in status.owners for slot in owner.slots if slot.pid]


@pytest.fixture
def batch(cgroup, make_peer, make_gate, sleepers, growers):
    limit_memory(cgroup, CGROUP_MIB)
    ungated = growers(UNGATED)
    sleepers.keep(subprocess.Popen([*inside(cgroup), *ungated.command]))
    eventually(ungated.has_grown)
    return Batch(cgroup, make_peer, growers, [make_gate("browsers"), make_gate("encoders")])


def test_all_finish_and_as_many_run_as_the_rule_allows(batch):
    for number, job in enumerate(BATCH):
        batch.queue(job, number % 4)
    while batch.unfinished:
        batch.finish_one()
    eventually(lambda: [daemon.run("codes") for daemon in batch.daemons] == [[0] * 5] * 4)
    assert oom_kills(batch.cgroup) == 0


def test_a_check_of_free_memory_alone_gets_kills(batch):
    for number, job in enumerate(BATCH):
        batch.submit(job, number % 4, "by_free_memory")
    assert eventually(lambda: oom_kills(batch.cgroup))


def test_the_orphans_of_killed_daemons_keep_their_promises(batch, make_gate):
    for number, job in enumerate(BATCH):
        batch.queue(job, number % 4)
    orphans = 0
    for finished in range(len(BATCH)):
        if finished in (0, 6, 12):
            eventually(lambda: batch.is_full() and batch.requests() == len(batch.unfinished))
            # That of the newest job, which has yet to grow.
            number = [number for grower, number in batch.unfinished if grower.pid][-1]
            lost = [(grower, its) for grower, its in batch.unfinished if its == number and not grower.pid]
            batch.daemons[number].kill()
            orphans += sum(slot.orphan for slot in tied(make_gate(["browsers", "encoders"][number % 2]).status()))
            batch.daemons[number] = batch.new_daemon(number)
            batch.unfinished = [it for it in batch.unfinished if it not in lost]
            for grower, _ in lost:
                batch.queue(grower.job, number)
        batch.finish_one()
    assert (batch.unfinished, oom_kills(batch.cgroup)) == ([], 0)
    assert orphans >= 3
