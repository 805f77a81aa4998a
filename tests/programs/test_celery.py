"""Celery's prefork pool, on a Redis of the test's own."""

import shutil

import pytest
from support.waiting import eventually

from .rig import CALM, assert_is_paused_with_the_cure, connect, orphans

pytest.importorskip("celery")
pytest.importorskip("redis")
pytestmark = [pytest.mark.unix, pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")]


@pytest.mark.timeout(120)
def test_hard_time_limits_never_let_a_fourth_child_run(servers, folder, ffmpegs, make_gate, sleepers, monkeypatch):
    pool, log = make_gate("ffmpeg"), folder / "log"
    servers.start("redis-server", "--port", 0, "--unixsocket", folder / "redis", "--save", "")
    connect(folder / "redis").close()
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis+socket://{folder}/redis")
    options = ["--pool=prefork", "--concurrency=4", "--without-mingle", "--loglevel=info", f"--logfile={log}"]
    log.touch()
    servers.python("-m", "celery", "--app=careless_tasks", "worker", *options)

    def send(task, count):
        assert servers.python("-m", "careless_tasks", task, count).wait() == 0

    def logged(text):
        return log.read_text().count(text)

    # Nothing queues in the gate, so a worker forks as its task begins, and never as its time runs out.
    send("careless", 3)
    eventually(lambda: len(orphans(pool)) == 3, within=40)
    assert (logged("Hard time limit"), orphans(pool)) == (3, set(ffmpegs.running()))

    # The workers that took their place find the pool full.
    send("celery_tasks.convert", 6)
    eventually(lambda: logged("Retry in 1s: CapReached") >= 6)
    assert len(ffmpegs.started()) == 3

    # The example's task gets the one slot that comes free, and hangs until its own limit.
    sleepers.end(sleepers.take(ffmpegs.running()[0]))
    eventually(lambda: logged("Hard time limit") >= 4)
    ffmpegs.let_finish()
    eventually(lambda: logged("Hard time limit") + logged("succeeded") == 9)
    assert (len(ffmpegs.started()), ffmpegs.peak()) == (9, 3)
    eventually(lambda: pool.status().in_use == 0)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("has_hook", [True, False], ids=["the recipe", "without its hook"])
def test_an_orderly_stop_is_no_crash(servers, folder, ffmpegs, make_gate, monkeypatch, has_hook):
    servers.start("redis-server", "--port", 0, "--unixsocket", folder / "redis", "--save", "")
    connect(folder / "redis").close()
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis+socket://{folder}/redis")
    unhook = "" if has_hook else "celery.signals.worker_process_shutdown.disconnect(celery_restores.close_gate)"
    (folder / "tasks.py").write_text(f"{CALM}\nimport celery, celery_restores\napp = celery_restores.app\n{unhook}")
    options = ["--pool=prefork", "--concurrency=2", "--without-mingle"]
    worker = servers.python("-m", "celery", "--app=tasks", "worker", *options)
    ffmpegs.let_finish()
    assert servers.python("-c", "import celery_restores; celery_restores.convert.delay('a', 'b')").wait() == 0
    eventually(ffmpegs.started, within=40)
    worker.terminate()
    assert worker.wait() == 0
    assert_is_paused_with_the_cure(make_gate("ffmpeg", state_dir=folder / "state"), unless=has_hook)
