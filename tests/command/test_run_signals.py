"""Each signal reaches a program under `spawngate run` once, from a process or from a terminal."""

import os
import shlex
import shutil
import signal

import pytest

from .tools import COMMAND, PYTHON

pytestmark = pytest.mark.unix

# It names each signal that it gets. XCPU comes after all the others that are pending, and ends it.
LISTEN = """
import os, signal
heard = [getattr(signal, "SIG" + name) for name in "HUP INT QUIT USR1 TERM WINCH XCPU".split()]
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
for number in heard:
    signal.signal(number, print)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGXCPU:
    print(signal.Signals(number).name, flush=True)
print("left", *[signal.Signals(number).name for number in signal.sigpending()], end=".")
"""


@pytest.mark.parametrize("send", [os.kill, getattr(os, "killpg", None)], ids=["to its pid", "to its group"])
def test_the_program_has_the_commands_pid_and_gets_each_signal_once(start, send):
    job = start("run", *PYTHON, LISTEN, start_new_session=True)
    assert job.stdout.readline() == f"ready {job.pid}\n"
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGTERM", "SIGWINCH", "SIGTERM"):
        send(job.pid, getattr(signal, name))
        assert job.stdout.readline() == f"{name}\n"
    job.send_signal(signal.SIGXCPU)
    assert job.communicate() == ("left.", "")


@pytest.mark.parametrize("name", ["SIGINT", "SIGQUIT", "SIGWINCH"])
def test_what_a_terminal_sends_arrives_once(terminal, name):
    screen = terminal(*COMMAND, "run", *PYTHON, LISTEN)
    screen.until(r"ready \d+\r")
    if name == "SIGWINCH":
        screen.resize(50, 132)
    else:
        screen.type({"SIGINT": "\x03", "SIGQUIT": "\x1c"}[name])
    screen.until(name)
    screen.process.send_signal(signal.SIGXCPU)
    assert screen.rest().strip() == "left."


def test_the_program_has_the_terminal_until_it_hangs_up(terminal):
    screen = terminal(*COMMAND, "run", "sh", "-c", 'stty size; read word </dev/tty; echo "got $word"; exec sleep 300')
    screen.until("24 80")
    screen.type("this\n")
    screen.until("got this")
    screen.hang_up()
    assert screen.process.wait() == -signal.SIGHUP


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("prelude", "keys"),
    [
        ("pass", "\x1a"),
        ("signal.signal(signal.SIGTSTP, lambda *_: signal.raise_signal(signal.SIGSTOP))", "\x1a"),
        ("input(); signal.raise_signal(signal.SIGTSTP)", "\n"),
    ],
    ids=["by default", "by its handler", "by itself"],
)
def test_a_shell_sees_the_job_stop_and_brings_it_back(terminal, jobs, prelude, keys):
    ready = "print('re' + 'ady', flush=True)"
    steps = [ready, prelude] if "input" in prelude else [prelude, ready]
    # Python would put off a handler until the line came, if its signal arrived just before a blocking read.
    await_line = "any(iter(lambda: select.select([0], [], [], 0.01)[0], None))"
    program = f"import select, signal; {'; '.join(steps)}; {await_line}; raise SystemExit(int(input()))"
    shell = terminal("bash", "--norc", "--noediting", "-i", env={"PS1": "prompt> ", "HISTFILE": os.devnull})
    shell.type(shlex.join([*COMMAND, "run", *PYTHON, program]) + "\n")
    shell.until("ready")
    shell.type(keys)
    shell.until("(?s)Stopped.*prompt> ")
    assert jobs.status().in_use == 1
    shell.type("fg; echo code $?\n7\n")
    shell.until("code 7")
