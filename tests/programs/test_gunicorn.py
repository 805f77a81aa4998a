"""A gate made at import, in the master, and used by 4 forked workers with no hooks."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.waiting import eventually

from .rig import fetch, orphans, slots

pytest.importorskip("gunicorn")

pytestmark = pytest.mark.unix


@pytest.fixture
def clients():
    clients = ThreadPoolExecutor(8)
    yield clients
    clients.shutdown(wait=False)


@pytest.fixture
def serve(servers, folder):
    """Starts gunicorn, and gives a function that makes one request and returns its status."""

    def serve(module, *options, **variables):
        common = ["--preload", "--workers=4", f"--bind=unix:{folder}/socket"]
        servers.python("-m", "gunicorn", *common, *options, f"{module}:app", XDG_RUNTIME_DIR=str(folder), **variables)
        return lambda: fetch(folder / "socket")[0]

    return serve


def test_four_workers_run_three_children(serve, clients, ffmpegs):
    request = serve("web_app")
    hung = [clients.submit(request) for _ in range(3)]
    eventually(lambda: len(ffmpegs.running()) == 3)
    assert request() == 429
    ffmpegs.let_finish()
    statuses = [answer.result() for answer in hung + [clients.submit(request) for _ in range(30)]]
    assert set(statuses) <= {200, 429}
    assert statuses.count(200) == len(ffmpegs.started()) > 3
    assert ffmpegs.peak() == 3


def test_the_witness_sees_a_fourth_child_when_the_cap_allows_one(serve, clients, ffmpegs):
    request = serve("web_app", SPAWNGATE_MAX_FFMPEG="4")
    for _ in range(4):
        clients.submit(request)
    eventually(lambda: ffmpegs.peak() == 4)


def test_a_worker_that_times_out_in_run_takes_its_child_along(serve, ffmpegs, make_gate):
    pool, request = make_gate("ffmpeg"), serve("web_app", "--timeout=3")
    # Only one: the exit of another would wake the master, which then follows its SIGABRT with a SIGKILL at once.
    assert request() == 500
    assert (len(ffmpegs.started()), ffmpegs.running(), pool.status().in_use) == (1, [], 0)
    ffmpegs.let_finish()
    assert request() == 200


def test_children_of_killed_workers_still_count(serve, clients, ffmpegs, make_gate, sleepers):
    pool, request = make_gate("ffmpeg"), serve("web_app")
    for _ in range(3):
        clients.submit(request)
    # Only once each child is in the ledger: a kill before that is the stated exception to the cap.
    eventually(lambda: len(ffmpegs.running()) == 3 and {slot.pid for slot in slots(pool)} == set(ffmpegs.running()))
    for worker in [owner.pid for owner in pool.status().owners if owner.in_use]:
        sleepers.end(sleepers.take(worker))
    assert {answer.result() for answer in [clients.submit(request) for _ in range(4)]} == {429}
    assert (orphans(pool), ffmpegs.peak()) == (set(ffmpegs.started()), 3)


def test_children_of_workers_that_timed_out_still_count(serve, clients, ffmpegs, make_gate, sleepers):
    pool, request = make_gate("ffmpeg"), serve("careless_app", "--timeout=3")
    # Nothing queues, so a worker forks as its request begins, and never as its time runs out.
    for _ in range(3):
        clients.submit(request)
    eventually(lambda: len(orphans(pool)) == 3)
    assert orphans(pool) == set(ffmpegs.running())
    assert {answer.result() for answer in [clients.submit(request) for _ in range(12)]} == {429}

    sleepers.end(sleepers.take(ffmpegs.running()[0]))
    answers = [clients.submit(request) for _ in range(12)]
    eventually(lambda: len(ffmpegs.started()) == 4 and sum(answer.done() for answer in answers) >= 11)
    assert ffmpegs.peak() == 3
    ffmpegs.let_finish()
    eventually(lambda: not slots(pool))


@pytest.mark.root
def test_workers_that_lose_the_count_with_their_privileges_say_so_with_no_logging_set_up(serve, folder, ffmpegs, capfd):
    folder.chmod(0o777)
    # The master makes the directory, as root. The worker's user may be unable to read this Python's library.
    (folder / "main.py").write_text("import subprocess\nfrom web_app import app")
    request = serve("main", "--user=61001", "--group=61001", "--workers=1", SPAWNGATE_DIR=f"{folder}/ledger")
    ffmpegs.let_finish()
    request()
    said = capfd.readouterr().err
    assert f"RuntimeWarning: spawngate: the ledger cannot be used: {folder}/ledger" in said
    assert "only this gate's slots count" in said
