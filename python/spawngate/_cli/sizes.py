"""`spawngate sizes`: what `memory="auto"` has learned, or forgetting it."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._native import size
from . import columns, output, pools
from .arguments import ORCA_POOL

# The three columns of numbers, and the longest note.
_BESIDE_THE_LABEL = 34


def main(options: Namespace) -> int:
    known = pools.opened(options, ORCA_POOL).neighbours_with_sizes()
    names = known if options.pool is None else [options.pool]
    if mistake := options.pool not in known and pools.unknown(options):
        output.warn(mistake)
    if options.forget is not None:
        return _forget(options, names)
    found = [pools.opened(options, name).sizes() for name in names]
    if damaged := sum(sizes["damaged"] for sizes in found):
        output.warn(f"ignoring {damaged} damaged {'file' if damaged == 1 else 'files'}, which --forget removes")
    if options.json:
        output.write(json.dumps({"sizes": [kind for sizes in found for kind in sizes["kinds"]]}) + "\n")
    elif not mistake:
        blocks = ["\n".join(_table(sizes["kinds"])) for sizes in found if sizes["kinds"]]
        output.write("\n\n".join(blocks or ["No size has been learned. Ask for one with --memory auto."]) + "\n")
    return 0


def _forget(options: Namespace, names: list[str]) -> int:
    label = None if options.forget is True else options.forget
    count = sum(pools.opened(options, name).forget_sizes(label) for name in names)
    if not count and options.pool is None and label in names:
        command = pools.command_line(options, "sizes", str(label), "--forget")
        raise ValueError(f"{label} is a pool and no label; to forget its sizes: {command}")
    if options.json:
        output.write(json.dumps({"forgotten": count}) + "\n")
    elif label is not None and not count:
        output.say(f"No size has been learned for {label!r}. To see the labels: {pools.command_line(options, 'sizes')}")
    else:
        output.say(f"Forgot {count} {'size' if count == 1 else 'sizes'}.")
    return 0


def _table(kinds: list[dict[str, Any]]) -> Iterator[str]:
    longest = max(columns.width(columns.shown(kind["label"])) for kind in kinds)
    for_label = max(min(longest, columns.room() - _BESIDE_THE_LABEL), len("LABEL"))
    yield f"{kinds[0]['pool']}:"
    yield f"  {'LABEL':{for_label}} {'SIZE':>9} {'PEAK':>9} {'RUNS':>5}"
    for kind in kinds:
        label, peak = kind["label"], size(kind["peak"]) if kind["peak"] else "unknown"
        # `--forget` needs all of it.
        if columns.width(columns.shown(label)) > for_label:
            yield from columns.wrapped(label, "  ", "    ", columns.room())
            label = ""
        yield (
            f"  {columns.fitted(label, for_label)} {size(kind['size']):>9} {peak:>9} {kind['runs']:>5}"
            + "  new" * kind["new"]
        )
    if any(kind["new"] for kind in kinds):
        note = "Until a new kind has had 3 runs, each job of it takes at least 60% of the memory."
        yield from columns.wrapped(note, "  ", "  ", columns.room())
