"""What many gates cost, in a long queue or at rest, beside 8 other owners that hold nothing."""

import contextlib
import shlex
import subprocess
import time

import pytest
from support.processes import open_descriptors
from support.waiting import eventually
from timing import ON_BOTH, SPAWNGATE, helpers, idle_share, time_of

pytestmark = [pytest.mark.uninterrupted, ON_BOTH]

# It adopts the helpers that commands leave behind, so that their time is counted too.
PARENT = """
    import ctypes, resource, subprocess
    assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0

    def reap_all():
        try:
            while True:
                assert os.wait()[1] == 0
        except ChildProcessError:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def fork(act):
        if pid := os.fork():
            return pid
        try:
            act()
            os._exit(0)
        finally:
            os._exit(1)
"""


@pytest.fixture
def parent(make_peer):
    peer = make_peer()
    peer.run(PARENT)
    return peer


@pytest.fixture
def held_until_queued(make_peer):
    """By a process that is no ancestor of the waiters."""
    holder = make_peer()

    @contextlib.contextmanager
    def held_until_queued(limit, count):
        holder.run(f"gate = Gate(limit={limit}); slot = gate.acquire(weight={limit})")
        try:
            yield lambda: eventually(
                lambda: time.sleep(0.2) or holder.run("gate.status().waiting") == count, within=300
            )
        finally:
            holder.run("slot.release(); gate.close()")

    return held_until_queued


def start_commands(parent, limit, count):
    command = [SPAWNGATE, "run", "--pool", "terminals", "--limit", str(limit), "--", "true"]
    return parent.run(f"[os.posix_spawn({SPAWNGATE!r}, {command}, os.environ) for _ in range({count})]")


@pytest.mark.parametrize("processes", [4, 48])
def test_short_jobs(others, parent, timer, report, folder, processes):
    others(each=0, cap=2)
    parent.run(f"""
        import multiprocessing
        semaphore = multiprocessing.Semaphore(2)

        def work(make_limiter, start, done):
            enter, jobs = make_limiter(), 0
            time.sleep(max(start - time.monotonic(), 0))
            while time.monotonic() < start + 1:
                with enter():
                    time.sleep(0.001)
                    jobs += time.monotonic() < start + 1
            with done.get_lock():
                done.value += jobs

        def microseconds_for_each(make_limiter):
            start, done = time.monotonic() + 0.5, multiprocessing.Value("i")
            for _ in range({processes}):
                fork(lambda: work(make_limiter, start, done))
            reap_all()
            return 1e6 / done.value

        def gated():
            gate = Gate(limit=2)
            return lambda: gate.acquire(wait=True)
    """)
    times = timer.against(
        lambda: parent.run("microseconds_for_each(gated)"),
        lambda: parent.run("microseconds_for_each(lambda: lambda: semaphore)"),
        5,
    )
    report.add_ratio(f"{processes} processes at cap 2 with 1 ms jobs", "`multiprocessing.Semaphore`", folder, *times)


def test_queued_commands(others, timer, report, folder):
    others(each=0, cap=4)
    run = shlex.join([SPAWNGATE, "run", "--pool", "terminals", "--limit", "4", "--"])
    gated = time_of("sh", "-c", f"for _ in $(seq 150); do {run} sleep 0.02 & done; wait")
    times = timer.against(gated, time_of("sh", "-c", "yes 0.02 | head -n 150 | xargs -P4 -n1 sleep"), 5)
    report.add_ratio("150 queued commands of 20 ms at cap 4", "`xargs -P4`", folder, *times)


def test_cpu_for_each_job(others, parent, held_until_queued, timer, report, folder):
    others(each=0, cap=4)

    def cpu_for_each(count):
        before = parent.run("reap_all()")
        with held_until_queued(4, count) as await_queue:
            start_commands(parent, 4, count)
            await_queue()
        return (parent.run("reap_all()") - before) / count * 1e6

    times = timer.against(lambda: cpu_for_each(1000), lambda: cpu_for_each(100), 3)
    report.add_ratio("CPU for each of 1,000 queued commands", "100", folder, *times)


@pytest.mark.parametrize("waiters", ["commands", "daemons"])
def test_three_hundred_waiters(others, parent, held_until_queued, timer, report, folder, waiters):
    others(each=0, cap=4)

    with held_until_queued(4, 300) as await_queue:
        if waiters == "commands":
            pids = start_commands(parent, 4, 300)
        else:
            pids = parent.run("[fork(lambda: Gate(limit=4).acquire(wait=True).release()) for _ in range(300)]")
        await_queue()
        share = timer.once(lambda: idle_share(pids))
        instances = sum(open_descriptors(pid, "inotify") for pid in pids)
    parent.run("reap_all()")
    figure = f"{share:.1%} of a core, {instances} inotify instances"
    report.add(f"300 waiting {waiters}, nothing changes, {report.place(folder)}", figure, share * 100, "% of a core")


def test_fifty_running_commands(others, stack, timer, report, folder):
    others(each=0)
    for _ in range(50):
        command = [SPAWNGATE, "run", "--pool", "terminals", "--", "cat"]
        stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
    eventually(lambda: len(helpers(folder)) == 50)
    share = timer.once(lambda: idle_share(helpers(folder)))
    case = f"50 running commands, nothing changes, {report.place(folder)}"
    report.add(case, f"{share:.2%} of a core", share * 100, "% of a core")
