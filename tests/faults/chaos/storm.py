"""One storm in one directory. It prints what happened as JSON, and judges nothing."""

import contextlib
import ctypes
import itertools
import json
import mmap
import os
import random
import signal
import sys
import time
from pathlib import Path

import psutil
from spawngate import CapReached, Gate
from support.processes import has_ended

from .owners import Rewriter, Worker, fork
from .witness import Voice, Witness

CAP = 12
WORKERS = 5
TICK = 0.01
# Even a short storm goes on until each of these has happened.
MUST_HAPPEN = {"SIGKILL", "SIGSTOP", "forks", "cancelled", "timed out", "granted to a child", "granted after waiting"}
# This long without an admission, or without an end, is a hang.
TIMEOUT = 20
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
prctl = ctypes.CDLL(None).prctl


class Storm:
    def __init__(self, directory, seed, excess):
        self.directory, self.excess = directory, excess
        self.random, self.witness = random.Random(seed), Witness()
        self.names = (f"{seed}/{number}" for number in itertools.count())
        self.owners, self.stopped = {}, set()
        # Shared with the owners: whether to wind down, and whether to exit.
        self.flags = mmap.mmap(-1, 2)

    def run(self, admissions):
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        for kind in [Rewriter] + [Worker] * WORKERS:
            self.start(kind)
        witness, started = self.witness, time.monotonic()
        while witness.peak <= CAP and not witness.complaints:
            if witness.admissions >= admissions and witness.events.keys() >= MUST_HAPPEN:
                break
            self.until(lambda before=witness.admissions: witness.admissions > before, "an admission", self.strike)
        seconds = time.monotonic() - started

        # The survivors keep their gates open, so that a slot which one of them has lost still shows.
        self.flags[0] = True
        self.continue_all()
        self.until(lambda: witness.events["idle"] == len(self.owners) == len(self.descendants()), "the work's end")
        free = self.count_free()
        self.flags[1] = True
        self.until(lambda: not self.descendants(), "the owners' exits")
        del witness.events["idle"]
        heard = {name: getattr(witness, name) for name in ("admissions", "peak", "complaints", "events")}
        return {**heard, "seconds": seconds, "free": free, "left": os.listdir(f"{self.directory}/terminals")}

    def start(self, kind):
        voice = Voice(self.witness.writer, next(self.names))

        def main():
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            owner = kind(voice, self.directory, CAP + self.excess, lambda: self.flags[0])
            owner.run()
            voice.notes("idle")
            while not self.flags[1]:
                time.sleep(TICK)
            owner.gate.close()

        self.owners[fork(voice, main)] = kind, voice.owner

    def strike(self):
        pid, luck = self.random.choice(list(self.owners)), self.random.random()
        if self.random.random() < 0.5:
            self.continue_all()
        if luck < 0.08:
            kind, name = self.owners.pop(pid)
            self.witness.forget(name)
            self.stopped.discard(pid)
            self.send(pid, signal.SIGKILL)
            self.start(kind)
        elif luck < 0.3:
            self.stopped.add(pid)
            self.send(pid, signal.SIGSTOP)
        elif luck < 0.4:
            # Seldom, so that the dead are zombies for a while.
            self.reap()

    def send(self, pid, number):
        os.kill(pid, number)
        self.witness.events[number.name] += 1

    def continue_all(self):
        while self.stopped:
            os.kill(self.stopped.pop(), signal.SIGCONT)

    def reap(self):
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                self.stopped.discard(pid)
                if (owner := self.owners.pop(pid, None)) and not self.flags[1]:
                    self.witness.complaints.append(f"owner {owner[1]} ended by itself, with the code {code}")

    def descendants(self):
        self.reap()
        return [child for child in psutil.Process().children(recursive=True) if not has_ended(child.pid)]

    def until(self, condition, what, meanwhile=lambda: None):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{what} never came: {self.witness.complaints}\n{self.describe()}")
            meanwhile()
            time.sleep(TICK)
            self.witness.listen()

    def describe(self):
        """Who is left, and where each of their threads sleeps."""
        lines = [f"{self.witness.events['idle']} of {len(self.owners)} owners are idle"]
        for process in self.descendants():
            with contextlib.suppress(psutil.Error, OSError):
                waits = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/wchan")]
                owner, age = self.owners.get(process.pid), time.time() - process.create_time()
                lines.append(f"{process.pid} {process.name()} {owner}: {process.status()} in {waits}, {age:.0f} s old")
        return "\n".join(lines)

    def count_free(self):
        slots = []
        with Gate(directory=self.directory, limit=CAP, pressure=None) as gate, contextlib.suppress(CapReached):
            while len(slots) <= CAP:
                slots.append(gate.acquire())
        return len(slots)


def main():
    directory, admissions, seed, excess = sys.argv[1:]
    print(json.dumps(Storm(directory, int(seed), int(excess)).run(int(admissions))))
