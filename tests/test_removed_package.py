"""A daemon goes on when the package that it has imported is removed or upgraded."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spawngate

PACKAGE = Path(spawngate.__file__).parent

DAEMON = """
import pickle, shutil, sys
sys.path.insert(0, "lib")
import spawngate
shutil.rmtree("lib")

import asyncio, trio
gate = spawngate.Gate(limit=1, pressure=None)

async def wait_for_a_slot():
    with gate.acquire():
        try:
            await gate.acquire_async(timeout=0.05)
        except spawngate.CapReached as refusal:
            return refusal.reason

async def spawn():
    terminal, master = await gate.spawn_pty_async(["true"])
    return await terminal.wait(), await (await gate.create_subprocess_exec("true")).wait()

print(asyncio.run(wait_for_a_slot()), trio.run(wait_for_a_slot), *asyncio.run(spawn()))
print(gate.spawn_pty(["true"])[0].wait(), gate.run(["true"]).returncode, gate.status().in_use)
print(pickle.loads(pickle.dumps(spawngate.Intent.AUTOMATION)))
"""


def test_importing_it_loads_every_module_that_a_daemon_could_need():
    program = "import spawngate, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    left_out = {path.stem for path in PACKAGE.glob("_[a-z]*.py") if f"spawngate.{path.stem}" not in loaded}
    assert left_out == ({"_launcher", "_pty"} if sys.platform == "win32" else set())


@pytest.mark.unix
def test_each_call_works_for_the_first_time_after_its_files_are_gone(tmp_path):
    pytest.importorskip("trio")
    shutil.copytree(PACKAGE, tmp_path / "lib/spawngate")
    said = subprocess.check_output([sys.executable, "-c", DAEMON], cwd=tmp_path, text=True)
    assert said == "host_cap host_cap 0 0\n0 0 0\nautomation\n"
