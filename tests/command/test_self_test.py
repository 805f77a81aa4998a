"""`spawngate doctor --self-test` passes here, and each of its trials fails on a product that is broken."""

import os
import re
import sys

import pytest
from spawngate import Gate
from spawngate._cli import rig, self_test, trials

from .tools import files_in, spawngate


def verdicts(report):
    return {name: verdict for verdict, name in re.findall(r"^(ok|skipped|FAILED) +(\S+)", report, re.M)}


@pytest.mark.timeout(180)
def test_it_passes_whatever_the_user_has_set_and_leaves_nothing(tmp_path, base):
    base.mkdir(0o700)
    own = {"SPAWNGATE_MAX_RACE": "9", "SPAWNGATE_MEMORY_FLOOR": "1000G"}
    report = spawngate("doctor", "--self-test", env=own)
    expected = dict.fromkeys(trials.TRIALS, "ok")
    expected |= {"terminal": "skipped"} if sys.platform == "win32" else {}
    assert verdicts(report.stdout) == expected
    assert report.stdout.startswith(spawngate("--version").stdout.strip())
    assert (report.stderr, files_in(tmp_path), os.listdir(base)) == ("", [], [])


def test_it_takes_no_pool():
    assert "pools of its own" in spawngate("doctor", "jobs", "--self-test", code=2).stderr


@pytest.fixture
def report_of(monkeypatch, tmp_path, capfd):
    def run(name, trial=None):
        monkeypatch.setattr(self_test, "TRIALS", {name: trial or trials.TRIALS[name]})
        assert self_test.main(str(tmp_path)) == 1
        report = capfd.readouterr().out
        assert verdicts(report) == {name: "FAILED"}
        return report

    return run


@pytest.mark.parametrize(
    ("name", "fault", "words"),
    [
        ("race", "gate = spawngate.Gate(directory=f'own-{{os.getpid()}}')", r"[1-9]\d* over the cap"),
        ("kill", "gate = spawngate.Gate('another')", "was not counted"),
        ("orphan", "import subprocess; gate.popen = subprocess.Popen", "once its daemon was killed"),
        ("wake-up", "say = print; print = lambda it: time.sleep(0.21) or say(it)", r"in \d{3,}\.\d ms"),
        ("memory", f"run = gate.popen; gate.popen = lambda _, **more: run({rig.IDLE!r}, **more)", "interpreter use"),
        ("kill", "raise SystemExit('its last words')", "ended before it answered\n +its last words"),
    ],
)
def test_a_daemon_that_breaks_a_promise_fails_its_trial(report_of, monkeypatch, name, fault, words):
    monkeypatch.setattr(rig, "_PRELUDE", f"{rig._PRELUDE}{fault}\n")
    assert re.search(words, report_of(name))


@pytest.mark.unix
def test_a_terminal_that_is_not_counted_fails(report_of, monkeypatch):
    spawn_pty = Gate.spawn_pty
    with Gate("another") as another:
        monkeypatch.setattr(Gate, "spawn_pty", lambda _, args: spawn_pty(another, args))
        assert "a terminal was not counted" in report_of("terminal")


def test_a_command_that_hangs_or_cannot_start_is_reported(report_of, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(self_test, "_LONGEST_SECONDS", 0.2)
        assert "no answer within" in report_of("command", lambda it: it.run(1, [*rig.IDLE[:3], "input()"]).hear())
    monkeypatch.setattr(rig, "_EXECUTABLE", tmp_path / "missing")
    assert "FileNotFoundError" in report_of("command")
