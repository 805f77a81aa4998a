"""Ctrl-C during the request that starts the keeper. Python 3.14 can deliver it between a `with` and its block."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.unix


@pytest.mark.parametrize("kind", ["trace", "signal"])
@pytest.mark.parametrize("weight", [1, 2], ids=["granted", "waiting"])
def test_an_interruption_at_any_point_leaves_no_lock_held(make_gate, kind, weight):
    command = [sys.executable, Path(__file__).with_name("interrupted_main.py"), kind, str(weight)]
    with make_gate(limit=2).acquire():
        ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert int(ended.stdout) > 2
