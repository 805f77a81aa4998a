"""`spawngate limit`: the cap in force and where it comes from, after saving or removing one."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from .._native import Pool
from . import output, pools


def main(options: Namespace) -> int:
    pool = pools.opened(options, options.pool)
    variable, forced = pool.forced_limit()
    is_changing = options.reset or options.cap is not None
    if options.reset and options.cap is not None:
        raise ValueError("give a cap or --reset, not both")
    if is_changing and options.orca:
        raise ValueError(f"Orca's daemons do not read a cap saved here; set {variable}, or use Orca's settings")
    if not is_changing and (options.pool.isdigit() or options.pool == "cpus") and options.pool not in pool.neighbours():
        raise ValueError(f"name the pool before the cap, as in: spawngate limit terminals {options.pool}")
    if is_changing:
        pool.save_limit(options.cap)
    status, kinds = pool.diagnosis()
    for problem, kind in zip(status["problems"], kinds, strict=True):
        # Gates that disagree are about to follow the new cap.
        if not (is_changing and kind == "disagreement"):
            output.warn(problem)
        if kind == "saved cap":
            output.warn(f"to replace it: {pools.command_line(options, 'limit', options.pool, 'N')}")
    saved = pool.saved().get("limit")
    if pools.has_no_cap(options.pool, status["limit"]):
        output.say(f"{options.pool}: no cap, so builds share the cores and never wait")
    else:
        output.say(f"{options.pool}: {status['limit']} ({_source(pool, saved, status)})")
    if forced is not None and saved is not None:
        output.say(f"The saved cap of {saved} holds wherever {variable} is not set.")
    if is_changing and status["owners"]:
        output.say(f"Running gates follow within 3 s, unless they have {variable} set.")
    if status["in_use"] > status["limit"]:
        output.say(f"{status['in_use']} are in use, and none of them is stopped.")
    return 0


def _source(pool: Pool, saved: int | None, status: dict[str, Any]) -> str:
    variable, forced = pool.forced_limit()
    if status["limit"] < (forced or saved or 0):
        return f"the number of its items, which a cap of {forced or saved} cannot raise"
    if forced is not None:
        return f"from {variable}"
    if saved is not None:
        return "saved in Orca's settings" if pool.is_orcas else "saved for this machine"
    for owner in status["owners"]:
        if owner["limit"] == status["limit"] and owner["state"] != "gone":
            return f"the lowest of its running gates: {owner['name']}, pid {owner['pid']}"
    return "the default; a program's own limit= replaces it"
