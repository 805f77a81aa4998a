"""A program under `spawngate run` starts and ends as it would by itself."""

import os
import signal
import subprocess

import pytest
from support.waiting import eventually

from .tools import BY_PYTHON, COMMAND, NOTHING, PYTHON, environment, files_in, logged, pools, spawngate


def test_streams_arguments_and_the_exit_code_pass_through():
    echo = "import sys; print(sys.stdin.read(), sys.argv[1:]); print('err', file=sys.stderr); sys.exit(42)"
    done = spawngate("run", "--", *PYTHON, echo, "--", "--help", "", "a b", input="in", code=42)
    assert (done.stdout, done.stderr) == ("in ['--', '--help', '', 'a b']\n", "err\n")


def test_options_after_the_program_are_the_programs():
    assert spawngate("run", *PYTHON, "import sys; print(*sys.argv[1:])", "--pool", "X").stdout == "--pool X\n"


@pytest.mark.parametrize("program", ["no-such-program", "./no/such", "", "make test"])
def test_a_program_that_is_not_found_is_127(program):
    assert f"spawngate: {program}: not found" in spawngate("run", "--", program, code=127).stderr
    assert pools()[0]["in_use"] == 0


@pytest.mark.unix
def test_a_file_must_be_executable_and_needs_no_interpreter_line(tmp_path):
    script = tmp_path / "script"
    script.write_text('echo "got $1"')
    assert "Permission denied" in spawngate("run", script, code=126).stderr
    spawngate("run", tmp_path, code=126)
    script.chmod(0o700)
    assert spawngate("run", "script", "this", env={"PATH": tmp_path}).stdout == "got this\n"


@pytest.mark.unix
@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "PIPE", "SEGV"])
def test_death_by_a_signal_is_death_by_that_signal(name, base):
    die = f"import os, signal; {name != 'KILL'} and signal.signal(signal.SIG{name}, signal.SIG_DFL)"
    number = getattr(signal, f"SIG{name}")
    done = spawngate("run", *PYTHON, f"{die}; os.kill(os.getpid(), {number})", code=-number, cwd=base.parent)
    assert done.stderr == ""
    assert pools()[0]["owners"] == []
    eventually(lambda: files_in(base) == [])


def ignore_and_block():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])


def assert_same_as_alone(command, env=None, **options):
    alone = subprocess.run(command, env=environment(env), capture_output=True, encoding="utf-8", **options)
    assert alone.stdout
    for way in (COMMAND, BY_PYTHON):
        assert spawngate("run", "--", *command, env=env, command=way, **options).stdout == alone.stdout


@pytest.mark.linux
def test_sigpipe_stays_ignored_if_the_caller_ignored_it():
    ask = ["grep", "^SigIgn", "/proc/self/status"]
    alone = subprocess.check_output(ask, restore_signals=False, preexec_fn=os.getpid, text=True)
    assert spawngate("run", *ask, restore_signals=False, preexec_fn=os.getpid).stdout == alone


@pytest.mark.linux
# Never None, with which subprocess may start one of the two by posix_spawn, and that ignores a signal of glibc's.
@pytest.mark.parametrize("prepare", [os.getpid, ignore_and_block], ids=["as usual", "changed"])
def test_ignored_and_blocked_signals_are_the_callers(prepare):
    assert_same_as_alone(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"], preexec_fn=prepare)


@pytest.mark.linux
@pytest.mark.parametrize("given", [None, "C", "POSIX", "C.UTF-8"])
def test_the_environment_is_the_callers_but_for_the_names_of_its_slots(given):
    assert_same_as_alone(["env", "-u", "SPAWNGATE_SLOTS"], env={"LC_ALL": None, "LANG": "C", "LC_CTYPE": given})


@pytest.mark.linux
@pytest.mark.parametrize("closed", [(), (0,), (0, 2)])
def test_descriptors_are_the_callers(closed):
    with open(os.devnull) as extra:
        listing = ["sh", "-c", "for n in $(seq 0 99); do test ! -e /proc/$$/fd/$n || echo $n; done"]
        assert_same_as_alone(listing, pass_fds=[extra.fileno()], preexec_fn=lambda: list(map(os.close, closed)))


@pytest.mark.unix
def test_it_runs_with_no_streams_at_all():
    spawngate("run", *NOTHING, preexec_fn=lambda: os.closerange(0, 3), env={"SPAWNGATE_MODE": "loud"})


@pytest.mark.unix
def test_a_pipe_ends_when_the_program_closes_it(start):
    reader, writer = os.pipe()
    job = start("run", *PYTHON, f"import os; os.close(1); os.close({writer}); os.read(0, 1)", pass_fds=[writer])
    os.close(writer)
    with open(reader) as extra:
        assert extra.read() == job.stdout.read() == ""
    assert job.poll() is None


@pytest.mark.linux
def test_bytes_that_are_no_text_pass_through(tmp_path):
    program = tmp_path / os.fsdecode(b"caf\xe9")
    program.write_text('#!/bin/sh\nprintf %s "$1" | od -An -tx1')
    program.chmod(0o700)
    assert spawngate("run", program, os.fsdecode(b"\xff")).stdout.strip() == "ff"


@pytest.mark.linux
def test_it_waits_and_runs_on_a_small_stack(jobs, start):
    small = ["sh", "-c", 'ulimit -s 64; exec "$@"', "sh"]
    with jobs.acquire():
        words = ["run", "--jobs", "1", "--memory", "10M"]
        job = start(*words, *COMMAND, *words, "sh", "-c", "ulimit -s", prefix=small)
        eventually(lambda: jobs.status().waiting)
    assert (job.communicate(), job.returncode) == (("64\n", ""), 0)
    eventually(lambda: [line["event"] for line in logged()].count("peak") == 2)


@pytest.mark.linux
def test_it_needs_no_library_that_the_programs_path_could_spoil(tmp_path):
    (tmp_path / "libgcc_s.so.1").write_text("junk")
    assert spawngate("run", "echo", "ran", env={"LD_LIBRARY_PATH": tmp_path}).stdout == "ran\n"
