import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from command.namespaces import with_own_tmp
from spawngate import Budget, Gate


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_defaults(make_gate, ledger):
    status = make_gate().status()
    assert (status.pool, status.limit, Path(status.directory), status.shared) == ("terminals", 256, ledger, True)
    assert Budget() == Budget(live=8, starting=3, rate=1.0, burst=3)


@pytest.mark.parametrize("value", ["7", " 7 ", "7\r\n", "+7", "007"])
def test_the_variable_wins_over_the_program(make_gate, monkeypatch, value):
    monkeypatch.setenv("SPAWNGATE_MAX_HEADLESS_CHROME", value)
    assert make_gate("headless-chrome", limit=2).status().limit == 7


@pytest.mark.parametrize("value", ["0", "4097", "-1", "1.5", "1e3", "many", "'7'", "9" * 5000])
def test_a_bad_cap_is_ignored_with_one_warning(make_gate, monkeypatch, caplog, value):
    monkeypatch.setenv("SPAWNGATE_MAX_TERMINALS", value)
    gate = make_gate(limit=2)
    gate.acquire().release()
    assert gate.status().limit == 2
    [warning] = warnings(caplog)
    assert "SPAWNGATE_MAX_TERMINALS" in warning
    assert len(warning) < 200


@pytest.mark.parametrize(
    ("value", "mode", "warned"), [(" Observe ", "observe", 0), ("", "enforce", 0), ("x", "enforce", 1)]
)
def test_the_mode_is_read_in_any_case(make_gate, monkeypatch, caplog, value, mode, warned):
    monkeypatch.setenv("SPAWNGATE_MODE", value)
    assert make_gate().status().owners[0].mode == mode
    assert len(warnings(caplog)) == warned


def test_the_directory_option_wins_and_is_fixed_when_the_gate_is_made(make_gate, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    gate = make_gate(directory=Path("some/where"))
    monkeypatch.chdir(tmp_path.parent)
    gate.acquire().release()
    assert Path(gate.status().directory) == tmp_path / "some/where/terminals"


@pytest.mark.linux
@pytest.mark.root
def test_the_default_directory_does_not_depend_on_the_environment(tmp_path):
    program = """if True:
        import os, subprocess, sys
        holder = "import spawngate; slot = spawngate.Gate().acquire(); print(flush=True); input()"
        holders = []
        for value in (None, "", "/var/tmp", "/nowhere"):
            env = {name: value for name in ("TMPDIR", "HOME", "XDG_RUNTIME_DIR") if value is not None}
            env["SPAWNGATE_SAVED_DIR"] = "/tmp/saved"
            holders.append(subprocess.Popen([sys.executable, "-c", holder], env=env, stdin=-1, stdout=-1, stderr=-3))
            holders[-1].stdout.readline()
        del os.environ["SPAWNGATE_DIR"]
        import spawngate
        status = spawngate.Gate().status()
        print(status.in_use, status.directory, oct(os.stat("/tmp/.spawngate-0").st_mode))
    """
    seen = subprocess.run([*with_own_tmp(), sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert seen.stdout.split() == ["4", "/tmp/.spawngate-0/terminals", "0o40700"]


def test_the_name_is_the_programs_by_default(make_peer):
    assert make_peer().run("gate.status().owners[0].name") == "peer_main.py"


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *(("pool", pool, ValueError) for pool in ("", "Chrome", "a_b", "../x", "a" * 65)),
        ("pool", None, TypeError),
        *(("limit", limit, ValueError) for limit in (0, -1, 4097, 10**30)),
        *(("limit", limit, TypeError) for limit in ("3", 3.0, True)),
        ("budget", {"live": 1}, TypeError),
        ("mode", "off", ValueError),
        ("name", 5, TypeError),
        ("name", "n" * 257, ValueError),
        ("directory", 5, TypeError),
        ("directory", "", ValueError),
        ("directory", "a\0b", ValueError),
        *(("refresh", refresh, ValueError) for refresh in (0, -1, float("nan"))),
        ("stale_after", 60, ValueError),
        ("stale_after", "300", TypeError),
        ("on_ledger_error", "ignore", ValueError),
        ("pressure", "critical", TypeError),
        ("state_dir", 5, TypeError),
    ],
)
def test_a_bad_option_is_named_and_touches_nothing(base, name, value, error):
    with pytest.raises(error, match=f"^{name} must be "):
        Gate(**{name: value})
    assert not base.exists()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("live", 0, ValueError),
        ("starting", 1.5, TypeError),
        *(("rate", rate, ValueError) for rate in (0, 0.00009, 10_001, float("nan"), float("inf"))),
        ("rate", "1", TypeError),
        ("burst", 0, ValueError),
    ],
)
def test_a_bad_budget_is_named(name, value, error):
    with pytest.raises(error, match=f"^{name} must be "):
        Budget(**{name: value})


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("intent", "restore", ValueError),
        ("intent", 1, TypeError),
        ("restore", "no", TypeError),
        ("client", [], TypeError),
        *(("timeout", timeout, ValueError) for timeout in (-1, float("nan"))),
        ("timeout", "5", TypeError),
        ("wait", 5, TypeError),
        *(("weight", weight, ValueError) for weight in (0, 3)),
        ("weight", 1.0, TypeError),
        ("label", b"x", TypeError),
        ("label", "l" * 257, ValueError),
    ],
)
def test_a_bad_request_is_named_and_holds_nothing(make_gate, name, value, error):
    gate = make_gate(limit=2)
    with pytest.raises(error, match=f"^{name} must be "):
        gate.acquire(**{"wait": True, name: value})
    assert (gate.status().in_use, gate.status().waiting) == (0, 0)


@pytest.mark.parametrize(("pid", "error"), [(0, ValueError), (-1, ValueError), (2**40, ValueError), ("1", TypeError)])
def test_a_bad_pid_is_named(make_gate, pid, error):
    gate = make_gate()
    with gate.acquire() as slot:
        for call in (slot.started, gate.adopt):
            with pytest.raises(error, match=r"^pid must be "):
                call(pid)
    assert gate.status().in_use == 0


def test_endless_spans_are_accepted(make_gate):
    gate = make_gate(refresh=float("inf"), stale_after=None)
    with gate.acquire(timeout=float("inf")) as slot:
        slot.started(os.getpid())
        assert make_gate().status().in_use == 1
