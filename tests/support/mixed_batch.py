"""Thirty jobs of five kinds, all given to `spawngate run` at once."""

import shlex
from random import Random

from .growers import Job

CGROUP_MIB = 1500
# Some grow late, or in their children.
KINDS = {
    "tiny": Job(40, grows=0.2, stays=0.6),
    "small": Job(120, grows=0.5, stays=0.6),
    "late": Job(200, late=1.5, grows=0.3, stays=0.6),
    "family": Job(300, children=3, late=0.5, grows=0.5, stays=0.6),
    "large": Job(750, grows=1, stays=0.6),
}
JOBS = 30


def script(kinds, command_of, memory_of=lambda kind: "auto"):
    """For a shell. It prints a line for each job that ends well."""
    order = Random(3).sample(list(kinds) * (JOBS // len(kinds)), JOBS)
    runs = (["spawngate", "run", "--quiet", "--label", it, "--memory", memory_of(it), *command_of(it)] for it in order)
    # A moment apart, so that every batch queues in the same order.
    return "".join(f"({shlex.join(map(str, run))} >/dev/null && echo) & sleep 0.02\n" for run in runs) + "wait\n"
