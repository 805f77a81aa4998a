"""A spawn that is cut short leaves its child counted or ended."""

import asyncio
import os
import signal

import psutil
import pytest
from support.processes import has_ended
from support.waiting import eventually

pytestmark = pytest.mark.unix

CHILDREN = "[child.pid for child in __import__('psutil').Process().children()]"


def uncounted(gate, pids):
    counted = {slot.pid for owner in gate.status().owners for slot in owner.slots}
    return [pid for pid in pids if pid not in counted and not has_ended(pid)]


def gather_until(daemon, helper, forks, then):
    """Starts 64 spawns at once, and runs `then` just after one of the forks."""
    command = "*SLEEP" if helper == "create_subprocess_exec" else "SLEEP"
    daemon.start(f"""
        import asyncio, signal, subprocess
        forked, real = [], subprocess.Popen.__init__
        def fork(self, *args, **options):
            real(self, *args, **options)
            forked.append(self)
            if len(forked) == {forks}:
                {then}
        subprocess.Popen.__init__ = fork
        async def main():
            return await asyncio.gather(*(gate.{helper}({command}) for _ in range(64)), return_exceptions=True)
        [type(it).__name__ for it in asyncio.run(main()) if isinstance(it, BaseException)]
    """)


@pytest.mark.parametrize(("helper", "most"), [("create_subprocess_exec", 1), ("spawn_pty_async", 0)])
def test_a_daemon_killed_during_a_gather_leaves_at_most_one_uncounted(make_gate, make_peer, sleepers, helper, most):
    daemon = make_peer()
    gather_until(daemon, helper, 20, "os.kill(os.getpid(), signal.SIGSTOP)")
    eventually(lambda: psutil.Process(daemon.pid).status() == psutil.STATUS_STOPPED)
    children = [sleepers.take(child.pid) for child in psutil.Process(daemon.pid).children()]
    running = [pid for pid in children if psutil.Process(pid).name() == "sleep"]
    gate = make_gate()
    assert (len(children), len(uncounted(gate, running))) == (20, most)
    daemon.kill()
    eventually(lambda: len(uncounted(gate, children)) <= most)


@pytest.mark.parametrize("helper", ["create_subprocess_exec", "spawn_pty_async"])
def test_a_gate_closed_during_a_gather_leaves_none_uncounted(make_gate, make_peer, sleepers, helper):
    daemon = make_peer()
    gather_until(daemon, helper, 20, "gate.close()")
    errors = daemon.result()
    children = [sleepers.take(pid) for pid in daemon.run(CHILDREN)]
    assert (errors, len(children), uncounted(make_gate(), children)) == (["GateClosed"] * 44, 20, [])


@pytest.mark.linux
@pytest.mark.parametrize("helper", ["popen", "spawn_pty"])
def test_ctrl_c_at_each_line_of_a_spawn_leaves_its_child_counted_or_ended(make_peer, helper):
    """A trace function stands in for the signal's handler, inside `subprocess` too."""
    steps, with_child = make_peer().run(f"""
        import gc, itertools, psutil, subprocess, warnings
        warnings.simplefilter("ignore", ResourceWarning)
        def running():
            return [it for it in psutil.Process().children() if it.status() != "zombie" and it.name() == "sleep"]
        gate.{helper}(["true"])
        traced, with_child = (os.path.dirname(sys.modules["spawngate"].__file__), subprocess.__file__), 0
        for step in itertools.count():
            count = itertools.count()
            def trace(frame, event, _):
                if not frame.f_code.co_filename.startswith(traced) or frame.f_code.co_name in ("__del__", "_cleanup"):
                    return None
                if event == "line" and next(count) == step:
                    raise KeyboardInterrupt
                return trace
            sys.settrace(trace)
            try:
                gate.{helper}(SLEEP)
            except KeyboardInterrupt:
                pass
            sys.settrace(None)
            children = psutil.Process().children()
            try:
                counted = {{slot.pid for slot in gate.status().owners[0].slots}}
                assert None not in counted and {{it.pid for it in running()}} <= counted, step
                with_child += bool(running())
            finally:
                for child in children:
                    child.kill()
                    child.wait()
            if next(count) <= step:
                break
        step, with_child
    """)
    assert steps > 50
    assert with_child > 1


def test_a_cancelled_spawn_counts_the_worker_that_its_child_has_started(make_gate, sleepers, tmp_path):
    gate, said = make_gate(limit=1), tmp_path / "worker"
    script = f"sleep 300 & echo $! >{said}.part; mv {said}.part {said}; wait"

    async def main():
        spawn = asyncio.create_task(gate.create_subprocess_exec("sh", "-c", script, follow_group=True))
        await asyncio.sleep(0)
        # The loop is busy meanwhile.
        eventually(said.exists)
        spawn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await spawn

    asyncio.run(main())
    worker = sleepers.take(int(said.read_text()))
    assert gate.status().in_use == 1
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: gate.status().in_use == 0)
