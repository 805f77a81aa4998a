"""`spawngate wait`: until nothing is held and nobody waits."""

from __future__ import annotations

import math
import time
from argparse import Namespace

from . import FAILED, output, pools

TIMED_OUT = 75
_LOOK_EVERY = 0.1
# However large the pool, at most one part in this many of the time goes on looking.
_SHARE = 20


def main(options: Namespace) -> int:
    pool = pools.opened(options, options.pool)
    deadline = time.monotonic() + (math.inf if options.timeout is None else options.timeout)
    if mistake := pools.unknown(options):
        raise ValueError(mistake)
    was_idle = False
    while True:
        began = time.monotonic()
        status, _ = pool.diagnosis()
        if not status["shared"]:
            output.complain(status["problems"][0])
            return FAILED
        # A command on its way from the back of the queue to the front can be missed by one look.
        if not (status["in_use"] or status["waiting"]):
            if was_idle:
                return 0
            was_idle = True
            continue
        now, was_idle = time.monotonic(), False
        if now >= deadline:
            owner = max(status["owners"], key=lambda owner: (owner["in_use"], owner["waiting"]))
            who = f"{owner['name'] or 'a program'} ({'foreign ' * owner['foreign']}pid {owner['pid']})"
            who = "the orphans of " * (owner["state"] == "gone") + who
            output.complain(
                f"{options.pool} still has {status['in_use']} in use and {status['waiting']} waiting; see {who}"
            )
            return TIMED_OUT
        time.sleep(min(max(_LOOK_EVERY, _SHARE * (now - began)), 1, deadline - now))
