"""`spawngate run --memory`, and memory in `spawngate status`."""

import re
import shlex
import sys

import pytest
from support.waiting import eventually

from .namespaces import SANDBOX, needs_namespaces
from .test_run_nesting import RUN, cue, detached
from .test_status_formats import metrics
from .tools import COMMAND, HOLDER, HOSTILE, NOTHING, PYTHON, files_in, is_inert, pools, spawngate, unwrapped

MIB = 2**20
SIZE = r"[\d.]+ [MG]iB"
FILLS = [*PYTHON, "import sys; held = b'x' * (100 << 20); print(flush=True); sys.stdin.read()"]


def memory(size):
    return ["--memory", f"{size}B"]


def test_it_waits_for_the_promises_of_other_pools_and_leaves_nothing(start, share, base):
    holder = start("run", "--pool", "encoders", *memory(share(0.6)), *HOLDER)
    holder.stdout.readline()
    waiter = start("run", *memory(share(0.6)), *PYTHON, "print('ran')")
    eventually(lambda: pools("jobs")[0]["waiting"])
    spawngate("run", "--no-wait", *NOTHING)
    assert waiter.poll() is None
    holder.communicate()
    assert waiter.communicate() == ("ran\n", "")
    eventually(lambda: not files_in(base))


@pytest.mark.parametrize("how", [["--no-wait"], ["--timeout", "0.3"], ["--no-wait", "--intent", "automation"]])
def test_a_refusal_is_one_line_in_sizes_that_a_person_reads(make_gate, share, how):
    with make_gate("encoders", name=HOSTILE).acquire(memory=share(0.6), label="film"):
        said = spawngate("run", *how, *memory(share(0.6)), *NOTHING, code=75).stderr
    advice = "; to wait for it, leave out --no-wait" * ("--no-wait" in how)
    expected = rf"{SIZE} of memory is needed, and {SIZE} is free: .*promises: {SIZE} to a.* in encoders{advice}\n"
    assert re.fullmatch(f"spawngate: {expected}", said)
    assert is_inert(said)


def test_more_than_could_ever_fit_is_a_mistake(base):
    said = spawngate("run", "--memory", "500T", *NOTHING, code=2).stderr
    assert re.fullmatch(rf"spawngate.*memory must be at most {SIZE}, .* not 500 TiB.*\n", said)
    assert files_in(base) == []


@pytest.mark.unix
def test_at_a_terminal_it_says_what_it_waits_for(terminal, make_gate, share):
    with make_gate("encoders", name="render").acquire(memory=share(0.6)):
        screen = terminal(*COMMAND, "run", *memory(share(0.6)), "echo", "ran")
        assert re.match(rf"spawngate: waiting for {SIZE} of memory; {SIZE} is free: .* to render ", screen.until("\n"))
    assert screen.rest() == "ran\r\n"


@pytest.mark.parametrize("pool", ["jobs", "other"])
def test_a_borrower_takes_from_its_lenders_promise_first(start, share, pool):
    outer = share(0.7)
    job = start("run", *memory(outer), *RUN, "--pool", pool, "--no-wait", *memory(share(0.6)), *HOLDER)
    assert job.stdout.readline()
    found = pools()[0]["memory"]
    assert found["promised"] + found["used"] == outer


def test_a_borrower_that_needs_more_adds_only_the_rest(start, share):
    inner = share(0.8)
    job = start("run", *memory(share(0.5)), *RUN, "--no-wait", *memory(inner), *HOLDER)
    assert job.stdout.readline()
    assert inner - 50 * MIB < pools()[0]["memory"]["promised"] <= inner


def test_a_python_gate_borrows_memory_too(share):
    step = f"import spawngate; spawngate.Gate('other').acquire(memory={share(0.6)})"
    spawngate("run", *memory(share(0.7)), sys.executable, "-c", step)


@pytest.mark.unix
def test_a_detached_job_spends_none_of_the_promise_of_the_slot_that_started_it(start, share):
    step = shlex.join([*RUN, "--pool", "other", "--no-wait", *memory(share(0.6)), *NOTHING])
    job = start("run", *memory(share(0.7)), "sh", "-c", detached(f"{step}; echo $?"))
    assert cue(job).stdout.readline() == "75\n"


@needs_namespaces
@pytest.mark.parametrize("pool", ["jobs", "other"])
def test_a_sandbox_inside_a_slot_borrows_its_memory(share, pool):
    spawngate("run", *memory(share(0.7)), *SANDBOX, *RUN, "--pool", pool, "--no-wait", *memory(share(0.6)), *NOTHING)


@needs_namespaces
def test_a_detached_sandbox_does_not(start, share):
    step = shlex.join([*SANDBOX, *RUN, "--no-wait", *memory(share(0.6)), *NOTHING])
    job = start("run", *memory(share(0.7)), "sh", "-c", detached(f"{step}; echo $?"))
    assert cue(job).stdout.readline() == "75\n"


@pytest.mark.parametrize("how", [["--no-wait"], ["--timeout", "20"]])
def test_waiters_for_memory_keep_no_slot_from_a_request_without_one(make_gate, start, share, how):
    jobs = make_gate("jobs", limit=4)
    with make_gate("other").acquire(memory=share(0.6)):
        waiters = [start("run", *memory(share(0.6)), *NOTHING) for _ in range(4)]
        eventually(lambda: jobs.status().waiting == 4)
        spawngate("run", *how, "--weight", "4", *NOTHING)
        jobs.acquire(weight=4, intent="automation").release()
    assert [waiter.wait() for waiter in waiters] == [0] * 4


def test_a_waiter_whose_memory_has_come_takes_its_place_by_its_age(jobs, make_gate, start, share):
    with make_gate("other").acquire(memory=share(0.6)):
        older = start("run", *memory(share(0.6)), *HOLDER)
        eventually(lambda: jobs.status().waiting == 1)
        slot = jobs.acquire()
        start("run", *HOLDER)
        eventually(lambda: jobs.status().waiting == 2)
    slot.release()
    assert older.stdout.readline()
    assert jobs.status().waiting == 1


def test_status_shows_each_slots_use_and_peak_in_every_format(start):
    start("run", "--memory", "300M", "--label", "film", *FILLS).stdout.readline()
    [pool] = pools("jobs")
    [slot] = pool["owners"][0]["slots"]
    assert 100 * MIB < slot["memory_used"] <= slot["memory_peak"] < 125 * MIB
    assert (slot["memory"], pool["memory"]["used"]) == (300 * MIB, slot["memory_used"])
    assert pool["memory"]["promised"] == 300 * MIB - slot["memory_used"]

    screen = spawngate("status").stdout
    assert max(map(len, screen.splitlines())) <= 80
    assert re.search(r"memory: 1\d\d MiB used of 300 MiB, peak 1\d\d MiB", screen)
    assert re.search(rf"{SIZE} free for new jobs; {SIZE} available, 1\d\d MiB promised", unwrapped(screen))

    found = {series[0]: value for series, value in metrics().items()}
    assert found["slot_memory_bytes"] == found["memory_promised_bytes"] + found["memory_used_bytes"] == 300 * MIB
    assert 100 * MIB < found["slot_memory_used_bytes"] <= found["slot_memory_peak_bytes"]
    assert found["memory_available_bytes"] > found["memory_free_bytes"] > 0


def test_slots_with_one_label_have_a_series_each(jobs, make_gate):
    gate = make_gate(name="host")
    with gate.acquire(memory="1M", label="tab"), gate.acquire(memory="2M", label="tab"):
        found = {series[2:]: value for series, value in metrics().items() if series[0] == "slot_memory_bytes"}
    assert found == {("host", "tab", "1"): MIB, ("host", "tab", "2"): 2 * MIB}


@needs_namespaces
def test_a_size_is_learned_from_jobs_whose_helpers_end_with_their_sandboxes(start, clock):
    sandbox = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    for _ in range(3):
        job = start("run", "--memory=auto", "--label=job", *HOLDER, prefix=sandbox)
        job.stdout.readline()
        # When the first process of a pid namespace ends, the kernel kills the others.
        job.communicate()
    clock.skip_to(61)
    assert '"runs": 3, "new": false' in spawngate("sizes", "--json", env=clock.env).stdout
