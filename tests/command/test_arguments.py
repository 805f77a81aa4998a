"""Help, mistakes, and numbers as people type them."""

import shlex
import shutil
import subprocess
import sysconfig

import pytest
from spawngate import __version__
from spawngate._cli import arguments
from spawngate._native import typed
from support.waiting import eventually

from .tools import COMMAND, HOSTILE, NOTHING, is_inert, spawngate


def test_the_script_is_installed():
    script = shutil.which("spawngate", path=sysconfig.get_path("scripts"))
    assert subprocess.check_output([script, "--version"], text=True) == f"spawngate {__version__}\n"


@pytest.mark.parametrize("command", [[], ["run"], ["status"], ["limit"], ["pause"], ["resume"], ["doctor"]], ids=str)
def test_help_has_an_example_that_is_a_valid_command(command):
    text = spawngate(*command, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    examples = [shlex.split(line) for line in text.partition("\nexample:\n")[2].splitlines()]
    assert examples
    for example in examples:
        assert example[: len(command) + 1] == ["spawngate", *command]
        if example[1] == "run":
            spawngate(*example[1 : example.index("--")], *NOTHING)
        else:
            assert arguments.parse(example[1:]).subcommand == example[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name a command"),
        (["stats"], "invalid choice"),
        (["run", "--"], "name the program"),
        (["run", "--time", "3", "true"], "--time (see spawngate run --help)"),
        (["run", "--pool", "", "true"], "pool must be 1 to 64"),
        (["run", "--limit", "2", "--weight", "3", "true"], "the cap of 2"),
        (["run", "--intent", "auto", "true"], "automatic-restore"),
        (["run", "--label", "x" * 257, "true"], "at most 256 characters"),
        (["run", "--orca", "--pool", "jobs", "true"], "the pool is terminals"),
        (["run", "--limit"], "argument --limit: expected one argument"),
        (["run", "--limit", "-1", "true"], "argument --limit: must be a whole number from 1 to 4096"),
        (["run", "--limit", "cpu", "true"], "write cpus"),
        (["run", "--pool", "a", "--pool", "b", "true"], "argument --pool: given twice, as 'a' and 'b'"),
        (["run", "--memory=1G", "--memory", "2G", "true"], "argument --memory: given twice"),
        (["pause", "--pool", "a", "--pool", "b"], "argument --pool: given twice"),
        (["budget", "jobs", "--live", "1", "--live", "2"], "argument --live: given twice"),
        (["run", "--no-wait=1", "true"], "ignored explicit argument '1'"),
        (["run", "--jobs", "4..2", "true"], "the lower first"),
        (["run", "--jobs", "1-4", "true"], "as in 1..4"),
        (["run", "--jobs", "3..4", "--limit", "2", "true"], "the cap of 2"),
        (["run", "--jobs", "2", "--weight", "2", "true"], "not allowed with"),
        (["run", "--on-ledger-error", "fail", "true"], "choose from 'local', 'raise'"),
        (["run", "--orca", "--follow-group", "true"], "cannot be used with --orca"),
        (["run", f"--{HOSTILE}", "true"], "unrecognized"),
        (["status", "jobs", "--pool", "other"], "unrecognized arguments: jobs"),
        (["limit", "cpus"], "name the pool before the cap"),
        (["status", "--json", "--prometheus"], "not allowed with"),
        (["status", HOSTILE], "unrecognized"),
        (["status", "--pool", "../up"], "pool must be 1 to 64"),
        (["status", "--directory", ""], "directory must be a path"),
        (["limit", "8"], "name the pool before the cap"),
        (["limit", "jobs", "-1"], "from 1 to 4096"),
        (["limit", "jobs", "4", "--reset"], "not both"),
        (["pause"], "name the pool"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_mistake_gets_one_line_and_changes_nothing(words, cause, tmp_path):
    done = spawngate(*words, code=2)
    [line] = done.stderr.splitlines()
    assert line.startswith("spawngate: ")
    assert cause in line
    assert is_inert(line)
    assert done.stdout == ""
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_an_option_may_be_repeated_with_the_same_value():
    spawngate("run", "--pool", "a", "--quiet", "--pool", "a", "--quiet", *NOTHING, "--pool", "b")
    spawngate("wait", "--pool", "a", "--pool", "a")


def test_counts():
    for text in ("8", " 8\r\n", "+8", "008", "\uff18", "\u0668", "\u096e"):
        assert typed("cap", text) == 8
        assert "the cap of 8" in spawngate("run", "--limit", text, "--weight", "9", "true", code=2).stderr
    for text in ("", "0", "4097", "1,000", "1.000", "8.5", "1k", "0x10", "eight", "9" * 5000):
        with pytest.raises(ValueError, match="whole number from 1 to 4096"):
            typed("cap", text)


@pytest.mark.linux
@pytest.mark.parametrize(
    "text", ["90", "90.", "90s", "1.5m", "1.5 MIN", "90000ms", ".025h", "1m30s", "0h 1 min 30 secs"]
)
def test_times(jobs, start, clock, text):
    with jobs.acquire():
        job = start("run", "--timeout", text, "true", env=clock.env)
        eventually(lambda: jobs.status().waiting)
        clock.skip_to(75)
        assert "waiting for a slot" in job.stderr.readline()
        clock.skip_to(90)
        assert job.wait(10) == 75


@pytest.mark.parametrize(
    "text", ["", "-1", "1,5", "1:30", "nan", "inf", "1e3", "1m30", "30s1m", "1m1m", "m", "5 weeks"]
)
def test_what_is_no_time(text):
    assert "a time such as" in spawngate("run", "--timeout", text, "true", code=2).stderr


@pytest.mark.parametrize("name", [["jobs"], ["--pool", "jobs"], ["--pool=jobs"]])
def test_every_subcommand_takes_the_pool_as_a_word_or_as_an_option(name):
    assert spawngate("limit", *name, "4").stdout == "jobs: 4 (saved for this machine)\n"
    spawngate("pause", *name)
    assert spawngate("status", *name).stdout.startswith("jobs: 0 of 4 in use, PAUSED")
    spawngate("resume", *name)
    assert spawngate("doctor", *name).stdout.startswith("Nothing is wrong with jobs in")


@pytest.mark.unix
def test_it_finds_its_python_through_a_link_and_says_so_if_it_has_none(tmp_path):
    (tmp_path / "link").symlink_to(COMMAND[0])
    assert spawngate("status", command=[tmp_path / "link"], env={"PATH": ""}).stdout == "No pool is in use.\n"
    copy = [shutil.copy(COMMAND[0], tmp_path)]
    assert "needs the Python package" in spawngate("status", command=copy, env={"PATH": tmp_path}, code=127).stderr
    spawngate("run", "/bin/sh", "-c", "exit 3", command=copy, env={"PATH": ""}, code=3)
