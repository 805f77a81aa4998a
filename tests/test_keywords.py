"""The typed keyword arguments are those that are really taken. `make wheel-check` shows that mypy uses them."""

import inspect
import runpy
import subprocess
from pathlib import Path

import spawngate
from spawngate import Gate
from spawngate._spawning import Spawn


def keywords(function, *less):
    parameters = inspect.signature(function).parameters.values()
    return {it.name for it in parameters if it.kind in (it.KEYWORD_ONLY, it.POSITIONAL_OR_KEYWORD)} - set(less)


def test_the_typed_keywords_are_the_real_ones():
    stub = runpy.run_path(
        str(Path(spawngate.__file__).with_name("_keywords.pyi")), {"__package__": "spawngate"}, "spawngate.x"
    )
    typed = {name: set(kind.__annotations__) for name, kind in stub.items() if name.endswith("Options")}
    # Python 3.10 has no process_group.
    of_popen = keywords(Spawn) | keywords(subprocess.Popen, "args") | {"process_group"}
    assert typed["GateOptions"] == keywords(Gate, "pool", "directory")
    assert typed["PopenOptions"] == of_popen
    assert typed["RunOptions"] == of_popen | keywords(subprocess.run)
    assert keywords(Spawn, "gate_timeout", "follow_group", "warm_up", "item_env") == keywords(
        Gate.acquire, "self", "timeout"
    )
