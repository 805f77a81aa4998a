"""Real cgroups, below the one that the tests run in."""

import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from .waiting import eventually

MIB = 2**20


@contextmanager
def new_cgroup(controller):
    """Its folder, which has the children `inner` and `other`. Whatever runs in them must end first."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((path for _, controllers, path in lines if controllers == controller), None)
    if own is None:
        pytest.skip(f"needs cgroup v1 with the {controller} controller")
    outer = Path(f"/sys/fs/cgroup/{controller}{own}", f"spawngate-test-{uuid.uuid4().hex}")
    with ExitStack() as stack:
        for folder in (outer, outer / "inner", outer / "other"):
            try:
                folder.mkdir()
            except OSError as error:
                pytest.skip(f"cannot make a cgroup: {error}")
            stack.callback(_remove, folder)
        yield outer


def _remove(folder):
    eventually(lambda: not (folder / "tasks").read_text())
    folder.rmdir()


def inside(cgroup):
    """A prefix that runs a command there."""
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]


def limit_memory(cgroup, mib):
    (cgroup / "memory.limit_in_bytes").write_text(str(mib * MIB))
    # So that a machine with swap kills too.
    (cgroup / "memory.swappiness").write_text("0")


def oom_kills(cgroup):
    return _figure(cgroup / "memory.oom_control", "oom_kill")


def anonymous_mib(cgroup):
    return _figure(cgroup / "memory.stat", "total_rss") / MIB


def _figure(path, name):
    return int(dict(map(str.split, path.read_text().splitlines()))[name])
