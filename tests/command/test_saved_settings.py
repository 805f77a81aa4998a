"""`spawngate budget`, and saved settings for gates that cannot see them, that lag, or that people have edited."""

import shutil
from pathlib import Path

import pytest
from spawngate import Budget, Deferred
from support.waiting import eventually

from .namespaces import after, needs_namespaces
from .test_limit_and_pause import limit, saved_folder
from .tools import NOTHING, pools, spawngate, unwrapped


def budget(*words, **options):
    return spawngate("budget", "terminals", *words, **options).stdout


def test_a_saved_budget_wins_field_by_field_until_it_is_reset(make_gate):
    assert budget().startswith(
        "terminals: live 8, starting 3, rate 1, burst 3\n  8 automatic slots at a time (the default"
    )
    gate = make_gate(budget=Budget(live=5, starting=4, rate=50, burst=9))
    with gate.acquire(intent="automation"):
        budget("--live", "1")
        shown = budget("--rate", "0.5")
        assert shown.startswith("terminals: live 1, starting 4, rate 0.5, burst 9\n")
        assert (shown.count("(saved for this machine)"), shown.count("(that of a running gate)")) == (2, 2)
        assert (gate.status().budget.live, pools()[0]["budget"]["rate"]) == (1, 0.5)
        with pytest.raises(Deferred, match="live_cap"):
            gate.acquire(intent="automation")
        spawngate("run", "--pool=terminals", "--intent=automation", "--no-wait", *NOTHING, code=75)
        assert budget("--reset").startswith("terminals: live 5, starting 4, rate 50, burst 9\n")
        eventually(lambda: gate.status().budget.live == 5)


def test_a_higher_budget_lets_a_waiter_in_and_outlasts_the_ledger(make_peer, make_gate, base):
    budget("--live", "1", "--burst", "1000000")
    daemon = make_peer()
    daemon.hold(intent="automation")
    daemon.start("gate.acquire(intent='automation', wait=True).release()")
    eventually(lambda: [waiter["reason"] for waiter in pools()[0]["owners"][0]["waiters"]] == ["live_cap"])
    budget("--live", "2")
    daemon.result()
    daemon.exit()
    shutil.rmtree(base)
    assert (pools()[0]["budget"]["live"], make_gate().status().budget.burst) == (2, 1_000_000)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["terminals", "--live", "0"], "argument --live: must be a whole number from 1 to 4096"),
        (["terminals", "--burst", "1,000"], "in digits alone"),
        (["terminals", "--rate", "0,5"], "as in 2 or 0.5, not '0,5'"),
        (["terminals", "--rate", "nan"], "argument --rate"),
        (["terminals", "--live", "2", "--reset"], "not both"),
        (["--live", "2"], "name the pool"),
        (["--orca", "--directory", "unused", "--live", "2"], "Orca's daemons do not read"),
    ],
)
def test_a_mistaken_budget_saves_nothing(tmp_path, words, complaint):
    assert complaint in spawngate("budget", *words, code=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_stored_budget_and_a_stored_copy_open_whole(tmp_path, ledger, make_gate):
    stored = Path(__file__).parents[1] / "stored"
    budget("--live", "16", "--starting", "4", "--rate", "0.5", "--burst", "6")
    limit("7")
    assert (saved_folder(tmp_path) / "budget.json").read_text() == (stored / "budget-1.json").read_text()
    assert (ledger / ".saved").read_text() == (stored / "saved-copy-1.json").read_text()
    shutil.rmtree(tmp_path / "saved")
    status = make_gate().status()
    assert (status.limit, status.budget.live, status.budget.rate, status.problems) == (7, 16, 0.5, ())


@pytest.fixture(params=["has another", pytest.param("has it hidden", marks=needs_namespaces)])
def make_service(request, make_peer, tmp_path):
    """A daemon with a cap of 8 that cannot see the operator's home."""
    if request.param == "has another":
        return lambda: make_peer(limit=8, env={"SPAWNGATE_SAVED_DIR": str(tmp_path / "elsewhere")})
    (tmp_path / "saved").mkdir()
    return lambda: make_peer(limit=8, prefix=after(f"mount -t tmpfs -o ro none {tmp_path}/saved"))


def test_a_service_that_cannot_see_the_home_follows_what_is_saved(make_service):
    running = make_service()
    limit("1")
    budget("--live", "2")
    for service in (running, make_service()):
        assert service.run("status = gate.status(); status.limit, status.budget.live, status.problems") == [1, 2, []]
    running.hold()
    limit("3")
    eventually(lambda: pools()[0]["owners"][0]["limit"] == 3)
    spawngate("doctor")
    limit("--reset")
    assert running.run("gate.status().limit") == 8


def test_after_a_reboot_any_gate_that_sees_the_home_tells_the_service_and_doctor_says_how(make_service, base):
    limit("1")
    spawngate("pause", "terminals")
    shutil.rmtree(base)
    service = make_service()
    service.hold(2)
    assert "make one with: spawngate limit terminals 1" in unwrapped(spawngate("doctor", code=1).stdout)
    spawngate("run", "--pool=terminals", "--no-wait", *NOTHING, code=75)
    assert service.run("status = gate.status(); status.limit, status.paused") == [1, True]


@pytest.mark.unix
def test_a_reset_shows_the_gates_own_cap_at_once(make_peer):
    limit("2")
    daemon = make_peer(limit=4, name="host")
    daemon.hold()
    daemon.stop()
    assert limit("--reset") == f"terminals: 4 (the lowest of its running gates: host, pid {daemon.pid})"
    spawngate("run", "--pool=terminals", "--weight=3", "--no-wait", *NOTHING)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("limit.json", '\ufeff{"version":1,"limit":7}', "no byte order mark"),
        ("limit.json", '{"version":1,"limit":7.0}', "its limit must be written in digits alone, not 7.0"),
        ("limit.json", '{"version":1,"limit":"7"}', 'its limit must be a whole number from 1 to 4096, not "7"'),
        ("limit.json", '{"limit":7}', "it has no version"),
        ("limit.json", '{"version":1,"Limit":7}', "it has no limit"),
        ("budget.json", '{"version":1,"rate":0}', "its rate must be a number from 0.0001 to 10000, not 0"),
    ],
)
def test_an_edited_file_that_is_not_read_says_why_in_status(tmp_path, make_gate, name, text, cause):
    limit("5")
    (saved_folder(tmp_path) / name).write_text(text, encoding="utf-8")
    assert cause in unwrapped(spawngate("status").stdout)
    [problem] = make_gate().status().problems
    assert (name in problem, cause in problem) == (True, True)


def test_a_variable_that_a_daemon_ignores_is_in_everyones_status(make_peer):
    variable, cause = (
        {"SPAWNGATE_MAX_TERMINALS": "8.0"},
        'ignoring SPAWNGATE_MAX_TERMINALS="8.0": it must be a whole number',
    )
    workers = [make_peer(name="host", env=variable) for _ in range(2)]
    [own], [seen] = workers[0].run("gate.status().problems"), pools()[0]["problems"]
    assert own.startswith(cause)
    assert seen in [f"host (pid {worker.pid}) is {own}" for worker in workers]
    assert "in digits alone" in unwrapped(spawngate("status").stdout)
    assert "restart the program" in unwrapped(spawngate("doctor", code=1).stdout)
