"""What `memory="auto"` costs, and how near a batch comes to one whose sizes were declared."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from spawngate import Gate
from support import mixed_batch
from support.cgroups import MIB, anonymous_mib, inside, limit_memory, new_cgroup, oom_kills
from support.growers import Growers
from timing import SPAWNGATE, microseconds, time_of

PAGE = """<script>
    held = new Uint8Array({} << 20).fill(1);
    for (const end = Date.now() + 1000; Date.now() < end; );
</script>"""


@pytest.mark.parametrize("call", [pytest.param("acquire", marks=pytest.mark.headline), "gate.run", "spawngate run"])
def test_request(others, stack, timer, report, folder, call):
    others()
    gate = stack.enter_context(Gate("jobs"))
    for _ in range(20):
        gate.run(["sleep", "0.03"], memory="auto", label="kind")

    def timed(memory):
        slots = []
        if call == "spawngate run":
            return time_of(SPAWNGATE, "run", "--memory", memory, "--label", "kind", "/bin/true")()
        if call == "gate.run":
            return microseconds(lambda: gate.run(["/bin/true"], memory=memory, label="kind"))
        took = microseconds(lambda: slots.append(gate.acquire(memory=memory, label="kind")))
        slots[0].release()
        return took

    times = timer.against(lambda: timed("auto"), lambda: timed("64M"), 1000)
    report.add_ratio(f"`{call}` with a learned size", "a declared one", folder, *times)


def growing_jobs(stack, folder):
    """Returns the kinds, and the command for one."""
    growers, kinds = stack.enter_context(closing(Growers(folder / "growers"))), mixed_batch.KINDS
    return kinds, lambda kind: growers(kinds[kind]).command


def real_programs(stack, folder):
    if "WITH_BROWSERS" not in os.environ:
        pytest.skip("only in make browsers")

    def encode(size, frames):
        source = ["-f", "lavfi", "-i", f"testsrc=size={size}", "-frames:v", frames]
        return ["ffmpeg", "-nostdin", "-v", "error", *source, "-c:v", "libx264", "-threads", "2", "-f", "null", "-"]

    def browse(mib):
        (page := folder / f"{mib}.html").write_text(PAGE.format(mib))
        # Root cannot use its sandbox, and it is to reach no network.
        flags = ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
        own_profile = 'exec "$@" --user-data-dir="$(mktemp -d -p "$0")" 2>/dev/null'
        return ["sh", "-c", own_profile, folder, shutil.which("chromium"), *flags, page.as_uri()]

    kinds = {"240p": encode("426x240", "600"), "720p": encode("1280x720", "80"), "1080p": encode("1920x1080", "50")}
    kinds |= {"light page": browse(10), "heavy page": browse(500)}
    return kinds, kinds.get


def peak_alone(cgroup, command):
    """In MiB, by the kernel's figure for the cgroup."""
    peak = 0
    with subprocess.Popen([*inside(cgroup), *command], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, anonymous_mib(cgroup))
            time.sleep(0.005)
    return peak


@pytest.mark.uninterrupted
@pytest.mark.parametrize("jobs", [growing_jobs, real_programs])
def test_batch(folder, stack, timer, report, monkeypatch, jobs):
    monkeypatch.setenv("PATH", str(Path(SPAWNGATE).parent), prepend=os.pathsep)
    cgroup = stack.enter_context(new_cgroup("memory"))
    limit_memory(cgroup, mixed_batch.CGROUP_MIB)
    kinds, command_of = jobs(stack, folder)
    true_mib = {kind: peak_alone(cgroup, command_of(kind)) for kind in kinds}

    def batch(*memory_of):
        script, start = mixed_batch.script(kinds, command_of, *memory_of), time.monotonic()
        done = subprocess.run([*inside(cgroup), "sh", "-c", script], stdout=subprocess.PIPE)
        assert (len(done.stdout), oom_kills(cgroup)) == (mixed_batch.JOBS, 0)
        return time.monotonic() - start

    first = timer.once(batch)
    learned = json.loads(subprocess.check_output([SPAWNGATE, "sizes", "--json"]))["sizes"]
    second, declared = batch(), batch(lambda kind: f"{true_mib[kind] * 1.25:.0f}M")
    shown = ", ".join(f"{it['peak'] / MIB:.0f} of {true_mib[it['label']]:.0f}" for it in learned)
    figure = f"{second / declared:.2f} times: {second:.1f} against {declared:.1f} s, after a first of {first:.1f} s"
    case = f"a second batch of {jobs.__name__.replace('_', ' ')} with learned sizes, against declared ones"
    report.add(case, f"{figure}; no OOM kill; it learned peaks of {shown} MiB", second / declared, "times")
