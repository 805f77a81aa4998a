"""spawngate's own benchmarks for a wheel of the working tree and for a past release, as ratios.

The two builds take turns within each case, so both meet the same noise. Each round has new processes, since the
layout of one process's memory can favour it throughout.
"""

import argparse
import math
import statistics
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from compat import environment
from compat.releases import CACHE, RELEASES
from report import table
from turns import Run

WORSE = 1.10


def one_case(runs):
    costs = dict.fromkeys(runs)
    while unfinished := [run for run in runs if costs[run] is None]:
        for run in unfinished:
            costs[run] = run.take_turn()
    return costs


def one_round(pythons, keywords, number):
    """Each row's name, with its cost in the old build and in the new."""
    with closing(Run(pythons[0], keywords)) as old, closing(Run(pythons[1], keywords)) as new:
        cases = old.cases()
        if not cases or cases != new.cases():
            raise SystemExit(f"-k {keywords!r} picks no case, or the builds collect different ones")
        for turn in range(number, number + len(cases)):
            costs = one_case((old, new) if turn % 2 else (new, old))
            yield from ((name, (cost, costs[new][name])) for name, cost in costs[old].items())


def ratio(old, new):
    """A count can be 0, and noise can take a difference of two times below it."""
    return new / old if old > 0 else math.inf if new > old else 1.0


def row(name, pairs):
    ratios = [ratio(*pair) for pair in pairs]
    middle = statistics.median(ratios)
    costs = (statistics.median(side) for side in zip(*pairs, strict=True))
    figures = (f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}" for cost in costs)
    return name, *figures, f"{middle:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}", "WORSE" * (middle > WORSE)


def main():
    releases = {release.name: release for release in RELEASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--against", choices=releases, default=RELEASES[-1].name)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-k", default="", help="only these cases, as for pytest")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")

    # Installed alike, since an editable install starts and imports at another speed.
    pythons = releases[options.against].python("release"), environment.install(options.wheel, CACHE / "working-tree")
    pairs = defaultdict(list)
    for number in range(options.rounds):
        print(f"Round {number + 1} of {options.rounds}", file=sys.stderr)
        for name, pair in one_round(pythons, options.k, number):
            pairs[name].append(pair)

    rows = [row(*item) for item in pairs.items()]
    print(f"\n{table(('Case', options.against, 'Working tree', 'New/old', 'Spread', f'Over {WORSE:.2f}'), rows)}")
    worse = sum(bool(mark) for *_, mark in rows)
    print(f"{worse} of {len(rows)} are over {WORSE:.2f}, by the median of {options.rounds} rounds. Less is better.")


if __name__ == "__main__":
    main()
