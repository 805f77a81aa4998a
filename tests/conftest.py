import os
import re
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from spawngate import Gate, _native
from support.cgroups import new_cgroup
from support.machine import Files
from support.processes import Peer, Sleepers

# A test with one of these markers is skipped where its condition does not hold.
NEEDS = {
    "unix": ("needs Unix", os.name == "posix"),
    "linux": ("needs Linux", sys.platform == "linux"),
    "windows": ("needs Windows", os.name == "nt"),
    "root": ("needs root", os.name == "posix" and os.geteuid() == 0),
}

# With STRICT_SKIPS=1 a skip fails, unless its reason is one of these or holds the pattern EXCUSED_SKIPS.
RIGHTFUL_SKIPS = r"needs (Unix|Linux|Windows)|only in make \S+"


def pytest_configure(config):
    # A run that was started with & or nohup ignores these, and so would every process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name == "posix":
        for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
    for marker, (reason, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: {reason}")


def pytest_collection_modifyitems(items):
    for item in items:
        for marker, (reason, is_met) in NEEDS.items():
            if not is_met and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STRICT_SKIPS") == "1" and not hasattr(report, "wasxfail"):
        path, line, text = report.longrepr
        reason, excused = text.removeprefix("Skipped: "), os.environ.get("EXCUSED_SKIPS")
        if not (re.fullmatch(RIGHTFUL_SKIPS, reason) or (excused and re.search(excused, reason))):
            report.outcome, report.longrepr = "failed", f"STRICT_SKIPS forbids the skip at {path}:{line}: {reason}"
    return report


# A whole file skips as it is collected.
pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture(autouse=True)
def base(tmp_path, monkeypatch):
    """A ledger directory and saved settings of the test's own, which its child processes inherit."""
    for name in list(os.environ):
        if name.startswith(("SPAWNGATE_", "ORCA_DAEMON_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPAWNGATE_DIR", str(tmp_path / "ledger"))
    monkeypatch.setenv("SPAWNGATE_SAVED_DIR", str(tmp_path / "saved"))
    # A pytest that a test starts would else delete the folders of earlier runs as it exits, which can take minutes.
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path))
    return tmp_path / "ledger"


@pytest.fixture
def ledger(base):
    """The directory of the default pool."""
    return base / "terminals"


@pytest.fixture
def make_gate():
    """Gates that close with the test, and that the pressure on the test machine does not reach."""
    with ExitStack() as stack:
        yield lambda *pool, **options: stack.enter_context(Gate(*pool, **{"pressure": None, **options}))


@pytest.fixture
def make_peer():
    """Other daemons. Keyword arguments make each a `gate`; `Peer.run` gives it code."""
    with ExitStack() as stack:

        def make(*, prefix=(), env=None, with_gate=True, **options):
            peer = stack.enter_context(Peer(prefix=prefix, env=env))
            if with_gate:
                peer.run(f"gate = Gate(**{ {'pressure': None, **options}!r})")
            return peer

        yield make


@pytest.fixture
def sleepers():
    """Processes that only exist, ended with the test."""
    with Sleepers() as sleepers:
        yield sleepers


@pytest.fixture
def cgroup():
    """Name it before the fixtures whose processes run in it."""
    with new_cgroup("memory") as cgroup:
        yield cgroup


@pytest.fixture
def machine(tmp_path):
    """The gates of this process read these files. At first they hold only this process."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    proc = Path(tmp_path, "machine", "proc")
    (proc / str(os.getpid())).mkdir(parents=True)
    (proc / "self").symlink_to(str(os.getpid()))
    files = Files(proc.parent)
    files.memory(available=5)
    _native.read_sensors_from(str(proc))
    yield files
    _native.read_sensors_from("/proc")


@pytest.fixture
def share(tmp_path):
    """So much of the memory that is free, in bytes. Tests only promise it, with wide margins for other programs."""
    with Gate(directory=tmp_path / "looking") as gate:
        free = gate.status().memory.free
    return lambda part: int(free * part)


@pytest.fixture
def whole(monkeypatch):
    """So much of all the memory that could ever be granted, which for the test's gates is 1 GiB."""
    monkeypatch.setenv("SPAWNGATE_MEMORY_LIMIT", "1G")
    monkeypatch.setenv("SPAWNGATE_MEMORY_FLOOR", "0")
    return lambda part: int(2**30 * part)
