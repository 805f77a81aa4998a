import json
import platform
import statistics

import psutil

COLUMNS = ("Limiter", "Work", "On", "acquire µs", "p99 µs", "cycle µs", "acquire, of a spawn", "cycle, of a spawn")


def table(columns, rows):
    rows = [columns, ["---"] * len(columns), *rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


class Report:
    """The figures of one run, as Markdown."""

    def __init__(self):
        self.admissions = []
        self.ratios = []
        self.others = []
        # For compare.py: each figure as one number, of which less is better.
        self.costs = {}

    @staticmethod
    def place(folder):
        return "tmpfs" if folder.is_relative_to("/dev/shm") else "disk"

    def add_ratio(self, case, against, folder, times, yardstick):
        took, on = statistics.median(times), self.place(folder)
        self.ratios.append({"case": case, "against": against, "on": on, "ratio": took / yardstick})
        figure = f"{took / yardstick:.2f} times: {took:,.0f} against {yardstick:,.0f} µs"
        self.add(f"{case}, against {against}, {on}", figure, took / yardstick, "times")

    def add_admissions(self, limiter, work, folder, figures):
        on = self.place(folder)
        self.admissions.append({"limiter": limiter, "work": work, "on": on, **figures})
        for part in ("acquire", "cycle"):
            self.costs[f"{part}, {work}, {on} (µs)"] = figures[part]["median"]

    def add_size(self, name, process):
        size = process.memory_info().rss / 2**20
        if f"the size of {name} (MiB)" not in self.costs:
            self.add(f"the size of {name}", f"{size:,.0f} MiB", size, "MiB")

    def add(self, case, figure, cost, unit):
        self.others.append((case, figure))
        self.costs[f"{case} ({unit})"] = cost

    def text(self):
        rows = [
            (
                *(row[name] for name in ("limiter", "work", "on")),
                *(f"{time:,.0f}" for time in (*row["acquire"].values(), row["cycle"]["median"])),
                *(f"{row[part]['median'] / row['spawn']:.1%}" for part in ("acquire", "cycle")),
            )
            for row in self.admissions
        ]
        machine = f"{platform.platform()}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
        tables = [table(("Case", "Figure"), self.others), *([table(COLUMNS, rows)] if rows else [])]
        return "\n".join(["", f"{machine}\n", *tables, ""])

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.ratios))
        path.with_suffix(".md").write_text(self.text())
