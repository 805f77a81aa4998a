"""Draws the chart of docs/performance.md: chart.py FIGURES.json CHART.svg"""

import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

COLOURS = {"disk": "#c2410c", "tmpfs": "#64748b"}
PANELS = {
    "A process, against the plain call": ["gate.popen", "gate.run", "gate.create_subprocess_exec"],
    "A terminal, against ptyprocess": [
        "spawn_pty, a small process",
        "spawn_pty, a 1 GiB heap",
        "spawn_pty_async, a 1 GiB heap",
    ],
    "A queue, against a semaphore or xargs": [
        "4 processes at cap 2 with 1 ms jobs",
        "48 processes at cap 2 with 1 ms jobs",
        "150 queued commands of 20 ms at cap 4",
    ],
}


def draw(axes, title, cases, ratios):
    for offset, (on, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        places = [row + offset for row in range(len(cases))]
        bars = axes.barh(places, [ratios[case, on] for case in cases], 0.38, color=colour, label=on)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize="small", bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(cases)), cases)
    axes.set_title(title, loc="left")
    axes.invert_yaxis()


def main(figures, chart):
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False})
    ratios = {(row["case"], row["on"]): row["ratio"] for row in json.loads(Path(figures).read_text())}
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplots(len(PANELS), sharex=True, height_ratios=[len(cases) for cases in PANELS.values()])
    for axes, (title, cases) in zip(panels, PANELS.items(), strict=True):
        draw(axes, title, cases, ratios)
    panels[0].legend(frameon=False)
    panels[-1].set_xlabel("time with spawngate, as a multiple of the time without (less is better)")
    figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
