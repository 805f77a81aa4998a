"""From no history, in a real cgroup. All sizes are a third of those in benches/test_learning.py, to be quick."""

import os
import subprocess
import sysconfig

import pytest
from support import mixed_batch
from support.cgroups import MIB, inside, limit_memory, oom_kills

from .test_learning import sizes

pytestmark = pytest.mark.linux

KINDS = {
    name: job._replace(mib=job.mib // 3, late=job.late / 3, grows=job.grows / 3, stays=0.3)
    for name, job in mixed_batch.KINDS.items()
}


def test_no_job_is_killed_and_every_kind_is_learned(cgroup, growers, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    limit_memory(cgroup, 600)
    script = mixed_batch.script(KINDS, lambda kind: growers(KINDS[kind]).command)
    done = subprocess.run([*inside(cgroup), "sh", "-c", script], capture_output=True, text=True)
    assert (len(done.stdout), done.stderr, oom_kills(cgroup)) == (mixed_batch.JOBS, "", 0)
    learned = {label: (it["peak"] / MIB, it["runs"]) for label, it in sizes().items()}
    assert learned == {name: (pytest.approx(job.mib, abs=8), 6) for name, job in KINDS.items()}
