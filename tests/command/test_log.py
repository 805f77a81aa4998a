"""`spawngate log`: what is in it, and how it is shown."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from spawngate import CapReached, Refused
from spawngate._cli.moments import parse_moment
from support.waiting import eventually

from .tools import COMMAND, HOSTILE, NOTHING, files_in, is_inert, log_folder, logged, spawngate, unwrapped

STORED = Path(__file__).parents[1] / "stored/log-1.jsonl"
MANUAL, HOW_TO = ((Path(__file__).parents[2] / f"docs/{it}.md").read_text("utf-8") for it in ("status", "history"))


def be_refused(gate, times=1, **request):
    for _ in range(times):
        with pytest.raises(Refused):
            gate.acquire(**request)


def of(lines, *fields):
    return [tuple(line[field] for field in fields) for line in lines]


@pytest.fixture
def store(tmp_path):
    """Replaces the log of the pool `terminals`."""

    def store(text):
        spawngate("pause", "terminals")
        (log_folder(tmp_path) / "1.jsonl").write_text(text)

    return store


def test_a_refusal_outlasts_its_daemon_and_its_ledger(make_gate, make_peer, base):
    holder, daemon, began = make_gate(limit=2, name="hog"), make_peer(limit=2, name="host"), time.time()
    with holder, holder.acquire(weight=2):
        daemon.run("for _ in range(5):\n try: gate.acquire(label='vim')\n except Refused: pass")
        eventually(lambda: of(logged(), "count") == [(5,)])
        daemon.kill()
    shutil.rmtree(base)
    [line] = logged()
    assert began - 0.001 <= line.pop("time") <= line.pop("last_time") <= time.time()
    assert {field: value for field, value in line.items() if value} == {
        "pool": "terminals",
        "event": "refused",
        "reason": "host_cap",
        "count": 5,
        "in_use": 2,
        "limit": 2,
        "name": "host",
        "pid": daemon.pid,
        "label": "vim",
        "holder": {"name": "hog", "pid": os.getpid(), "in_use": 2},
    }
    told = f'terminals: host (pid {daemon.pid}) "vim": refused (host_cap): the pool was full; 5 times'
    assert told in spawngate("log").stdout
    assert list(json.loads(re.search(r'```json\n(\{"time".*?)```', MANUAL, re.S)[1])) == list(logged()[0])


def test_each_kind_of_event_is_there_in_order(make_gate, sleepers, ledger):
    spawngate("limit", "terminals", "1")
    spawngate("budget", "terminals", "--live", "2", "--rate", "0.5")
    spawngate("pause", "terminals")
    with make_gate() as gate:
        be_refused(gate, intent="automation")
    with make_gate(mode="observe") as gate:
        gate.acquire(intent="automation").release()
    spawngate("resume", "terminals")
    with make_gate() as gate:
        gate.pause()
        gate.resume()
        with gate.acquire(memory="100M", label="film") as slot:
            slot.started(sleepers.start().pid)
            peak = gate.status().owners[0].slots[0].memory_peak
            slot.release()
        (ledger / "junk").touch()
        gate.status()
    lines = logged()
    assert of(lines, "event", "reason", "detail") == [
        ("limit", None, "a cap of 1 was saved"),
        ("budget", None, "saved: live 2, rate 0.5"),
        ("paused", None, "an operator paused the pool"),
        ("deferred", "paused", None),
        ("observed", "paused", "would have deferred a request (paused)"),
        ("resumed", None, "an operator resumed the pool"),
        ("paused", None, "the program called pause()"),
        ("resumed", None, "this gate's pause is lifted"),
        ("peak", None, None),
        ("trouble", None, 'ignoring "junk" in the ledger: its name is not that of an entry'),
    ]
    assert of(lines, "label", "memory")[8] == ("film", 100 << 20)
    assert lines[8]["memory_peak"] == pytest.approx(peak, abs=10 << 20)


def test_a_commands_wait_refusal_and_peak_are_there_and_never_its_arguments(jobs, start, tmp_path):
    program = [*NOTHING, "--password=hunter2"]
    with jobs.acquire():
        spawngate("run", "--timeout=1", *program, code=75)
        queued = start("run", "--label=nightly", "--memory=50M", *program)
        eventually(lambda: any(waiter.age > 1 for owner in jobs.status().owners for waiter in owner.waiters))
    assert queued.wait() == 0
    eventually(lambda: len(logged()) == 3)
    lines = logged("jobs")
    assert of(lines, "event", "label") == [("refused", None), ("waited", "nightly"), ("peak", "nightly")]
    assert ({line["name"] for line in lines}, min(line["waited"] for line in lines[:2]) >= 1) == (
        {Path(NOTHING[0]).name},
        True,
    )
    assert not any(b"hunter2" in file.read_bytes() for file in log_folder(tmp_path, "jobs").iterdir())


def test_grants_that_did_not_wait_write_nothing(make_gate, tmp_path):
    with make_gate() as gate:
        gate.run(NOTHING, intent="automation", wait=True)
    spawngate("run", *NOTHING)
    assert spawngate("log").stdout == "Nothing is in the log.\n"
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_names_and_labels_stay_text(make_gate, encoding):
    text = f"é端{HOSTILE}" + '\n{"version":1}'
    with make_gate(limit=1, name=text) as gate, gate.acquire():
        be_refused(gate, label=text)
    env = {"PYTHONIOENCODING": encoding}
    [line], shown = logged(env=env), spawngate("log", env=env).stdout
    assert line["name"] == line["label"] == line["holder"]["name"] == text
    assert (is_inert(shown), shown.count("\n"), shown.count("a\\x1b")) == (True, 1, 3)


@pytest.mark.parametrize("obstacle", ["a file as the home", "a folder as the segment"])
def test_a_log_that_cannot_be_written_changes_no_decision_and_is_reported(make_gate, tmp_path, store, obstacle):
    if obstacle == "a file as the home":
        (tmp_path / "saved").touch()
    else:
        store("")
        (segment := log_folder(tmp_path) / "1.jsonl").unlink()
        segment.mkdir()
    gate = make_gate(limit=1)
    with gate.acquire():
        be_refused(gate, 3)
        spawngate("run", "--pool=terminals", "--no-wait", *NOTHING, code=75)
        [problem] = eventually(lambda: gate.status().problems)
        assert problem.startswith("cannot write to the pool's log")
    gate.acquire().release()


@pytest.mark.unix
def test_nothing_in_its_folder_hangs_a_writer_or_a_reader(make_gate, tmp_path, store):
    store('not json\n{"version":1}\n\xff\n' + "x" * 20_000 + "\n" + '{"version":1,"first_un')
    folder = log_folder(tmp_path)
    os.mkfifo(folder / "7.jsonl")
    (folder / "9.archive.jsonl").symlink_to("/dev/zero")
    (folder / f"{2**64 - 1}.jsonl").touch()
    with make_gate(limit=1) as gate, gate.acquire():
        be_refused(gate)
    shown = spawngate("log")
    assert (shown.stdout.count("refused"), shown.stderr) == (
        1,
        "spawngate: terminals: leaving out 5 damaged or cut lines of the log\n",
    )


@pytest.mark.parametrize("additions", [{}, {"version": 2, "later": [1]}], ids=["version 1", "a later version"])
def test_a_stored_log_opens_whole(store, additions):
    records = [json.loads(line) for line in STORED.read_text().splitlines()]
    store("".join(json.dumps({**record, **additions}) + "\n" for record in records))
    assert of(logged(), "event", "count", "name") == of(records[1:], "event", "count", "name")
    assert (
        'spawngate_refusals_total{pool="terminals",reason="host_cap"} 45\n'
        in spawngate("status", "--prometheus").stdout
    )
    shown = spawngate("log", env={"TZ": "UTC", "HOME": "/home/ana"}).stdout
    example = re.sub(" (jobs|builds): ", " terminals: ", "".join(re.findall(r"```text\n(2026-.*?)```", HOW_TO, re.S)))
    assert all(unwrapped(line) in shown or os.name == "nt" for line in re.split(r"\n(?=\d)", example))


def test_since_and_the_pool_choose_the_lines(store, jobs):
    record, now = json.loads(STORED.read_text().splitlines()[3]), int(time.time() * 1000)
    spans = {"long ago": (9e7, 9e7), "all night": (8e7, 6e5), "just now": (1e3, 1e3)}
    lines = [
        {**record, "label": it, "first_unix_ms": now - int(a), "last_unix_ms": now - int(b)}
        for it, (a, b) in spans.items()
    ]
    store("".join(json.dumps(line) + "\n" for line in lines))
    with jobs, jobs.acquire(), suppress(CapReached):
        jobs.acquire(label="a job")
    assert of(logged("--since", "1h"), "label") == [("all night",), ("just now",), ("a job",)]
    assert of(logged("--since", "5m", "--pool", "terminals"), "label") == [("just now",)]
    assert spawngate("log", "--since", "2999-01-02").stdout == "Nothing is in the log since 2999-01-02 00:00:00.\n"


@pytest.mark.unix
def test_at_a_terminal_lines_are_wrapped(store, terminal):
    store(STORED.read_text())
    shown = terminal(*COMMAND, "log", columns=50).rest()
    assert (max(map(len, shown.splitlines())) <= 50, unwrapped(shown)) == (True, unwrapped(spawngate("log").stdout))


def test_times_as_people_type_them():
    for text in ("2h", "2 hours", " 120 MIN ago", "-2h", "7200s", "1h60m"):
        assert parse_moment(text) == pytest.approx(time.time() - 7200, abs=60)
    for text in ("2026-03-04 22:30", "2026-03-04T22:30:00", "2026-03-04 10:30 PM"):
        assert parse_moment(text) == datetime(2026, 3, 4, 22, 30).timestamp()
    assert parse_moment("2026-03-04") == datetime(2026, 3, 4).timestamp()
    assert parse_moment("1970-01-02T00:00:00Z") == parse_moment("1970-01-02 01:00+01:00") == 86_400
    for text, hour, least, most in (
        ("22:00", 22, 0, 1),
        ("7am", 7, 0, 1),
        ("today", 0, 0, 1),
        ("Yesterday 9:00", 9, 0.6, 1.7),
    ):
        moment = datetime.fromtimestamp(parse_moment(text))
        assert (moment.hour, timedelta(least) <= datetime.now() - moment <= timedelta(most, 60)) == (hour, True)


@pytest.mark.parametrize("text", ["22", "03/04/2026", "25:00", "2026-02-30", "last night", "", "1h30", "9" * 400 + "x"])
def test_a_time_that_could_mean_several_things_is_refused(text):
    assert "argument --since: must be an age such as 2h" in spawngate("log", "--since", text, code=2).stderr


def test_a_new_log_removes_those_that_nobody_has_written_for_90_days(tmp_path):
    for name, days in (("old", 91), ("recent", 89)):
        spawngate("limit", name, "1", "--directory", tmp_path / name)
        for path in (log_folder(tmp_path, name), log_folder(tmp_path, name) / "1.jsonl"):
            os.utime(path, (time.time() - days * 86_400,) * 2)
    assert [path.name for path in tmp_path.glob("saved/logs/*/*")] == ["recent"]
    spawngate("limit", "new", "1")
    assert (len(list(tmp_path.glob("saved/logs/*"))), len(files_in(tmp_path / "saved"))) == (2, 5)
