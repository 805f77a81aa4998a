"""A program that goes on using its gates while it exits.

It is given the process that has the gates, the stage of the exit at which it lingers, and a folder. While it lingers,
that folder has a file `lingering`, until the test makes a file `go`.
"""

import atexit
import multiprocessing.util
import sys
import threading
import time
from pathlib import Path

WHERE, WHEN, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
kept = []


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def open_gates():
    # Not at the top, so that an exit handler can be registered before anything of the package's.
    from spawngate import Budget, Gate

    global gate
    gate = Gate(limit=2, pressure=None, budget=Budget(rate=10_000), state_dir=FOLDER / "state")
    kept.append(gate.acquire())
    restore()
    if WHEN != "first use in a handler":
        busy = Gate("busy", limit=1, pressure=None)
        for _ in range(3):
            threading.Thread(target=churn, args=[busy], daemon=True).start()
        wait_for(churned.is_set)


def restore():
    gate.acquire(intent="automation").release()
    # An entry stays for as long as its token is owed.
    time.sleep(0.05)


churned = threading.Event()


def churn(busy):
    while True:
        with busy.acquire(wait=True):
            churned.set()
            time.sleep(0.001)


def stay():
    (FOLDER / "lingering").touch()
    wait_for((FOLDER / "go").exists)


def linger():
    stay()
    restore()
    if WHEN != "first use in a handler":
        churned.clear()
        wait_for(churned.is_set)


def work():
    wait_for((FOLDER / "joining").exists)
    stay()


def run():
    if WHEN == "first use in a handler":
        atexit.register(lambda: (open_gates(), linger()))
        return
    if WHEN == "earlier handler":
        atexit.register(linger)
    open_gates()
    if WHEN == "later handler":
        atexit.register(linger)
    elif WHEN == "last thread":
        threading.Thread(target=lambda: (threading.main_thread().join(), linger())).start()
    elif WHEN == "joining workers":
        multiprocessing.get_context("spawn").Process(target=work).start()
        # The first runs just before the workers are joined, and the second just after.
        multiprocessing.util.Finalize(None, (FOLDER / "joining").touch, exitpriority=0)
        multiprocessing.util.Finalize(None, restore, exitpriority=-1)
    elif WHEN == "never":
        stay()


if __name__ == "__main__":
    if WHERE == "main":
        run()
    else:
        child = multiprocessing.get_context(WHERE).Process(target=run)
        child.start()
        child.join()
        sys.exit(child.exitcode)
