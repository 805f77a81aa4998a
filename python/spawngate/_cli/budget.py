"""`spawngate budget`: the budget in force and where each part comes from, after saving or removing some."""

from __future__ import annotations

from argparse import Namespace

from . import output, pools

_MEANINGS = {
    "live": "automatic slots at a time",
    "starting": "of them starting at a time",
    "rate": "starts a second",
    "burst": "starts that can be saved up",
}


def main(options: Namespace) -> int:
    pool, changes = pools.opened(options, options.pool), [getattr(options, name) for name in _MEANINGS]
    is_changing = options.reset or any(changes)
    if options.reset and any(changes):
        raise ValueError("give a budget or --reset, not both")
    if is_changing and options.orca:
        raise ValueError("Orca's daemons do not read a budget saved here")
    if is_changing:
        pool.save_budget(*changes)
    status, kinds = pool.diagnosis()
    for problem, kind in zip(status["problems"], kinds, strict=True):
        output.warn(problem)
        if kind == "saved budget":
            output.warn(f"to remove it: {pools.command_line(options, 'budget', options.pool, '--reset')}")
    budget, saved = status["budget"], pool.saved()
    has_gates = any(owner["limit"] and owner["state"] != "gone" for owner in status["owners"])
    own = "that of a running gate" if has_gates else "the default; a program's own budget= replaces it"
    values = {name: f"{budget[name]:.10g}" for name in _MEANINGS}
    output.say(f"{options.pool}: {', '.join(f'{name} {value}' for name, value in values.items())}")
    for name, meaning in _MEANINGS.items():
        output.say(f"  {values[name]} {meaning} ({'saved for this machine' if name in saved else own})")
    if is_changing and has_gates:
        output.say("Running gates follow within 3 s.")
    if budget["live_in_use"] > budget["live"]:
        output.say(f"{budget['live_in_use']} automatic slots are in use, and none of them is stopped.")
    return 0
