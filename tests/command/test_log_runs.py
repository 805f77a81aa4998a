"""What the log says of each long command, and how a part of the log is chosen or followed."""

import json
import os
import shutil
import signal
import time
from datetime import datetime

import psutil
import pytest
from support.waiting import eventually

from .tools import HOLDER, HOSTILE, NOTHING, is_inert, log_folder, logged, pools, spawngate

STORED = {"version": 1, "count": 1, "name": "make", "pid": 7, "in_use": 0, "limit": 4}
NIGHT = datetime(2026, 12, 29).timestamp()


def runs(count, **options):
    return eventually(lambda: len(it := [it for it in logged(**options) if it["event"] == "ran"]) == count and it)


def holding(start, *words, **options):
    process = start("run", *words, *HOLDER, **options)
    process.stdout.readline()
    return process


def helper_of(process):
    def is_it(other):
        return other.info["name"] == "spawngate-keep" and other.info["environ"] == environment

    environment = psutil.Process(process.pid).environ()
    environment.pop("SPAWNGATE_SLOTS")
    [helper] = eventually(lambda: list(filter(is_it, psutil.process_iter(["name", "environ"]))))
    return helper


def store(folder, *records):
    newest = max(int(path.name.split(".")[0]) for path in folder.iterdir())
    with open(folder / f"{newest}.jsonl", "a") as segment:
        segment.writelines(json.dumps({**STORED, **record}) + "\n" for record in records)


def ran(began, ended, **fields):
    first, last = (int((NIGHT + hour * 3600) * 1000) for hour in (began, ended))
    return {"event": "ran", "first_unix_ms": first, "last_unix_ms": last, "held_ms": last - first, "share": 1, **fields}


@pytest.fixture
def log(tmp_path):
    spawngate("limit", "jobs", "4")
    return log_folder(tmp_path, "jobs")


@pytest.mark.linux
def test_a_slow_command_tells_where_it_ran_whom_it_waited_for_and_what_it_got(start, clock, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir(), there.mkdir()
    first = holding(start, "--limit=3", "--weight=3", cwd=there, env=clock.env)
    second = start("run", "--jobs=2..3", "--memory=50M", "--label=slow", *HOLDER, cwd=here, env=clock.env)
    eventually(lambda: pools()[0]["waiting"])
    assert [owner["cwd"] for owner in pools()[0]["owners"]] == [str(there), str(here)]
    clock.skip_to(20)
    first.communicate()
    second.stdout.readline()
    eventually(lambda: pools(env=clock.env)[0]["owners"][0]["slots"][0]["memory_peak"])
    clock.skip_to(50)
    second.kill()

    of_first, of_second = sorted(runs(2), key=lambda line: line["pid"] == second.pid)
    assert [of_first[field] for field in ("cwd", "waited", "share", "holder")] == [str(there), 0, 3, None]
    assert [of_second[field] for field in ("cwd", "label", "reason")] == [str(here), "slow", "host_cap"]
    assert (of_second["holder"]["pid"], of_second["holder"]["cwd"]) == (first.pid, str(there))
    assert 20 <= of_second["waited"] < 30 <= of_second["held"] < 40
    assert of_second["last_time"] - of_second["time"] == pytest.approx(
        of_second["waited"] + of_second["held"], abs=0.01
    )
    assert (of_second["share"], of_second["memory"]) == (3, 50 << 20)
    [told] = spawngate("log", "--label=slow").stdout.splitlines()
    for part in (
        f"in {here}: waited 2",
        f"for a free slot, longest behind {of_first['name']} (pid {first.pid}) in {there}",
    ):
        assert part in told
    assert "with a share of 3; memory peak " in told


@pytest.mark.linux
def test_only_a_command_of_five_seconds_is_logged_and_each_has_its_own_line(start, clock, tmp_path):
    spawngate("run", "--label=short", *NOTHING)
    commands = [start("run", "cat", env=clock.env) for _ in range(40)]
    eventually(lambda: sum(bool(slot["pid"]) for it in pools()[0]["owners"] for slot in it["slots"]) == 40)
    clock.skip_to(5)
    for command in commands:
        command.communicate()
    assert {(line["pid"], line["count"]) for line in runs(40)} == {(command.pid, 1) for command in commands}
    assert logged("--label=short") == []


@pytest.mark.linux
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_build_logs_its_largest_share_and_its_mean(start, clock, tmp_path):
    (tmp_path / "Makefile").write_text("all:\n\t@cat\n")
    options = {"cwd": tmp_path, "env": {**clock.env, "SPAWNGATE_CPUS": 8}}
    build = start("run", "--jobs=auto", "make", **options)
    share = lambda: [it["in_use"] for pool in pools() for it in pool["owners"] if it["pid"] == build.pid]  # noqa: E731
    eventually(lambda: share() == [8])
    clock.skip_to(10)
    eventually(lambda: share() < [8])
    clock.skip_to(100)
    build.communicate()
    [line] = runs(1)
    assert (line["share"], line["detail"]) == (8, "it could have used 8")
    assert 1 < line["mean_share"] < 4
    assert "on average and 8 at most" in spawngate("log").stdout
    assert "4096" not in spawngate("log").stdout + spawngate("status").stdout


@pytest.mark.linux
@pytest.mark.parametrize("helper_signal", ["SIGKILL", "SIGTERM"])
def test_a_command_whose_helper_is_killed_too_is_logged_once_by_whoever_finds_it(start, clock, base, helper_signal):
    command = holding(start, "--label=doomed", env=clock.env)
    helper, [entry] = helper_of(command), (base / "jobs").glob("*.held")
    written = lambda: json.loads(entry.read_text().splitlines()[0])["updated"]  # noqa: E731
    first = written()
    clock.skip_to(30)
    eventually(lambda: written() - first > 29e9)
    helper.send_signal(getattr(signal, helper_signal))
    eventually(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE)
    assert logged(env=clock.env) == []
    command.kill()
    command.wait()
    [line] = runs(1, env=clock.env)
    assert [line[field] for field in ("reason", "label", "cwd", "share")] == ["killed", "doomed", os.getcwd(), 1]
    assert "ran for at least 3" in spawngate("log", env=clock.env).stdout
    assert len(logged(env=clock.env)) == 1


@pytest.mark.linux
def test_a_run_is_left_to_its_helper_while_that_lives(start, clock, base):
    command = holding(start, env=clock.env)
    helper, [entry] = helper_of(command), (base / "jobs").glob("*.held")
    first = entry.read_text()
    clock.skip_to(30)
    eventually(lambda: entry.read_text() != first)
    helper.suspend()
    try:
        command.communicate()
        assert logged(env=clock.env) == []
    finally:
        helper.resume()
    assert runs(1, env=clock.env)[0]["reason"] is None


@pytest.mark.linux
@pytest.mark.parametrize("name", [f"é端{HOSTILE}", "\udcff\x1b", "/".join(["x" * 200] * 4) + "/end\x1b"])
def test_a_folders_name_stays_text(start, clock, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir(parents=True)
    command = holding(start, cwd=folder, env=clock.env)
    [owner], shown = pools()[0]["owners"], spawngate("status", "--all").stdout
    clock.skip_to(6)
    command.communicate()
    whole = os.fsencode(folder).decode(errors="replace")
    assert owner["cwd"] == runs(1)[0]["cwd"] == (whole if len(whole) <= 512 else f"...{whole[-509:]}")
    for text in (shown, spawngate("log").stdout):
        assert is_inert(text)
        assert "\\x1b" in "".join(text.split())


@pytest.mark.unix
def test_a_command_runs_in_a_folder_that_has_been_removed(start, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    holding(start, cwd=folder, prefix=["sh", "-c", 'rmdir "$PWD" && exec "$@"', "sh"])
    assert [owner["cwd"] for owner in pools()[0]["owners"]] == [None]


def test_refusals_in_two_folders_are_told_apart(jobs, tmp_path):
    with jobs.acquire():
        for name in "abab":
            (tmp_path / name).mkdir(exist_ok=True)
            spawngate("run", "--no-wait", *NOTHING, cwd=tmp_path / name, code=75)
    assert [(os.path.basename(line["cwd"]), line["count"]) for line in logged()] == [("a", 2), ("b", 2)]


def test_two_times_choose_what_was_running_between_them(log):
    store(log, ran(1, 2, label="before"), ran(2.5, 3.5, label="during"), ran(3.25, 4, label="after"))
    labels = lambda *words: [line["label"] for line in logged(*words) if line["event"] == "ran"]  # noqa: E731
    assert labels("--since=2026-12-29 03:00", "--until=2026-12-29 03:00") == ["during"]
    assert labels("--until=2026-12-29 03:00") == ["before", "during"]
    said = spawngate("log", "--since=2026-12-29 03:00", "--until=2026-12-29 02:00", code=2).stderr
    assert "--until is 2026-12-29 02:00:00, which is before --since, 2026-12-29 03:00:00" in said
    assert "argument --until: must be an age" in spawngate("log", "--until=soon", code=2).stderr


def test_a_time_of_day_in_until_is_never_before_since(log):
    since, until = (datetime.fromtimestamp(time.time() + it).strftime("%H:%M") for it in (-3600, 7200))
    assert logged(f"--since={since}", f"--until={until}") == logged("--until=now") == logged() != []


def test_a_label_chooses_its_own_lines_and_those_of_a_program_that_has_none(log):
    store(
        log, ran(1, 2, label="api"), ran(2, 3, label="api-2"), ran(3, 4, name="api"), ran(4, 5, name="api", label="x")
    )
    assert [(line["name"], line["label"]) for line in logged("--label=api")] == [("make", "api"), ("api", None)]
    assert spawngate("log", "--label=web").stdout == 'Nothing is in the log with the label "web".\n'


def test_a_run_that_an_older_release_has_archived_is_still_shown(log):
    store(log, ran(1, 2, held_ms=None, share=None))
    assert "make (pid 7): ran until 02:00:00" in spawngate("log").stdout


def test_follow_prints_each_new_event_once_also_of_a_new_pool(log, start, jobs):
    follower = start("log", "--follow", "--json")
    read = lambda: json.loads(follower.stdout.readline())  # noqa: E731
    assert read()["event"] == "limit"
    with jobs.acquire(weight=4):
        for _ in range(2):
            spawngate("run", "--no-wait", *NOTHING, code=75)
            assert read()["count"] == 1
    spawngate("pause", "other")
    assert [(line := read())["pool"], line["event"]] == ["other", "paused"]


def test_follow_goes_on_through_full_files_and_ends_when_its_time_has_passed(log, start):
    follower = start("log", "--follow", "--json", "--label=mine")
    for number in range(6):
        store(log, *[ran(1, 2, cwd="x" * 500)] * 210)
        for cap in "56":
            spawngate("limit", "jobs", cap)
        store(log, ran(1, 2, label="mine", pid=number))
        assert json.loads(follower.stdout.readline())["pid"] == number
    assert list(log.glob("*.archive.jsonl"))
    soon = datetime.fromtimestamp(time.time() + 1).isoformat()
    assert len(logged("--follow", "--label=mine", f"--until={soon}")) == 6
