"""`spawngate log`: what happened, the oldest first."""

from __future__ import annotations

import json
import math
import sys
import time
from argparse import Namespace
from typing import Any

from . import columns, events, moments, output, pools

_FOLLOW_EVERY = 0.5


def main(options: Namespace) -> int:
    since = -math.inf if options.since is None else moments.parse_moment(options.since)
    until = math.inf if options.until is None else moments.parse_moment(options.until, since)
    if until < since:
        raise ValueError(f"--until is {moments.shown(until)}, which is before --since, {moments.shown(since)}")
    if mistake := pools.unknown(options):
        output.warn(mistake)
    reader = _Reader(options, since, until)
    lines = reader.new_lines()
    if not (lines or options.json or options.follow):
        output.say(f"Nothing is in the log{_conditions(since, until, options.label)}.")
    _print(lines, options)
    try:
        while options.follow and time.time() <= until:
            time.sleep(_FOLLOW_EVERY)
            _print(reader.new_lines(), options)
    except KeyboardInterrupt:
        pass
    return 0


class _Reader:
    """Remembers how far it has read the log of each pool."""

    def __init__(self, options: Namespace, since: float, until: float) -> None:
        self._options, self._since, self._until = options, since, until
        self._ends: dict[str, tuple[int, int]] = {}

    def new_lines(self) -> list[dict[str, Any]]:
        lines = []
        for pool in pools.chosen(self._options, with_logs=True):
            # An owner that was killed is logged when its entry is removed, which reading the pool does.
            pool.diagnosis()
            log = pool.log(self._since, self._until, self._options.label, self._ends.get(pool.name, (0, 0)))
            lines += log["lines"]
            self._ends[pool.name] = log["end"]
            if log["damaged"]:
                output.warn(f"{pool.name}: leaving out {log['damaged']} damaged or cut lines of the log")
            if log["has_gap"]:
                output.complain(f"{pool.name}: some lines came too fast to be followed; spawngate log shows them")
        return sorted(lines, key=lambda line: line["time"])


def _print(lines: list[dict[str, Any]], options: Namespace) -> None:
    if options.json:
        shown = [json.dumps(line) for line in lines]
    elif output.is_terminal(sys.stdout):
        room = columns.room()
        shown = [part for text in events.sentences(lines) for part in columns.wrapped(text, "", "    ", room)]
    else:
        shown = [output.printable(text) for text in events.sentences(lines)]
    output.write("".join(f"{line}\n" for line in shown))


def _conditions(since: float, until: float, label: str | None) -> str:
    times = {"since": since, "until": until}
    words = "".join(f" {word} {moments.shown(moment)}" for word, moment in times.items() if math.isfinite(moment))
    return words + f' with the label "{label}"' * (label is not None)
