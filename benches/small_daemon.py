"""A process that has imported little else. For each line that it reads, it times a run of starts on a terminal.

ptyprocess forks, after which each page that its parent writes to takes a fault. So each way has a process of its own.
"""

import os
import sys
import time

RUN = 10


def start_with_ptyprocess():
    from ptyprocess import PtyProcess

    start = time.perf_counter()
    process = PtyProcess.spawn(["/bin/cat"])
    took = time.perf_counter() - start
    process.kill(9)
    process.wait()
    process.delayafterclose = 0
    process.close()
    return took * 1e6


def start_with(gate):
    start = time.perf_counter()
    process, master = gate.spawn_pty(["/bin/cat"])
    took = time.perf_counter() - start
    with process:
        process.kill()
    os.close(master)
    return took * 1e6


if __name__ == "__main__":
    import spawngate

    with spawngate.Gate() as gate:
        start = (lambda: start_with(gate)) if sys.argv[1] == "spawn_pty" else start_with_ptyprocess
        for _ in sys.stdin:
            print(sum(start() for _ in range(RUN)) / RUN, flush=True)
