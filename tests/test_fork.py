import os

import pytest
from support.repeats import repeats
from support.waiting import eventually

pytestmark = pytest.mark.unix


def test_a_child_that_leaves_the_block_frees_nothing(make_gate, make_peer):
    gate, peer = make_gate(), make_peer()
    status = peer.run("""
        import atexit
        block = gate.acquire()
        with block:
            if (pid := os.fork()) != 0:
                status = os.waitpid(pid, 0)[1]
                seen = gate.status().in_use, Gate().status().in_use
        if pid == 0:
            block.started(os.getpid()); block.release(); gate.close(); atexit._run_exitfuncs(); os._exit(0)
        status, seen
    """)
    assert status == [0, [1, 1]]
    assert gate.status().in_use == 0


def test_a_child_is_a_new_owner_and_does_not_keep_its_parents_slots(make_gate, make_peer, sleepers):
    gate, peer = make_gate(), make_peer(name="family")
    peer.hold(2)
    child = peer.run("""
        gate.pause()
        if (pid := os.fork()) == 0:
            with gate.acquire(label=str(gate.status().paused)):
                time.sleep(300)
        pid
    """)
    sleepers.take(child)
    eventually(lambda: gate.status().in_use == 3)
    peer.kill()
    owner = gate.status().owners[0]
    assert (gate.status().in_use, owner.pid, owner.name, owner.slots[0].label) == (1, child, "family", "True")


@pytest.mark.parametrize("forks", [2, 0])
def test_a_daemon_that_closes_its_descriptors_loses_nothing(make_gate, make_peer, sleepers, tmp_path, forks):
    gate, peer, files = make_gate(), make_peer(), tmp_path / "files"
    files.mkdir()
    peer.start(f"""
        for _ in range({forks}):
            gate.acquire().release()
            if os.fork():
                os._exit(0)
            os.setsid()
        os.closerange(3, 1024)
        own = [open(f"{files}/{{number}}", "w") for number in range(20)]
        gate.run(["true"])
        with gate.acquire(label="before"):
            for file in own:
                print(end="mine", file=file, flush=True)
            with gate.acquire(label="after"):
                time.sleep(300)
    """)
    owner = eventually(lambda: (status := gate.status()).in_use == 2 and status.owners[0])
    sleepers.take(owner.pid)
    assert {file.read_text() for file in files.iterdir()} == {"mine"}
    assert len(os.listdir(files)) == 20


@pytest.mark.timeout(180)
def test_many_children_forked_beside_busy_threads_can_all_acquire(make_gate, make_peer):
    failures = make_peer().run(f"""
        import signal, threading
        sys.setswitchinterval(0.0002)
        def churn():
            while running:
                with gate.acquire() as slot:
                    slot.started()
                time.sleep(0.0001)
        running, failures = True, 0
        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range({repeats(1000)}):
            if (pid := os.fork()) == 0:
                try:
                    signal.alarm(30)
                    slot = gate.acquire()
                    os._exit(not gate.status().shared)
                finally:
                    os._exit(1)
            failures += os.waitpid(pid, 0)[1] != 0
        running = False
        for thread in threads:
            thread.join()
        failures
    """)
    assert (failures, make_gate().status().in_use) == (0, 0)
