"""`spawn_pty` starts its program through a launcher, which must not show."""

import asyncio
import errno
import os
import signal
import subprocess

import psutil
import pytest
from support.processes import SLEEP, has_ended, read_to_the_end
from support.waiting import eventually

pytestmark = pytest.mark.unix

ON_ITS_TERMINAL = ["sh", "-c", ": </dev/tty && exit 7"]


@pytest.fixture(autouse=True, params=["_spawngate_launcher", "_spawngate"])
def launcher(request, monkeypatch):
    """The command is the launcher of a daemon of 0.2. It uses the C library, as every launcher does on macOS."""
    from spawngate import _launcher

    monkeypatch.setattr(_launcher, "PATH", os.path.join(os.path.dirname(_launcher.PATH), request.param))


def finish(process, master):
    with process, open(master, "rb"):
        return process.communicate()[0] or process.returncode


def test_no_python_runs_after_the_fork(make_peer, tmp_path):
    code = f"""
        import asyncio
        os.register_at_fork(after_in_child=lambda: open({str(tmp_path / "ran")!r}, "w").close())
        async def main():
            return await (await gate.spawn_pty_async({ON_ITS_TERMINAL}))[0].wait()
        gate.spawn_pty({ON_ITS_TERMINAL})[0].wait(), asyncio.run(main())
    """
    peer = make_peer()
    assert (peer.run(code), (tmp_path / "ran").exists()) == ([7, 7], False)
    peer.run("gate.spawn_pty(['true'], preexec_fn=int)[0].wait()")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("options", [{}, {"preexec_fn": int}])
def test_under_uvloop(make_gate, options):
    uvloop, gate = pytest.importorskip("uvloop"), make_gate()

    async def main():
        process, master = await gate.spawn_pty_async(ON_ITS_TERMINAL, **options)
        code = await process.wait()
        os.close(master)
        with pytest.raises(FileNotFoundError):
            await gate.spawn_pty_async(["no-such-program"], **options)
        return code

    assert (uvloop.run(main()), gate.status().in_use) == (7, 0)


@pytest.mark.linux
@pytest.mark.parametrize("how", ["with the launcher", "with a preexec_fn", "without the launcher"])
def test_under_uvloop_the_master_ends_although_a_detached_job_runs_on(make_gate, sleepers, monkeypatch, how):
    uvloop, gate = pytest.importorskip("uvloop"), make_gate()
    if how == "without the launcher":
        monkeypatch.setattr("spawngate._launcher.PATH", "/no/launcher")
    shell = ["sh", "-c", "trap '' HUP; sleep 300 </dev/null >/dev/null 2>&1 & echo $!"]

    async def main():
        process, master = await gate.spawn_pty_async(shell, preexec_fn=int if how == "with a preexec_fn" else None)
        await process.wait()
        return master

    with open(uvloop.run(main()), "rb", buffering=0) as master:
        sleepers.take(int(master.readline()))
        read_to_the_end(master.fileno())


@pytest.mark.linux
@pytest.mark.parametrize("is_inherited", [False, True])
def test_the_programs_variables_for_the_loader_do_not_reach_the_launcher(make_gate, monkeypatch, is_inherited):
    variables = {"LD_PRELOAD": "/no/library.so", "LD_LIBRARY_PATH": "/no/folder", "PATH": os.defpath}
    if is_inherited:
        monkeypatch.setattr(os, "environ", variables)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    started = make_gate().spawn_pty(["env"], env=None if is_inherited else variables, **options)
    # The loader complains once for each program that it loads.
    assert finish(*started) == subprocess.run(["env"], env=variables, **options).stdout


@pytest.mark.parametrize("how", ["process_group", "setsid", "setpgrp"])
def test_asking_for_the_session_or_group_that_it_gets_anyway(make_gate, how):
    options = {how: 0} if how == "process_group" else {"preexec_fn": getattr(os, how)}
    assert finish(*make_gate().spawn_pty(ON_ITS_TERMINAL, **options)) == 7


def test_it_cannot_join_another_group(make_gate):
    with pytest.raises(ValueError, match="leads a session of its own, so process_group cannot be"):
        make_gate().spawn_pty(ON_ITS_TERMINAL, process_group=os.getpgrp())


def test_the_program_finds_its_pid_in_the_ledger(make_gate, ledger):
    look = ["sh", "-c", f'grep -q "\\"pid\\":$$[,}}]" {ledger}/.*.held {ledger}/*.held 2>/dev/null']
    gate = make_gate()
    assert [finish(*gate.spawn_pty(look)) for _ in range(20)] == [0] * 20


def test_the_program_never_runs_if_its_daemon_is_killed_before_it_is_counted(make_peer, sleepers, tmp_path):
    daemon = make_peer()
    daemon.start(f"""
        import signal, subprocess
        real = subprocess.Popen.__init__
        subprocess.Popen.__init__ = lambda *args, **options: real(*args, **options) or signal.pause()
        gate.spawn_pty(["touch", {str(tmp_path / "ran")!r}])
    """)
    (child,) = eventually(psutil.Process(daemon.pid).children)
    sleepers.take(child.pid)
    daemon.kill()
    eventually(lambda: has_ended(child.pid))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ("echo $0 $PWD", {"shell": True, "cwd": "/"}),
        (["echo $0 $1", "a b", ""], {"shell": True, "executable": "bash"}),
        (["another name", "-c", "echo $0"], {"executable": "sh"}),
        (["printf", "%s|", "--help", "", b"\xff"], {}),
        (["env"], {"env": {"ONLY": "this"}}),
        (["sh", "-c", "echo found"], {"cwd": "/bin", "env": {"PATH": ""}}),
        (["sh", "-c", "echo found"], {"cwd": "/bin", "env": {"PATH": "/nowhere::/etc/passwd"}}),
        (["sh", "-c", "echo found"], {"env": {"PATH": f"{'/long' * 1000}:/bin/", "OTHER_PATH": "/nowhere"}}),
        (["./sh", "-c", "umask"], {"cwd": "/bin", "umask": 0o27}),
        (["ls", "/dev/fd/"], {}),
        (["ls", "/dev/fd/"], {"close_fds": False}),
        (["ls", "/dev/fd/"], {"preexec_fn": int}),
        pytest.param(["grep", "^SigBlk\\|^SigIgn", "/proc/self/status"], {}, marks=pytest.mark.linux),
        pytest.param(["sh", "-c", "id -u; ls /dev/fd/"], {"user": 61001, "cwd": "/"}, marks=pytest.mark.root),
    ],
)
def test_the_program_sees_what_popen_would_give_it(make_gate, caplog, args, options):
    process, master = make_gate().spawn_pty(args, stdout=subprocess.PIPE, **options)
    assert (type(process), process.args) == (subprocess.Popen, args)
    assert finish(process, master) == subprocess.check_output(args, **options)
    assert not caplog.records


@pytest.mark.parametrize("mode", [None, 0o644, 0o755], ids=["missing", "not executable", "no #! line"])
@pytest.mark.parametrize("on_path", [False, True])
def test_a_program_that_cannot_run_raises_what_popen_would(make_gate, tmp_path, mode, on_path):
    gate, program = make_gate(), tmp_path / "program"
    if mode:
        program.write_text("true")
        program.chmod(mode)
    errors = []
    for start in (subprocess.Popen, gate.spawn_pty):
        with pytest.raises(OSError, match="program") as raised:
            start([program.name if on_path else program], env={"PATH": f"/nowhere:{tmp_path}:/bin"})
        errors.append((raised.type, raised.value.errno, os.fspath(raised.value.filename)))
    assert (errors[1], gate.status().in_use) == (errors[0], 0)


def test_an_errno_of_two_digits_is_raised_whole(make_gate):
    with pytest.raises(OSError, match="too long") as raised:
        make_gate().spawn_pty(["/long" * 1000])
    assert raised.value.errno == errno.ENAMETOOLONG


def test_without_its_launcher_it_starts_slowly_and_says_so_once(make_gate, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("spawngate._launcher.PATH", str(tmp_path / "gone"))
    monkeypatch.setattr("spawngate._launcher._has_warned", False)
    gate = make_gate()

    async def main():
        process, master = await gate.spawn_pty_async(ON_ITS_TERMINAL)
        with open(master, "rb"):
            return await process.wait()

    assert (finish(*gate.spawn_pty(ON_ITS_TERMINAL)), asyncio.run(main())) == (7, 7)
    (warning,) = caplog.messages
    assert "gone cannot be run" in warning


def test_closing_the_master_hangs_the_program_up(make_gate):
    process, master = make_gate().spawn_pty(SLEEP)
    os.close(master)
    assert process.wait() == -signal.SIGHUP


@pytest.mark.parametrize("is_async", [False, True])
def test_a_program_that_is_given_up_is_hung_up_before_it_is_waited_for(make_gate, monkeypatch, is_async):
    """On macOS the wait would never end. Here a killed process does not show that, so the order is watched."""
    from spawngate import _launcher, _pty

    gate, order = make_gate(), []
    let_go, hang_up, kill = _launcher.Launcher.let_go, _pty.Pty.hang_up, os.kill
    monkeypatch.setattr(_launcher.Launcher, "let_go", lambda it, **told: let_go(it, **told) or 1 / 0)
    monkeypatch.setattr(_pty.Pty, "hang_up", lambda it: order.append("hung up") or hang_up(it))
    monkeypatch.setattr(os, "kill", lambda *words: order.append("killed") or kill(*words))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(gate.spawn_pty_async(SLEEP)) if is_async else gate.spawn_pty(SLEEP)
    assert (order[0], gate.status().in_use) == ("hung up", 0)
