"""Learned sizes under cgroup v2, on a machine of 2 GiB with no swap."""

import json
import time
from pathlib import Path

from check_memory import oom_kills
from support import mixed_batch
from support.growers import Growers
from units import run

MIB = 2**20


def test_a_batch_from_no_history_ends_without_a_kill():
    folder, kinds, kills = Path("/var/tmp/growers"), mixed_batch.KINDS, oom_kills()
    growers = Growers(folder)
    folder.chmod(0o777)

    def batch(*memory_of):
        script = mixed_batch.script(kinds, lambda kind: growers(kinds[kind]).command, *memory_of)
        start, ended = time.monotonic(), run(script, MemoryMax=f"{mixed_batch.CGROUP_MIB}M")
        assert (len(ended), oom_kills()) == (mixed_batch.JOBS, kills)
        return time.monotonic() - start

    first, second, declared = batch(), batch(), batch(lambda kind: f"{kinds[kind].mib * 1.25}M")
    peaks = {it["label"]: it["peak"] // MIB for it in json.loads(run("spawngate sizes --json"))["sizes"]}
    print(f"first {first:.0f} s, second {second:.0f} s, declared {declared:.0f} s; peaks in MiB: {peaks}")
    assert all(0.8 < peaks[name] / job.mib < 1.25 for name, job in kinds.items())
