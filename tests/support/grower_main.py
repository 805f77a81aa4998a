"""A job that waits, grows to its size, stays so, and ends.

It makes NAME.started and NAME.grown. It ends after STAYS seconds, or once NAME.end exists or its folder does not.
"""

import mmap
import os
import sys
import time

MIB = 2**20
# What an interpreter uses by itself, with some to spare.
OWN_MIB = 5

name, mib, children, late, grows, stays = sys.argv[1], *map(int, sys.argv[2:4]), *map(float, sys.argv[4:])


def is_over():
    return os.path.exists(f"{name}.end") or not os.path.exists(f"{name}.started")


def pause(seconds):
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0 and not is_over():
        time.sleep(min(left, 0.05))


with open(f"{name}.started", "w") as started:
    started.write(str(os.getpid()))
pause(late)
# With children, they do all the growing.
is_parent = all(os.fork() for _ in range(children))
if not (children and is_parent):
    steps, began, held = (mib - OWN_MIB) // max(children, 1) - bool(children), time.monotonic(), []
    for step in range(steps):
        held.append(mmap.mmap(-1, MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        time.sleep(max(began + grows * (step + 1) / steps - time.monotonic(), 0))
    with open(f"{name}.grown", "a") as grown:
        grown.write(".")
    pause(stays)
else:
    sys.exit(max(os.wait()[1] != 0 for _ in range(children)))
