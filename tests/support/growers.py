"""Jobs that take their time to use their memory, and a batch of them."""

import sys
import uuid
from pathlib import Path
from typing import NamedTuple

from .processes import has_ended
from .waiting import eventually


class Job(NamedTuple):
    mib: int
    children: int = 0
    late: float = 0
    grows: float = 0
    stays: float = 120


# Twice what fits at once would start in the first second, if only free memory were checked.
CGROUP_MIB, UNGATED = 1200, Job(250)
BATCH = [
    Job(mib, children=3 * (number % 3 == 1), late=1.5 * (number % 4 == 2), grows=2)
    for number, mib in enumerate([190, 120, 300, 60, 190, 60, 120, 300, 190, 120] * 2)
]


class Grower:
    def __init__(self, name, job):
        self._name, self.job = name, job
        self.command = [sys.executable, "-IS", str(Path(__file__).with_name("grower_main.py")), name, *map(str, job)]

    def _read(self, suffix):
        path = Path(self._name + suffix)
        return path.read_text() if path.exists() else ""

    @property
    def pid(self):
        """None until it has started."""
        return int(self._read(".started") or 0) or None

    def has_grown(self):
        return len(self._read(".grown")) == max(self.job.children, 1)

    def end(self):
        Path(f"{self._name}.end").touch()
        eventually(lambda: has_ended(self.pid))


class Growers:
    """Each ends by itself when this does."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder, self._count = folder, 0

    def __call__(self, job):
        self._count += 1
        return Grower(str(self._folder / str(self._count)), job)

    def close(self):
        # In one step, since jobs still start and write in it.
        self._folder.rename(f"{self._folder}-{uuid.uuid4().hex}")
