"""Every figure is a ratio to something timed beside it in the same run. Nothing here asserts a time."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import limiters
import psutil
import pytest
from report import Report
from support.processes import Peer
from support.waiting import eventually
from timing import Timer, helpers
from turns import Side

FILE_SYSTEMS = {"disk": "/tmp", "tmpfs": "/dev/shm"}
REPORT = Report()


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true", help="only the headline cases, with fewer rounds")
    parser.addoption("--figures", type=Path, help="also save the figures as JSON, for chart.py")
    parser.addoption("--turns", type=int, metavar="FD", help="run as one side of compare.py, which holds this socket")


def pytest_configure(config):
    config.addinivalue_line("markers", "headline: part of the short run")
    config.addinivalue_line("markers", "uninterrupted: compare.py runs all of it for one build, then for the other")
    if config.getoption("--short"):
        config.option.markexpr = "headline"
    if descriptor := config.getoption("--turns"):
        config.pluginmanager.register(Side(descriptor, REPORT), "side")


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write(REPORT.text())
    if path := config.getoption("--figures"):
        REPORT.save(path)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack
    assert psutil.Process().num_fds() < 200, "leaked descriptors slow every later spawn, which would flatter us"


@pytest.fixture
def folder(request, monkeypatch):
    """A private directory on the case's file system, which is where its gates meet."""
    with tempfile.TemporaryDirectory(dir=FILE_SYSTEMS[getattr(request, "param", "disk")]) as folder:
        for name in [name for name in os.environ if name.startswith("SPAWNGATE_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SPAWNGATE_DIR", folder)
        monkeypatch.setenv("SPAWNGATE_SAVED_DIR", f"{folder}/saved")
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
        # As in an installed package, which has its bytecode.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield Path(folder)
        # A helper outlives its command, and would write the log while the folder is removed.
        eventually(lambda: not helpers(folder))


@pytest.fixture
def make_peer(folder, stack):
    return lambda: stack.enter_context(Peer())


@pytest.fixture
def make(folder, stack):
    def make(kind="Spawngate", **options):
        limiter = getattr(limiters, kind)(folder, **options)
        stack.callback(limiter.close)
        return limiter

    return make


@pytest.fixture
def others(make_peer, folder):
    """Another process, whose `owners` each hold some slots."""

    def others(kind="Spawngate", owners=8, each=1, **options):
        peer = make_peer()
        peer.run(f"""
            import limiters, resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
            owners = [limiters.{kind}({str(folder)!r}, **{options!r}) for _ in range({owners})]
            slots = [owner.hold() for owner in owners for _ in range({each})]
        """)
        return peer

    return others


@pytest.fixture
def timer(benchmark, pytestconfig, request):
    side = pytestconfig.pluginmanager.get_plugin("side")
    if side and not request.node.get_closest_marker("uninterrupted"):
        return Timer(benchmark, short=True, give_way=side.give_way)
    return Timer(benchmark, short=bool(side or pytestconfig.getoption("--short")))


@pytest.fixture
def report():
    return REPORT


@pytest.fixture(scope="session")
def floor_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("floor") / "floor.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("floor.c")], check=True)
    return library
