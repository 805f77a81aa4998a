"""A pytest plugin that lets 0.1's guard tests import `spawngate._readers` in a build that has none."""

import importlib.util
import sys
from types import ModuleType

import spawngate

NAME = "spawngate._readers"


class Readers(ModuleType):
    # A test's parameters name these as its file is imported.
    process_table = _from_psutil = None
    _proc = "/proc"

    @property
    def PROC(self):  # noqa: N802
        return self._proc

    @PROC.setter
    def PROC(self, path):  # noqa: N802
        spawngate._native.read_sensors_from(path)
        self._proc = path


if not importlib.util.find_spec(NAME):
    spawngate._readers = sys.modules[NAME] = Readers(NAME)
