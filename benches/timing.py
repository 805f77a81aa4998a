import ctypes
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from time import perf_counter_ns

import psutil
import pytest

SPAWNGATE = str(Path(sys.executable).with_name("spawngate"))
ON_BOTH = pytest.mark.parametrize("folder", ["disk", "tmpfs"], indirect=True)
BATCHES = 10
# A machine's speed changes within a second, so two builds that are compared must take turns far more often.
TURNS = 40


def microseconds(act):
    start = perf_counter_ns()
    act()
    return (perf_counter_ns() - start) / 1000


def time_of(*command):
    return lambda: microseconds(lambda: subprocess.run(command, check=True))


def spawn():
    subprocess.Popen(["/bin/true"]).wait()


def helpers(folder):
    """The pids of the helpers that `spawngate run` has left for ledgers in this folder."""
    named = (it for it in psutil.process_iter(["name", "environ"]) if it.info["name"] == "spawngate-keep")
    return [it.pid for it in named if Path((it.info["environ"] or {}).get("SPAWNGATE_DIR", "")).is_relative_to(folder)]


def cpu_clock(pid):
    """It counts ended threads too. So do /proc's times, but in ticks that are longer than all that a waiter does."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return clock.value


def idle_share(pids):
    """Of a core, for long enough to take in a refresh of each entry, and each command's notice."""
    clocks = [cpu_clock(pid) for pid in pids]
    before, start = sum(map(time.clock_gettime, clocks)), time.monotonic()
    time.sleep(float(os.environ.get("IDLE_SECONDS", 60)))
    return (sum(map(time.clock_gettime, clocks)) - before) / (time.monotonic() - start)


def summary(samples):
    return {"median": statistics.median(samples), "p99": statistics.quantiles(samples, n=100)[98]}


class Timer:
    """Takes turns between a case and its yardstick, so that both meet the same noise. Times are microseconds."""

    def __init__(self, benchmark, short, give_way=lambda: None):
        self._benchmark = benchmark
        self._give_way = give_way
        self.short = short

    def admissions(self, limiter, rounds=3000):
        acquires, cycles, spawns = [], [], []
        extra, chance = [], random.Random(7)
        rounds //= 3 if self.short else 1

        def between():
            if len(cycles) % max(rounds // TURNS, 1) == 0:
                self._give_way()
            if len(cycles) % (rounds // BATCHES) == 0:
                spawns.extend(microseconds(spawn) for _ in range(20))
            # The count that is written differs from one round to the next, as it does in use.
            if len(extra) > chance.randrange(4):
                limiter.release(extra.pop(chance.randrange(len(extra))))
            else:
                extra.append(limiter.hold())

        def cycle(acquire=limiter.acquire, release=limiter.release):
            start = perf_counter_ns()
            token = acquire()
            granted = perf_counter_ns()
            release(token)
            cycles.append((perf_counter_ns() - start) / 1000)
            acquires.append((granted - start) / 1000)

        self._benchmark.pedantic(cycle, setup=between, rounds=rounds)
        for token in extra:
            limiter.release(token)
        return {"acquire": summary(acquires), "cycle": summary(cycles), "spawn": statistics.median(spawns)}

    def spawn_alone(self):
        return statistics.median(microseconds(spawn) for _ in range(200))

    def against(self, case, yardstick, rounds):
        """`case` and `yardstick` each return their own time."""
        cases, yardsticks = [], []
        rounds = max(rounds // 4, 2) if self.short else rounds

        def between():
            if len(cases) % max(rounds // TURNS, 1) == 0:
                self._give_way()
            yardsticks.append(yardstick())

        self._benchmark.pedantic(lambda: cases.append(case()), setup=between, rounds=rounds)
        return cases, statistics.median(yardsticks)

    def once(self, act):
        return self._benchmark.pedantic(act)
