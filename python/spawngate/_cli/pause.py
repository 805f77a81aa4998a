"""`spawngate pause` and `spawngate resume`."""

from __future__ import annotations

from argparse import Namespace

from . import output, pools


def main(options: Namespace) -> int:
    pool, pausing = pools.opened(options, options.pool), options.subcommand == "pause"
    before, _ = pool.diagnosis()
    try:
        pool.set_paused(pausing)
    except OSError:
        # It is kept in the ledger and among the saved settings, and either copy is enough for now.
        now, _ = pool.diagnosis()
        output.complain(f"{options.pool} is {'' if now['pauses'] else 'not '}paused now, but a write failed")
        raise
    if pausing:
        output.say(f"{options.pool}: automatic work is paused; nothing that runs is stopped")
        if options.orca:
            output.say("Orca's own daemons take no notice; only spawngate's gates in their pool do.")
        elif not before["owners"]:
            output.say("No gate is in this pool now.")
        output.say(f"To lift it: {pools.command_line(options, 'resume', options.pool)}")
        return 0
    unseen = "no running gate was paused; a daemon that is down loses its stored pause"
    output.say(f"{options.pool}: {'automatic work is resumed' if before['pauses'] else unseen}")
    for pause in before["pauses"]:
        if pause["pid"] is not None:
            output.say(f"  lifted for {pause['name']} (pid {pause['pid']}): {pause['reason']}")
    return 0
