"""What only Windows does, or does in its own way."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command.tools import spawngate
from spawngate import CapReached, LedgerError
from support.processes import SLEEP
from support.waiting import eventually

pytestmark = pytest.mark.windows


def test_the_default_directory_owes_nothing_to_the_environment(make_peer, tmp_path):
    moved = dict.fromkeys(("TEMP", "TMP", "USERPROFILE", "LOCALAPPDATA"), str(tmp_path))
    peer = make_peer(with_gate=False, env={"SPAWNGATE_DIR": None, **moved})
    # Settings create nothing, so the user's own folder stays untouched.
    ledger = peer.run("sys.modules['spawngate._native'].Settings('terminals').ledger")
    assert Path(ledger) == Path(os.environ["LOCALAPPDATA"], "Temp", "spawngate", "terminals")


def test_orcas_pool_is_where_node_puts_it(make_peer, tmp_path):
    peer = make_peer(with_gate=False, env={"TEMP": str(tmp_path), "TMP": str(tmp_path / "second")})
    peer.run("gate = Gate.orca(pressure=None)")
    peer.hold()
    entry = tmp_path / "orca-daemon-host-terminals" / f"{peer.run('os.getpid()')}.json"
    assert json.loads(entry.read_text())["terminals"] == 1


@pytest.mark.parametrize("pool", ["con", "nul", "com1"])
def test_a_pool_may_have_the_name_of_a_device(make_gate, pool):
    with make_gate(pool, on_ledger_error="raise").acquire(), pytest.raises(CapReached):
        make_gate(pool, limit=1).acquire()


def test_a_bare_name_is_looked_for_on_path_and_not_in_the_working_directory(tmp_path):
    for folder, code in (("checkout", 3), ("tools", 4)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool.bat").write_text(f"@exit {code}")
    options = {"cwd": tmp_path / "checkout", "env": {"PATH": f";{tmp_path / 'tools'};{os.environ['PATH']}"}}
    spawngate("run", "tool", code=4, **options)
    spawngate("run", r".\tool", code=3, **options)
    spawngate("run", "tool", code=127, cwd=tmp_path / "checkout")


def test_a_ledger_error_has_an_errno_and_not_the_number_that_windows_gave(make_gate, base):
    base.touch()
    with pytest.raises(LedgerError, match="not a directory") as caught:
        make_gate(on_ledger_error="raise")
    assert (caught.value.errno, caught.value.path) == (errno.ENOTDIR, str(base))


def test_a_gate_whose_entry_is_kept_open_says_so_and_rejoins(make_gate, ledger):
    gate = make_gate()
    [entry] = ledger.glob("*.held")
    # Python opens a file without letting anyone replace it.
    with entry.open():
        slot = gate.acquire()
        assert not gate.status().shared
    other = make_gate()
    eventually(lambda: other.status().in_use == 1)
    slot.release()


@pytest.mark.timeout(25)  # Less than a waiter's longest sleep.
def test_ctrl_c_ends_a_wait(make_gate, make_peer):
    gate, peer = make_gate(), make_peer(limit=1)
    peer.run("""
        import signal, threading
        def interrupt():
            main = threading.main_thread().ident
            while sys._current_frames()[main].f_code.co_name != "sleep":
                time.sleep(0.01)
            signal.raise_signal(signal.SIGINT)
    """)
    with gate.acquire():
        assert (
            peer.run("""
            threading.Thread(target=interrupt).start()
            try:
                gate.acquire(wait=True)
            except KeyboardInterrupt:
                waiting = gate.status().waiting
            waiting
        """)
            == 0
        )


@pytest.mark.parametrize("daemon_dies", [False, True])
def test_follow_group_counts_a_browser_whose_wrapper_has_ended(make_gate, make_peer, sleepers, daemon_dies):
    gate, peer = make_gate(), make_peer()
    wrapper = [sys.executable, "-I", "-c", f"import subprocess as s; print(s.Popen({SLEEP}, stdout=s.DEVNULL).pid)"]
    browser = sleepers.take(peer.run(f"int(gate.run({wrapper}, stdout={subprocess.PIPE}, follow_group=True).stdout)"))
    if daemon_dies:
        peer.kill()
    assert gate.status().in_use == 1
    sleepers.end(browser)
    eventually(lambda: gate.status().in_use == 0)


def test_spawn_pty_names_what_to_use_instead_and_holds_nothing(make_gate):
    gate = make_gate()
    with pytest.raises(NotImplementedError, match="use popen"):
        gate.spawn_pty(SLEEP)
    assert gate.status().in_use == 0


def test_a_shim_is_a_copy_that_gives_its_tool_a_fixed_share(tmp_path, monkeypatch):
    # cmd ignores the options that it does not know.
    shutil.copy(os.environ["COMSPEC"], tmp_path / "make.exe")
    monkeypatch.setenv("PATH", f"{tmp_path / 'shims'};{tmp_path}", prepend=os.pathsep)
    monkeypatch.setenv("SPAWNGATE_CPUS", "3")
    spawngate("shims", "install", tmp_path / "shims")
    for options, jobs in ((["-j8"], ["SPAWNGATE_JOBS=3"]), ([], [])):
        shown = spawngate(*options, "/c", "set & exit 7", command=[tmp_path / "shims/make.exe"], code=7).stdout
        assert [line for line in shown.splitlines() if line.startswith("SPAWNGATE_JOBS=")] == jobs
    spawngate("shims", "remove", tmp_path / "shims")
    assert os.listdir(tmp_path / "shims") == []
