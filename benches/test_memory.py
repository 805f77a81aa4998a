"""What `memory=` costs, and how much work it gets through beside other ways to stay within memory."""

import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import takewhile
from random import Random
from typing import NamedTuple

import pytest
from spawngate import Gate
from support.cgroups import MIB, anonymous_mib, inside, limit_memory, new_cgroup, oom_kills
from support.growers import BATCH, CGROUP_MIB, UNGATED, Growers, Job
from support.processes import Sleepers
from support.waiting import eventually
from timing import ON_BOTH, SPAWNGATE, helpers, idle_share, microseconds, spawn

BATCHES = {
    "20 jobs of 60 to 300 MiB in 3 orders": [BATCH, *(Random(seed).sample(BATCH, len(BATCH)) for seed in (1, 2))],
    "20 jobs of 190 MiB": [[Job(190, grows=2)] * 20],
}
SLOTS = 50


def family(processes):
    """A shell and its children, which last until their input closes."""
    return ["sh", "-c", f"exec 3<&0; {'cat <&3 & ' * (processes - 1)} wait"]


@pytest.fixture
def daemons(make_peer):
    """Five daemons in two pools, whose children hold the slots."""

    def start(command, memory, count=5):
        peers = [make_peer() for _ in range(count)]
        for number, peer in enumerate(peers):
            peer.run(f"""
                gate, (reader, writer) = Gate("pool-{number % 2}"), os.pipe()
                slots += [gate.popen({command}, memory={memory!r}, stdin=reader) for _ in range({SLOTS // count})]
            """)
        return peers

    return start


def time_request(timer, report, folder, case, gate, memory, pause=0):
    def request():
        time.sleep(pause)
        spawn()
        slots = []
        took = microseconds(lambda: slots.append(gate.acquire(memory=memory)))
        slots[0].release()
        return took

    times = timer.against(request, lambda: microseconds(spawn), 40 if pause else 600)
    report.add_ratio(f"acquire {case}", "a spawn", folder, *times)


@ON_BOTH
@pytest.mark.parametrize("memory", [pytest.param("10M", marks=pytest.mark.headline), None])
def test_request(daemons, stack, timer, report, folder, memory):
    daemons(family(2), "10M")
    case = f"{'with' if memory else 'without'} `memory`, beside {SLOTS} slots that have one"
    time_request(timer, report, folder, case, stack.enter_context(Gate("pool-0")), memory)


@pytest.mark.uninterrupted
@pytest.mark.parametrize("pause", [0, 0.3])
def test_request_that_fits_only_once_the_slots_are_measured(daemons, stack, timer, report, folder, monkeypatch, pause):
    daemons([sys.executable, "-ISc", "import sys; held = b'x' * (40 << 20); sys.stdin.read()"], "45M")
    with Gate("pool-0") as gate:
        eventually(lambda: gate.status().memory.used > SLOTS * 40 * MIB)
        # Room for half of the promises, if they are taken whole.
        monkeypatch.setenv("SPAWNGATE_MEMORY_FLOOR", f"{gate.status().memory.available - SLOTS * 22 * MIB}B")
    case = f"that fits only once {SLOTS} slots are measured, {'now and then' if pause else 'in a burst'}"
    time_request(timer, report, folder, case, stack.enter_context(Gate("pool-0")), "10M", pause)


@pytest.mark.uninterrupted
@pytest.mark.parametrize("holders", ["1 daemon", "5 daemons", "50 commands"])
def test_measuring(daemons, stack, timer, report, folder, monkeypatch, holders):
    def start(memory):
        """The pids of the holders. With a memory and without, they run side by side in two directories."""
        monkeypatch.setenv("SPAWNGATE_DIR", directory := f"{folder}/{memory}")
        if "daemon" in holders:
            return [peer.pid for peer in daemons(family(10), memory, int(holders[0]))]
        command = [SPAWNGATE, "run", *(["--memory", memory] if memory else []), *family(10)]
        for _ in range(SLOTS):
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        return eventually(lambda: len(found := helpers(directory)) == SLOTS and found)

    both = [start("10M"), start(None)]
    # The pauses between a gate's first samples are shorter.
    time.sleep(20)
    with ThreadPoolExecutor() as threads:
        whole, rest = (100 * share for share in timer.once(lambda: list(threads.map(idle_share, both))))
    figure = f"{whole - rest:.2f}% of a core, on top of {rest:.2f}%"
    report.add(f"measuring {SLOTS} slots of 10 processes, held by {holders}", figure, whole, "% of a core")


class Outcome(NamedTuple):
    seconds: float
    kills: int
    lost: int


class Trial:
    """One run of a batch, in a new cgroup beside the ungated program."""

    def __init__(self, stack, folder, jobs):
        self.cgroup, self.folder = stack.enter_context(new_cgroup("memory")), folder
        limit_memory(self.cgroup, CGROUP_MIB)
        sleepers, growers = stack.enter_context(Sleepers()), stack.enter_context(closing(Growers(folder / "growers")))
        ungated = growers(UNGATED._replace(stays=600))
        sleepers.keep(subprocess.Popen([*inside(self.cgroup), *ungated.command]))
        eventually(ungated.has_grown)
        self._growers = [growers(job._replace(stays=1)) for job in jobs]

    def run(self, runner, prefix=lambda job: []):
        """`runner` reads a command from each line."""
        lines = "".join(f"{shlex.join([*prefix(it.job), *it.command])} && echo\n" for it in self._growers)
        start = time.monotonic()
        done = subprocess.run([*inside(self.cgroup), *runner], input=lines, text=True, stdout=subprocess.PIPE)
        return Outcome(time.monotonic() - start, oom_kills(self.cgroup), len(self._growers) - len(done.stdout))

    def gated(self):
        runner = xargs(len(self._growers))
        return self.run(runner, lambda job: [SPAWNGATE, "run", "--quiet", "--memory", f"{job.mib}M"])

    def parallel(self, *options):
        """It knows no cgroups, so it is shown a machine that is the cgroup."""
        meminfo, done = self.folder / "meminfo", threading.Event()

        def show():
            with meminfo.open("r+") as file:
                file.write(f"MemFree: {int(CGROUP_MIB - anonymous_mib(self.cgroup)) << 10:12} kB\n")

        meminfo.touch()
        show()
        showing = threading.Thread(target=lambda: [show() for _ in iter(lambda: done.wait(0.02), True)])
        showing.start()
        mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"', meminfo]
        free = f"{max(it.job.mib for it in self._growers) + CGROUP_MIB // 10}M"
        try:
            return self.run(
                [*mounted, "parallel", "--will-cite", f"-j{len(self._growers)}", "--memfree", free, *options]
            )
        finally:
            done.set()
            showing.join()


def xargs(cap):
    return ["xargs", "-d", "\n", "-n1", f"-P{cap}", "sh", "-c"]


@pytest.mark.uninterrupted
@pytest.mark.parametrize("batch", BATCHES)
def test_batch(folder, timer, report, monkeypatch, batch):
    monkeypatch.setenv("PARALLEL_HOME", str(folder))
    orders = BATCHES[batch]

    def trial(run, jobs):
        with ExitStack() as stack:
            return run(Trial(stack, folder, jobs))

    def fixed(cap):
        """The time for all orders, if the cap survives them."""
        outcomes = (trial(lambda it: it.run(xargs(cap)), jobs) for jobs in orders)
        survived = list(takewhile(lambda it: not (it.kills or it.lost), outcomes))
        return len(survived) == len(orders) and sum(it.seconds for it in survived)

    cap, best = next((cap, took) for cap in range(8, 0, -1) if (took := fixed(cap)))
    assert cap < 8, "a higher cap may survive too"
    runs = {
        "`run --memory`": Trial.gated,
        "`parallel --memfree`": Trial.parallel,
        "`parallel --memfree --delay 1 --retries 9`": lambda it: it.parallel("--delay=1", "--retries=9"),
    }
    found = timer.once(lambda: {how: [trial(run, jobs) for jobs in orders] for how, run in runs.items()})
    for how, outcomes in found.items():
        took, kills, lost = map(sum, zip(*outcomes, strict=True))
        figure = f"{took / best:.2f} times: {took:.1f} against {best:.1f} s at a cap of {cap}"
        case = f"{batch} under {how}, against the best fixed cap"
        report.add(case, f"{figure}; {kills} OOM kills, {lost} jobs lost", took / best, "times")
    assert not any(it.kills or it.lost for it in found["`run --memory`"])
