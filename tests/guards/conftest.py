import os
import subprocess
import sys
from pathlib import Path

import pytest
from spawngate import Deferred, _native


@pytest.fixture
def verdict():
    """What becomes of a declared restore: "go", or the reason that it is deferred for."""

    def ask(gate, intent="automatic-restore"):
        try:
            gate.acquire(intent=intent, timeout=0).release()
        except Deferred as deferral:
            return deferral.reason
        return "go"

    return ask


@pytest.fixture
def operator():
    """Runs the real command."""
    return lambda *words: subprocess.run([sys.executable, "-m", "spawngate", *words], check=True, capture_output=True)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


class Files:
    """A folder that stands in for /proc and /sys, for a machine in any state."""

    def __init__(self, root):
        self.root = root

    def write(self, texts):
        for name, text in texts.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            # In one step, since the keeper may be reading.
            draft = self.root / "draft"
            draft.write_text(f"{text}\n")
            draft.replace(path)

    def memory(self, available, free=None):
        """In GiB, of 10."""
        sizes = dict.fromkeys(["Buffers", "Shmem", "Active", "Inactive"], 0)
        sizes |= {"MemTotal": 10, "MemFree": free or available, "MemAvailable": available}
        sizes["Cached"] = available - sizes["MemFree"]
        self.write({"proc/meminfo": "\n".join(f"{name}: {int(size * 2**20)} kB" for name, size in sizes.items())})

    def cgroups(self, membership, *mounts):
        """Each mount is the cgroup that it shows, its folder, and the rest of its line."""
        point = lambda folder: str(self.root / folder).replace(" ", r"\040")  # noqa: E731
        lines = [f"9 1 0:9 {shown} {point(folder)} rw shared:4 - {rest}" for shown, folder, rest in mounts]
        self.write({"proc/self/cgroup": membership, "proc/self/mountinfo": "\n".join(lines)})


@pytest.fixture
def machine(tmp_path):
    """The built-in guard of this process reads these files. At first they hold only this process."""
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
