import shutil
import sys

import pytest
from command.conftest import end_family

from .machines import Machine
from .sandbox import USER, Sandbox, Unavailable

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Unavailable as reason:
        pytest.skip(str(reason))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture
def sandbox(monkeypatch):
    """Its peers use the default ledger directory, which there is the test's own."""
    with Sandbox() as sandbox:
        monkeypatch.delenv("SPAWNGATE_DIR")
        monkeypatch.setenv("SPAWNGATE_SAVED_DIR", "/tmp/saved")
        yield sandbox


@pytest.fixture
def machine(sandbox, monkeypatch):
    """A user's commands in that sandbox."""
    if not shutil.which("bwrap"):
        raise Unavailable("needs bubblewrap")
    sandbox.sh(f"install -d -o {USER} /tmp/work")
    monkeypatch.setenv("SPAWNGATE_SAVED_DIR", "/tmp/work/saved")
    machine = Machine(sandbox)
    yield machine
    for process in machine.started:
        with process:
            end_family(process)


@pytest.fixture(params=["local", "raise"])
def on_ledger_error(request):
    return request.param


@pytest.fixture
def make_daemon(make_peer):
    """A peer with a cap of 4, whose `warned` lists its warnings and whose `free()` counts what it could take."""

    def make(*, prefix=(), env=None, before="pass", with_gate=True, **options):
        peer = make_peer(prefix=prefix, env=env, with_gate=False)
        peer.run(f"""
            import logging, resource
            warned, handler = [], logging.Handler(logging.WARNING)
            handler.emit = lambda record: warned.append(record.getMessage())
            logging.getLogger("spawngate").addHandler(handler)

            def join():
                return Gate(**{ {"limit": 4, "pressure": None, **options}!r})

            def free(**request):
                taken = []
                try:
                    while True:
                        taken.append(gate.acquire(**request))
                        taken[-1].started()
                except Refused:
                    return len(taken)
                finally:
                    for slot in taken:
                        slot.release()
        """)
        peer.run(before)
        if with_gate:
            peer.run("gate = join()")
        return peer

    return make
