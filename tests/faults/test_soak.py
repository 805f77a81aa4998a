"""A daemon that runs for months ends up where it began. `make soak` makes it a million cycles."""

import os
import platform

import pytest

from .checks import files_in

CYCLES = int(os.environ.get("SOAK_CYCLES", 3000))

WORK = """
    import asyncio, ctypes, gc, itertools
    loop, neighbour, numbers = asyncio.new_event_loop(), join(), itertools.count()

    async def cancel_a_waiter():
        task = asyncio.ensure_future(gate.acquire_async(wait=True))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    def rare_things():
        with neighbour.acquire(weight=4):
            assert free() == free(timeout=0.001) == 0
            loop.run_until_complete(cancel_a_waiter())
        gate.popen(["true"]).wait()
        with join() as visitor, visitor.acquire():
            gate.status()

    def work(cycles):
        for number in itertools.islice(numbers, cycles):
            with (gate, neighbour)[number % 2].acquire(client=number, label=f"job {number}") as slot:
                slot.started()
            if number % 200 == 0:
                rare_things()

    class Heap(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f in_use g h".split()]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap

    def pins(directory):
        with open("/proc/self/maps") as maps:
            return sum(directory in line for line in maps)

    def sample(directory):
        heap = mallinfo()
        return {
            "heap bytes": heap.in_use + heap.mapped,
            "Python blocks": sys.getallocatedblocks(),
            "descriptors": len(os.listdir("/proc/self/fd")),
            "files": sum(len(names) for _, _, names in os.walk(directory)),
            "threads": len(os.listdir("/proc/self/task")),
        }

    def measure():
        # The keeper gives up its inotify instance a while after the last wait.
        while "inotify" in str([os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]):
            time.sleep(0.05)
        gate.status(), neighbour.status(), sys._clear_type_cache(), gc.collect()
        directory, deadline = gate.status().directory, time.monotonic() + 10
        # A look leaves the pin of a replaced version for the keeper's next turn to drop.
        while (mappings := pins(directory)) > 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        # Every two seconds the gate's own threads briefly hold a descriptor and a listing's buffer. A leak would be in
        # each sample.
        samples = [sample(directory) for _ in range(5) if not time.sleep(0.05)]
        return {"mappings": mappings, **{name: min(it[name] for it in samples) for name in samples[0]}}
"""
# Whatever the number of cycles, and less than one smallest allocation for each of them.
NOISE = {"heap bytes": 16 * 1024, "Python blocks": 300}


def test_memory_descriptors_mappings_and_files_stay_where_they_were(make_daemon):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc's account of its heap")
    # What malloc keeps for reuse would count as in use.
    daemon = make_daemon(on_ledger_error="raise", env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})
    daemon.run(WORK)
    before = daemon.run("work(500); measure()")
    after = daemon.run(f"work({CYCLES}); measure()")
    print(f"\nbefore: {before}\nafter {CYCLES:,} cycles: {after}")
    assert [name for name in before if after[name] > before[name] + NOISE.get(name, 0)] == []
    assert daemon.run("free(), warned") == [4, []]


@pytest.mark.skipif("SOAK_CYCLES" not in os.environ, reason="only in make soak")
def test_a_thousand_processes_share_a_cap(make_daemon, ledger):
    master = make_daemon(limit=1001, on_ledger_error="raise")
    answers = master.run("""
        (heard, say), (wait, hang_up), answers = os.pipe(), os.pipe(), ""
        for _ in range(1000):
            if os.fork() == 0:
                os.close(hang_up)
                try:
                    slots.append(gate.acquire())
                finally:
                    os.write(say, b"%d" % len(slots))
                    os.read(wait, 1)
                    os._exit(0)
            answers += os.read(heard, 1).decode()
        answers
    """)
    assert answers == "1" * 1000
    assert master.run("free(), len(gate.status().owners), warned") == [1, 1001, []]
    master.run("os.close(hang_up); [os.wait() for _ in answers]")
    assert master.run("gate.status().in_use") == 0
    master.exit()
    assert files_in(ledger) == []
