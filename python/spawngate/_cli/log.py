"""`spawngate log`: what happened, the oldest first."""

from __future__ import annotations

import json
import math
import sys
from argparse import Namespace
from typing import Any

from .._native import duration, size
from . import columns, moments, output, pools, reasons


def main(options: Namespace) -> int:
    if mistake := pools.unknown(options):
        output.warn(mistake)
    lines = []
    for pool in pools.chosen(options, with_logs=True):
        # A waiter that was killed is logged when its entry is removed, which a look at the pool does.
        pool.diagnosis()
        log = pool.log(-math.inf if options.since is None else options.since)
        lines += log["lines"]
        if log["damaged"]:
            output.warn(f"{pool.name}: leaving out {log['damaged']} damaged or cut lines of the log")
    lines.sort(key=lambda line: line["time"])
    if options.json:
        output.write("".join(json.dumps(line) + "\n" for line in lines))
    elif not lines:
        output.say(
            "Nothing is in the log" + ("." if options.since is None else f" since {moments.shown(options.since)}.")
        )
    elif output.is_terminal(sys.stdout):
        room = columns.room()
        output.write("".join(f"{part}\n" for line in lines for part in columns.wrapped(_told(line), "", "    ", room)))
    else:
        output.write("".join(output.printable(_told(line)) + "\n" for line in lines))
    return 0


def _told(line: dict[str, Any]) -> str:
    began, holder = moments.shown(line["time"]), line["holder"]
    who = f"{line['name'] or 'a program'} (pid {line['pid']})"
    if line["any_label"] or line["label"] is not None:
        who += ", any label" if line["any_label"] else f' "{line["label"]}"'
    ended = moments.shown(line["last_time"]).removeprefix(began[:11])
    facts = [_what(line)]
    if line["count"] > 1:
        facts.append(f"{line['count']:,} times" + f" until {ended}" * (not began.endswith(ended)))
    if line["reason"] == "killed":
        facts.append(f"found dead at {ended}")
    else:
        facts.append(f"{line['in_use']} of {line['limit']} in use" + (_holder(holder) if holder else ""))
    return f"{began} {line['pool']}: {who}: {'; '.join(facts)}"


def _holder(holder: dict[str, Any]) -> str:
    named = f"{holder['name'] or 'a program'} (pid {holder['pid']})"
    if "memory" in holder:
        return f"; {named} had asked for the most memory, {size(holder['memory'])}"
    return f", {holder['in_use']} by {named}"


def _what(line: dict[str, Any]) -> str:
    event, reason, detail = line["event"], line["reason"], line["detail"]
    up_to = "up to " * (line["count"] > 1)
    waited = f"{up_to}{duration(line['waited'])}" if line["waited"] else ""
    if event in ("refused", "deferred"):
        asked = f", and it asked for {size(line['memory'])}" if line["memory"] and reason == "pressure" else ""
        why = detail or reasons.REFUSED.get(reason, reason)
        return f"{event}{f' after {waited}' * bool(waited)} ({reason}): {why}{asked}"
    if event == "waited" and reason == "killed":
        return "was killed while it waited"
    if event == "waited":
        return f"waited {waited} for {reasons.AWAITED.get(reason, reason)}" + f", and {detail}" * bool(detail)
    if event == "peak":
        unknown = "unknown, since it was too short to measure or the system does not say"
        peak = unknown if line["memory_peak"] is None else size(line["memory_peak"])
        return f"memory peak {up_to}{peak}; it asked for {size(line['memory'] or 0)}"
    return f"{event}: {detail}" if detail else str(event)
