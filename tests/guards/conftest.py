import subprocess
import sys

import pytest
from spawngate import Deferred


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
