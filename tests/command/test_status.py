"""`spawngate status`, for people."""

import contextlib
import os
import re
import shutil
import signal

import psutil
import pytest
from spawngate import Budget
from support.waiting import eventually
from wcwidth import wcswidth as columns

from .tools import COMMAND, HOLDER, HOSTILE, NOTHING, is_inert, pools, spawngate, unwrapped


def row(text, start):
    [found] = [line.split() for line in text.splitlines() if line.strip().startswith(start)]
    return found


@pytest.mark.parametrize("words", [["status"], ["status", "--pool", "jobs"], ["limit", "jobs"], ["doctor"]])
def test_looking_creates_nothing(tmp_path, words):
    assert spawngate(*words).stdout
    assert list(tmp_path.iterdir()) == []


def test_every_pool_is_shown_unless_one_is_named(make_gate, base):
    make_gate("chrome", limit=3)
    make_gate(limit=5)
    spawngate("limit", "only-saved", "7")
    (base / "a-file").touch()
    assert [(pool["pool"], pool["limit"]) for pool in pools()] == [("chrome", 3), ("only-saved", 7), ("terminals", 5)]
    assert [pool["pool"] for pool in pools("--pool", "chrome")] == ["chrome"]
    assert pools("--directory", base / "elsewhere") == []


def test_a_daemon_that_leaks_is_named_with_the_ages_of_its_slots(make_peer):
    tidy, leaky = make_peer(limit=9, name="tidy"), make_peer(limit=9, name="leaky")
    tidy.hold(1)
    leaky.hold(1, label="first")
    eventually(lambda: leaky.run("gate.status().owners[-1].slots[0].age > 1.5 < gate.status().owners[0].slots[0].age"))
    leaky.hold(7, label="later")

    refusal = spawngate("run", "--pool", "terminals", "--no-wait", *NOTHING, code=75).stderr
    assert f"leaky (pid {leaky.pid}) holds 8, the oldest for " in refusal
    shown = spawngate("status").stdout
    assert shown.startswith("terminals: 9 of 9 in use, FULL\n")
    assert row(shown, "leaky")[1:3] == [str(leaky.pid), "8"]
    assert shown.index("leaky") < shown.index("first") < shown.index("later") < shown.index("tidy")
    assert int(row(shown, "first")[2]) >= 2
    assert row(shown, "and 3 newer")
    assert spawngate("status", "--all").stdout.count("later") == 7


@pytest.mark.unix
def test_it_shows_orphans_waiters_the_budget_and_pauses(make_peer, sleepers):
    crashed, waiter = make_peer(limit=1, name="crashed"), make_peer(limit=1, name="patient")
    orphan = sleepers.take(crashed.spawn(intent="automation", label="agent"))
    crashed.kill()
    waiter.run("gate.pause()")
    waiter.start("gate.acquire(wait=True)")
    eventually(lambda: pools()[0]["waiting"])
    shown = spawngate("status").stdout
    assert shown.startswith("terminals: 1 of 1 in use, FULL, 1 waiting, PAUSED\n")
    assert "automatic: 1 of 8 live" in shown
    assert row(shown, "crashed")[5] == "exited,"
    assert (row(shown, "agent")[1], row(shown, "agent")[-2:]) == (str(orphan), ["orphan,", "automatic"])
    assert f"patient (pid {waiter.pid}) is paused" in shown
    assert "the program called pause() to lift it: spawngate resume terminals" in unwrapped(shown)


def test_a_directory_that_cannot_be_used_is_not_shown_as_empty(base):
    base.touch()
    assert "cannot be counted problem: the ledger cannot be used" in unwrapped(spawngate("status").stdout)
    assert [pool["shared"] for pool in pools()] == [False]


def test_it_fits_80_columns_whatever_the_names_and_numbers(make_gate):
    pool = "p" * 64
    gates = [make_gate(pool, limit=4096 - n, name="端末" * 128, mode="observe") for n in range(20)]
    slots = [gate.acquire(weight=100, label="ｗ한" * 128, intent="automation") for gate in gates]
    slots += [gates[0].acquire(label="x" * 256) for _ in range(300)]
    for gate in gates:
        gate.pause()
    brief, whole = (spawngate("status", *option).stdout.splitlines() for option in ([], ["--all"]))
    assert max(map(columns, brief + whole)) <= 80
    assert len(brief) < 100 < len(slots) < len(whole)
    assert "2300 of 4077 in use" in unwrapped("\n".join(brief))
    for gate in gates:
        gate.close()


@pytest.mark.unix
@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "latin-1"])
def test_users_text_stays_text(make_gate, ledger, encoding):
    text = f"é端{HOSTILE}"
    gate = make_gate(name=text, limit=1)
    make_gate(name=text, limit=2)
    gate._engine.core.pause(text)
    (ledger / text).touch()
    with gate.acquire(label=text):
        for words, code in (
            (["status"], 0),
            (["limit", "terminals"], 0),
            (["doctor"], 1),
            (["run", "--pool", "terminals", "--no-wait", "true"], 75),
            (["resume", "terminals"], 0),
        ):
            done = spawngate(*words, env={"PYTHONIOENCODING": encoding}, encoding=encoding, code=code)
            assert "a\\x1b" in done.stdout + done.stderr
            assert is_inert(done.stdout + done.stderr)
            assert words != ["status"] or max(map(columns, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize("words", [["status"], ["status", "--watch"], ["--help"], ["--version"]])
def test_a_closed_pipe_ends_it_in_silence(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        said = spawngate(*words, stdout=pipe, code=1).stderr
    # Windows has another error for it.
    assert said == "" or os.name == "nt"


@pytest.mark.linux
def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        assert spawngate("status", stdout=full, code=1).stderr == "spawngate: No space left on device\n"


@pytest.mark.unix
@pytest.mark.parametrize(("env", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_for_a_terminal_that_wants_it(terminal, jobs, env, has_colour):
    shown = terminal(*COMMAND, "status", env=env).rest()
    assert "jobs: 0 of 1 in use" in shown
    assert ("\x1b" in shown) == has_colour


@pytest.mark.unix
def test_watch_redraws_within_the_window_until_ctrl_c(terminal, make_gate):
    gate = make_gate(limit=9)
    screen = terminal(*COMMAND, "status", "--watch", rows=6)
    screen.until(r"(?s)0 of 9 in use.*\x1b\[J")
    with gate.acquire(), gate.acquire(), gate.acquire():
        screen.until("3 of 9 in use")
        assert screen.until(r"\x1b\[J").count("\n") <= 5
        screen.resize(3, 80)
        screen.until("and 2 more lines")
    screen.type("\x03")
    screen.rest()
    assert screen.process.wait() == 0


@pytest.mark.unix
def test_watch_into_a_pipe_prints_plain_reports(start, jobs):
    watcher = start("status", "--watch")
    assert watcher.stdout.readline() == "jobs: 0 of 1 in use\n"
    watcher.send_signal(signal.SIGTERM)
    assert is_inert(watcher.stdout.read())


@pytest.fixture
def busy(make_gate, make_peer):
    """A full pool with long names, in which three wait for three things."""
    gate, other = make_gate(limit=2, name="term-host", budget=Budget(live=1)), make_peer(limit=2, name="agent-host")
    with gate.acquire(intent="automation", label=LONG), gate.acquire(label="vim"):
        other.run("""
            import threading
            gate.pause()
            kept = {"label": "kept", "intent": "automation", "defer": False}
            for request in ({"label": "fresh"}, {"label": "heavy", "weight": 2}, kept):
                threading.Thread(target=gate.acquire, kwargs={"wait": True, **request}, daemon=True).start()
        """)
        eventually(lambda: gate.status().waiting == 3)
        yield other


LONG = "restore of /home/ana/projects/spawngate, which has a name that goes on and on"


@pytest.mark.unix
@pytest.mark.parametrize("width", [50, 80, 160])
def test_it_says_who_waits_for_what_and_how_long_at_the_terminals_width(terminal, busy, width):
    shown = terminal(*COMMAND, "status", "--all", columns=width, env={"NO_COLOR": "1"}).rest()
    assert max(map(columns, shown.splitlines())) <= width
    assert (LONG in shown) == (width == 160)
    assert "starting, automatic" in shown
    for label, weight, awaited in (
        ("fresh", 1, "a free slot"),
        ("heavy", 2, "2 free slots"),
        ("kept", 1, "the pause to be"),
    ):
        assert re.search(rf"agent-host: {label} {busy.pid} {weight} \d+ s {awaited}", unwrapped(shown))


@pytest.mark.unix
def test_the_busy_pool_is_on_the_screen_whatever_its_name(terminal, make_gate):
    for name in "abcde":
        make_gate(name)
    with make_gate("zebra").acquire():
        screen = terminal(*COMMAND, "status", "--watch", rows=10, env={"NO_COLOR": "1"})
        screen.until("zebra: 1 of 256 in use")
        assert "a: 0 of 256" in screen.until("more lines")
    assert [pool["pool"] for pool in pools()] == [*"abcde", "zebra"]


@pytest.mark.unix
def test_watch_shows_the_waiters_of_four_busy_pools_until_q(terminal, make_gate, start):
    with contextlib.ExitStack() as held:
        for pool in "abcz":
            for gate in [make_gate(pool, limit=60) for _ in range(10)]:
                for _ in range(6):
                    held.enter_context(gate.acquire())
        start("run", "--pool=z", "--label=patient", *NOTHING)
        eventually(lambda: gate.status().waiting)
        screen = terminal(*COMMAND, "status", "--watch", rows=30, columns=100, env={"NO_COLOR": "1"})
        frame = screen.until(r"(?s)\x1b\[2K.*?\x1b\[J")
    assert re.findall(r"(\w): 60 of 60|(patient)", frame) == [("z", ""), ("", "patient"), *[(it, "") for it in "abc"]]
    screen.type("q")
    assert screen.process.wait() == 0


@pytest.mark.unix
@pytest.mark.parametrize("ending", ["q", "Ctrl-C", "SIGTERM"])
def test_watch_leaves_the_terminal_as_it_found_it(terminal, ending):
    script = 'trap : INT; stty -g; sh -c \'echo $$; exec "$@"\' sh "$@"; echo; echo "modes $(stty -g)"'
    screen = terminal("sh", "-c", script, "sh", *COMMAND, "status", "--watch")
    before, pid = screen.until(r"\n\d+\r\n").split()
    screen.until("No pool is in use")
    if ending == "SIGTERM":
        os.kill(int(pid), signal.SIGTERM)
    else:
        screen.type({"q": "q", "Ctrl-C": "\x03"}[ending])
    assert screen.rest().split()[-2:] == ["modes", before]


@pytest.mark.unix
def test_watch_draws_nothing_in_the_background_and_goes_on_in_the_foreground(terminal):
    script = 'set -m; "$@"; bg; echo "in the back"; sleep 2.5; jobs; echo "to the front"; fg'
    screen = terminal("sh", "-c", script, "sh", *COMMAND, "status", "--watch")
    screen.until(r"\x1b\[J")
    [watcher] = psutil.Process(screen.process.pid).children()
    eventually(lambda: watcher.status() == psutil.STATUS_SLEEPING)
    screen.type("\x1a")
    screen.until("in the back")
    meanwhile = screen.until("to the front")
    assert "Running" in meanwhile
    # Ctrl-Z may have cut one frame short.
    assert meanwhile.count("No pool is in use") <= 1
    screen.until("No pool is in use")
    screen.type("q")
    screen.rest()
    assert screen.process.wait() == 0


@pytest.mark.unix
@pytest.mark.parametrize("width", [50, 80, 160])
def test_each_command_has_one_row_with_its_folder(start, tmp_path, width):
    names = ["api", "web", "端末", "docs"]
    for name in names:
        (folder := tmp_path / "worktrees" / name).mkdir(parents=True)
        start("run", "--jobs=auto", "cat", cwd=folder)
    eventually(lambda: sum(bool(slot["pid"]) for pool in pools() for it in pool["owners"] for slot in it["slots"]) == 4)
    headline, heading, *rows = spawngate("status", env={"COLUMNS": width}).stdout.splitlines()
    assert re.fullmatch(r"builds: \d+ in use, no cap", headline)
    assert sorted((row.split()[0], row.rpartition("/")[2]) for row in rows) == sorted(("cat", name) for name in names)
    assert max(map(columns, [heading, *rows])) <= width


@pytest.mark.unix
def test_folders_that_end_alike_are_shown_whole(start, tmp_path):
    folders = [tmp_path / name / ("x" * 60) for name in ("one", "two")]
    for folder in folders:
        folder.mkdir(parents=True)
        start("run", *HOLDER, cwd=folder).stdout.readline()
    shown = "".join(spawngate("status").stdout.split())
    assert all(str(folder) in shown for folder in folders)


@pytest.mark.parametrize("name", ["a", "端末", "e\u0301", "\u2764\ufe0f", "\u1112\u1161\u11ab", "\U0001f44d\U0001f3fd"])
def test_the_columns_line_up_in_any_script(make_gate, name):
    gates = [make_gate(name=name * count) for count in (1, 3, 60)]
    heading, *rows = spawngate("status").stdout.splitlines()[1:]
    ends = {columns(row[: row.index(str(os.getpid()))]) + len(str(os.getpid())) for row in rows if "    0" in row}
    assert (ends, sum(str(os.getpid()) in row for row in rows)) == ({heading.index("PID") + 3}, len(gates))


def test_a_narrow_screen_splits_no_item_and_no_size_and_keeps_the_ends_of_labels(make_gate):
    gate = make_gate("ports", items=range(9000, 9100))
    with contextlib.ExitStack() as held:
        for fold in "12":
            held.enter_context(gate.acquire(weight=8, memory="1M", label=f"train the large model on fold {fold}"))
        for width in (40, 46, 53, 60):
            shown = spawngate("status", env={"COLUMNS": width}).stdout
            assert set(map(str, range(9000, 9016))) <= set(re.findall(r"\d+", shown))
            assert not re.search(r"\d\n +[MG]iB", shown)
            assert re.findall(r"ld \d", shown) == ["ld 1", "ld 2"]


def test_a_mistyped_pool_is_not_shown_as_a_healthy_one(jobs):
    assert spawngate("status", "--pool", "jbos").stdout == "jbos: no such pool; the pools are jobs\n"
    for words in (["status", "--json"], ["status", "--prometheus"], ["log"]):
        assert "jbos: no such pool" in spawngate(*words, "jbos").stderr
        assert spawngate(*words, "jobs").stderr == ""


@pytest.mark.linux
def test_a_restore_that_has_been_starting_for_over_a_minute_is_named(make_gate, sleepers, clock):
    gate, child = make_gate(name="host"), sleepers.start()
    with gate.acquire(intent="automatic-restore", label="work") as slot, gate.acquire(label="by hand"):
        slot.tie(child.pid)
        assert "has been starting" not in spawngate("status", env=clock.env).stdout
        clock.skip_to(130)
        shown = unwrapped(spawngate("status", env=clock.env).stdout)
        assert f"work (pid {child.pid}) of host has been starting for 2 min" in shown
        assert shown.count("has been starting") == 1
        slot.started()
        assert "has been starting" not in spawngate("status", env=clock.env).stdout


def test_the_morning_after_it_tells_of_the_nights_refusals(jobs, base):
    with jobs, jobs.acquire():
        for _ in range(5):
            spawngate("run", "--no-wait", *NOTHING, code=75)
    shutil.rmtree(base)
    shown = unwrapped(spawngate("status").stdout)
    assert re.match(
        r"jobs: 0 of 256 in use in the last 24 h: 5 refusals, the latest \d+ s ago; see: spawngate log jobs", shown
    )


@pytest.mark.linux
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_ten_times_the_pools_take_at_most_ten_times_the_system_calls(make_gate, tmp_path):
    def calls(count):
        directory, trace = tmp_path / str(count), tmp_path / "trace"
        for number in range(count):
            held.enter_context(make_gate(f"p{number}", directory=directory).acquire(memory="1M"))
        spawngate("status", "--prometheus", "--directory", directory, prefix=["strace", "-f", "-o", trace])
        return trace.read_text().count("\n")

    with contextlib.ExitStack() as held:
        for_none = calls(0)
        assert calls(40) - for_none < 11 * (calls(4) - for_none)
