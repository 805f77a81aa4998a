"""SIGKILL at a random instant of a daemon that starts children, while unrelated processes start beside it.

    python -m faults.kills KILLS

It is the daemon's parent and inherits its orphans, so it knows them without the ledger. The strangers are its
children too, so their parent does not tell them from the orphans.
"""

import asyncio
import ctypes
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter

import psutil
from spawngate import Gate

SET_CHILD_SUBREAPER = 36
METHODS = ["popen", "run", "create_subprocess_exec"]
# The second replaces its whole command line.
COMMANDS = [["sleep", "20"], ["sh", "-c", 'exec sleep "$0$1"', "2", "0"], ["env", "sleep", "20"]]
OPTIONS = [{}, {}, {"start_new_session": True}, {"follow_group": True}]
STRANGERS = [["sleep", "21"], ["tail", "-f", "/dev/null"], ["true"]]


def daemon(directory, method, command, options, ready):
    gate = Gate(directory=directory, pressure=None)
    os.write(ready, b".")
    if method == "popen":
        children = [gate.popen(command, **options) for _ in range(40)]
    elif method == "run":
        children = [threading.Thread(target=gate.run, args=[command], kwargs=options) for _ in range(40)]
        [thread.start() for thread in children]
    else:

        async def start_all():
            await asyncio.gather(*(gate.create_subprocess_exec(*command, **options) for _ in range(40)))
            await asyncio.sleep(20)

        asyncio.run(start_all())
    time.sleep(20)


def one_kill(directory, chance, method):
    reader, writer = os.pipe()
    command, options = chance.choice(COMMANDS), chance.choice(OPTIONS)
    if not (pid := os.fork()):
        try:
            # As a shell's job or a service has.
            os.setpgid(0, 0)
            daemon(directory, method, command, options, writer)
        finally:
            os._exit(1)
    os.read(reader, 1)
    strangers, kill_at = [], time.monotonic() + chance.uniform(0.001, 0.025)

    def start_stranger():
        strangers.append(subprocess.Popen(chance.choice(STRANGERS), start_new_session=chance.random() < 0.25))

    while (left := kill_at - time.monotonic()) > 0:
        start_stranger()
        time.sleep(min(left, 0.004))
    os.kill(pid, 9)
    os.waitpid(pid, 0)
    start_stranger()
    children = {it.pid for it in psutil.Process().children()} - {it.pid for it in strangers}
    with Gate(directory=directory, pressure=None) as gate:
        at_first = counted(gate)
        for stranger in strangers:
            stranger.kill()
            stranger.wait()
        # A stranger that was taken for a child must not take that child's slot with it.
        without_strangers = counted(gate)
        for child in children:
            os.kill(child, 9)
            os.waitpid(child, 0)
        left = counted(gate)
    os.close(reader), os.close(writer)
    return {
        "kills": 1,
        "children": len(children),
        "uncounted": max(len(children) - len(at_first), len(children - set(without_strangers))),
        "strangers": len(strangers),
        "strangers counted": len(set(at_first) - children),
        "kills with a stranger counted": int(bool(set(at_first) - children)),
        "slots left": len(left),
    }


def counted(gate):
    return [slot.pid for owner in gate.status().owners for slot in owner.slots]


def main(kills):
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    totals, chance = Counter(), random.Random(1)
    with tempfile.TemporaryDirectory() as root:
        os.environ["SPAWNGATE_SAVED_DIR"] = f"{root}/saved"
        for method in itertools.islice(itertools.cycle(METHODS), kills):
            totals.update(one_kill(f"{root}/ledgers", chance, method))
    print(json.dumps(totals))
    return bool(totals["uncounted"] or totals["slots left"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
