"""`spawngate status`."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from . import columns, keys, metrics, output, pools
from .rows import EVERYTHING, LESS, USUAL
from .screen import DAY, Screen, setbacks_in

_REDRAW_EVERY = 1.0


def main(options: Namespace) -> int:
    encoding = "utf-8" if options.prometheus else None
    if not options.watch:
        output.write(_report(options), encoding)
        return 0
    try:
        if _takes_escapes() and not (options.json or options.prometheus):
            return _redraw(options)
        while True:
            output.write(_report(options) + "\n" * (not options.json), encoding)
            time.sleep(_REDRAW_EVERY)
    except KeyboardInterrupt:
        return 0


def _redraw(options: Namespace) -> int:
    with keys.listening() as quits_within:
        output.write("\x1b[H\x1b[2J")
        while True:
            height = max((os.get_terminal_size().lines or 24) - 1, 2)
            output.write(_frame(_report(options, height), height))
            if quits_within(_REDRAW_EVERY):
                return 0


def _report(options: Namespace, height: float = math.inf) -> str:
    """One for people lists fewer rows of each pool if it would be more than `height` lines."""
    mistake = pools.unknown(options)
    if mistake and not (options.json or options.prometheus):
        return "\n".join(columns.wrapped(mistake, "", "  ", columns.room())) + "\n"
    if mistake:
        output.warn(mistake)
    statuses = pools.statuses(pools.chosen(options))
    if options.json:
        return json.dumps({"pools": statuses}) + "\n"
    if options.prometheus:
        return metrics.render(statuses, {name: log["totals"] for name, log in _logs(options, math.inf)})
    setbacks = {name: found for name, log in _logs(options, time.time() - DAY) if (found := setbacks_in(log["lines"]))}
    # A reboot leaves a pool nothing but its log.
    logged = setbacks.keys() - {status["pool"] for status in statuses}
    statuses += pools.statuses([pools.opened(options, name) for name in logged])
    has_colour = _takes_escapes() and not os.environ.get("NO_COLOR")
    for detail in [EVERYTHING] if options.all else [USUAL, *LESS]:
        report = Screen(options, detail, has_colour=has_colour).render(statuses, setbacks)
        if report.count("\n") <= height:
            break
    return report


def _logs(options: Namespace, since: float) -> Iterator[tuple[str, dict[str, Any]]]:
    for pool in pools.chosen(options, with_logs=True):
        try:
            yield pool.name, pool.log(since)
        except OSError as error:
            output.warn(f"cannot read the log: {output.cause(error)}")


def _takes_escapes() -> bool:
    # Of Windows' consoles, only Windows Terminal is sure to.
    is_capable = "WT_SESSION" in os.environ if os.name == "nt" else os.environ.get("TERM") != "dumb"
    return is_capable and output.is_terminal(sys.stdout)


def _frame(report: str, room: int) -> str:
    """Drawn over the last one. It leaves no mode set, so a kill has nothing to put back."""
    lines = report.splitlines()
    if len(lines) > room:
        lines[room - 1 :] = [f"... and {len(lines) - room + 1} more lines"]
    no_wrap, wrap, home, clear_line, clear_below = "\x1b[?7l", "\x1b[?7h", "\x1b[H", "\x1b[2K", "\x1b[J"
    return no_wrap + home + "".join(f"{clear_line}{line}\n" for line in lines) + clear_below + wrap
