import json
import platform

import psutil

COLUMNS = ("Limiter", "Work", "On", "acquire µs", "p99 µs", "cycle µs", "acquire, of a spawn", "cycle, of a spawn")


def table(columns, rows):
    rows = [columns, ["---"] * len(columns), *rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


class Report:
    """The figures of one run, as Markdown."""

    def __init__(self):
        self.admissions = []
        self.others = []
        # For compare.py: each figure as one number, of which less is better.
        self.costs = {}

    def add_admissions(self, limiter, work, folder, figures, **details):
        on = "tmpfs" if folder.is_relative_to("/dev/shm") else "disk"
        self.admissions.append({"limiter": limiter, "work": work, "on": on, **details, **figures})
        for part in ("acquire", "cycle"):
            self.costs[f"{part}, {work}, {on} (µs)"] = figures[part]["median"]

    def add(self, case, figure, cost, unit):
        self.others.append((case, figure))
        self.costs[f"{case} ({unit})"] = cost

    def text(self):
        spawns = [row["spawn"] for row in self.admissions] or [0]
        rows = [
            (
                *(row[name] for name in ("limiter", "work", "on")),
                *(f"{time:,.0f}" for time in (*row["acquire"].values(), row["cycle"]["median"])),
                *(f"{row[part]['median'] / row['spawn']:.1%}" for part in ("acquire", "cycle")),
            )
            for row in self.admissions
        ]
        machine = f"{platform.platform()}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
        heading = f"{machine}. A spawn took {min(spawns):.0f} to {max(spawns):.0f} µs."
        return f"\n{heading}\n\n{table(COLUMNS, rows)}\n{table(('Case', 'Figure'), self.others)}\n"

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.admissions))
        path.with_suffix(".md").write_text(self.text())
