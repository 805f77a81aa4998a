"""Who may pass a request that waits for memory, in a real cgroup of 1000 MiB, of which 100 are the floor."""

import shlex
import subprocess
import time

import pytest
from support.cgroups import inside, limit_memory, oom_kills
from support.waiting import eventually

from .test_deadlock import REFUSED_WITHIN
from .test_run_nesting import RUN, cue
from .tools import HOLDER, NOTHING, PYTHON, pools

pytestmark = pytest.mark.linux


def using(mib, *step):
    """A program that fills so much, says so, and on a cue runs `step` and ends."""
    code = f"import subprocess, sys; held = b'x' * ({mib} << 20); print(flush=True); input()"
    return [*PYTHON, f"{code}; sys.exit(subprocess.call(sys.argv[1:]))", *(step or NOTHING)]


class Jobs:
    def __init__(self, cgroup, start):
        self.prefix, self._start = inside(cgroup), start

    def start(self, pool, memory, *words):
        return self._start("run", "--pool", pool, *(["--memory", memory] if memory else []), *words, prefix=self.prefix)

    def hold(self, pool, memory, *program):
        job = self.start(pool, memory, *(program or HOLDER))
        assert job.stdout.readline()
        return job

    def queue(self, pool, memory, *program):
        waiting = self.waiting()
        job = self.start(pool, memory, *(program or NOTHING))
        eventually(lambda: self.waiting() > waiting)
        return job

    def waiting(self):
        return sum(pool["waiting"] for pool in pools())


@pytest.fixture
def jobs(cgroup, start):
    limit_memory(cgroup, 1000)
    return Jobs(cgroup, start)


@pytest.mark.parametrize("pool", ["large", "other"])
def test_small_requests_pass_a_large_one_for_as_long_as_they_cannot_delay_it(jobs, pool):
    holder, large = jobs.hold("a", "400M"), jobs.queue("large", "700M", *HOLDER)
    jobs.hold(pool, "120M")
    delaying = jobs.queue(pool, "120M")
    assert jobs.start(pool, "20M", "--timeout=20", *NOTHING).wait() == 0
    holder.communicate()
    assert large.stdout.readline()
    assert delaying.poll() is None
    large.communicate()
    assert delaying.wait() == 0


def test_a_request_that_the_end_of_no_slot_can_help_holds_up_nobody(jobs):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*jobs.prefix, *using(400)], **pipes) as ungated:
        ungated.stdout.readline()
        large = jobs.queue("large", "800M")
        assert jobs.start("small", "300M", "--timeout=20", *NOTHING).wait() == 0
        ungated.communicate(b"\n")
    assert large.wait() == 0


@pytest.mark.parametrize("outer", [None, "450M"])
def test_a_nested_request_passes_a_waiter_that_needs_the_slot_around_it_to_end(jobs, outer):
    agent = jobs.hold("agents", outer, *using(400, *RUN, "--pool", "builds", "--memory", "250M", *NOTHING))
    large = jobs.queue("builds", "700M")
    assert (cue(agent).wait(), large.wait()) == (0, 0)


def test_nested_requests_do_not_starve_an_older_one(jobs):
    step = f"{shlex.join(RUN)} --pool builds --memory 400M sh -c 'echo; read cue'"
    agents = [jobs.hold("agents", "10M", "sh", "-c", f"{step}; {step}") for _ in range(2)]
    large = jobs.queue("encoders", "700M", *HOLDER)
    cue(agents[0])
    eventually(lambda: jobs.waiting() == 2)
    cue(agents[1])
    assert large.stdout.readline()
    eventually(lambda: jobs.waiting() == 2)
    large.communicate()
    assert [agent.communicate("\n") for agent in agents] == [("\n", "")] * 2


def test_nested_requests_wait_for_memory_that_a_third_slot_will_free(jobs, cgroup):
    third, fills = jobs.hold("jobs", None, *using(650)), [*PYTHON, "held = b'x' * (420 << 20)"]
    agents = [cue(jobs.hold("jobs", "10M", *using(0, *RUN, "--memory", "450M", *fills))) for _ in range(2)]
    eventually(lambda: jobs.waiting() == 2)
    time.sleep(REFUSED_WITHIN)
    assert jobs.waiting() == 2
    assert [job.wait() for job in (cue(third), *agents)] == [0] * 3
    assert oom_kills(cgroup) == 0
