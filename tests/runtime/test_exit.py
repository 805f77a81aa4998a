"""Gates close last, and quietly. In all but one case, daemon threads hold slots and wait for them to the very end."""

import subprocess
import sys
from pathlib import Path

import pytest
from faults.checks import files_in

from .observing import TIMEOUT, expect

HANDLERS = ["earlier handler", "later handler", "first use in a handler"]
OTHERS = ["never", "last thread", "joining workers"]
CASES = [
    *(("main", when) for when in HANDLERS + OTHERS),
    *(("spawn", when) for when in HANDLERS[:1] + OTHERS),
    # These children end by `os._exit`, and most versions of Python run no handlers in them.
    *(pytest.param(where, when, marks=pytest.mark.unix) for where in ("fork", "forkserver") for when in OTHERS),
]


@pytest.mark.parametrize(("where", "when"), CASES)
def test_a_gate_works_and_counts_until_its_process_ends(make_gate, base, tmp_path, where, when):
    script, errors = Path(__file__).with_name("exiting_main.py"), tmp_path / "stderr"
    # Development mode shows every warning, but that of forking beside threads is not about us.
    command = [sys.executable, "-X", "dev", "-W", "ignore:This process", script, where, when, tmp_path]
    with errors.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as program:
        try:
            expect(lambda: (tmp_path / "lingering").exists() or program.poll() is not None, "it never got to its exit")
            with make_gate() as witness:
                in_use = witness.status().in_use
        finally:
            (tmp_path / "go").touch()
            try:
                program.wait(TIMEOUT)
            finally:
                program.kill()
    assert (in_use, errors.read_text(), program.returncode) == (1, "", 0)
    if where == "main":
        assert files_in(base) == []
    assert files_in(tmp_path / "state") == []
    status = make_gate(state_dir=tmp_path / "state").status()
    assert (status.in_use, status.pauses, make_gate("busy").status().in_use) == (0, (), 0)


@pytest.mark.unix
def test_a_child_that_is_killed_while_its_threads_work_on_has_crashed(make_gate, make_peer, tmp_path):
    code = f"""
        import multiprocessing, threading
        def work_on(gate):
            threading.main_thread().join()
            os.kill(os.getpid(), 9)
        def target():
            gate = Gate(state_dir={str(tmp_path / "state")!r}, pressure=None)
            gate.acquire(intent="automation").release()
            threading.Thread(target=work_on, args=[gate]).start()
        child = multiprocessing.get_context("fork").Process(target=target)
        child.start(), child.join()
        child.exitcode
    """
    assert make_peer(with_gate=False).run(code) == -9
    assert make_gate(state_dir=tmp_path / "state").status().paused


def test_a_log_handler_that_is_still_at_work_does_not_spoil_the_exit(ledger):
    program = f"""if True:
        import logging, pathlib, threading, time, spawngate
        entered = threading.Event()
        def never_end(record):
            entered.set()
            while True:
                time.sleep(0.001)
        logging.getLogger("spawngate").addFilter(never_end)
        gate = spawngate.Gate(refresh=0.02)
        gate.acquire().release()
        pathlib.Path({str(ledger / "junk")!r}).touch()
        assert entered.wait(20)
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
