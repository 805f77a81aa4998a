"""A pytest plugin that lets 0.1's tests import the private modules that this build no longer has."""

import importlib.util
import sys
from types import ModuleType

import spawngate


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


for module in (Readers("spawngate._readers"), ModuleType("spawngate._cli.numbers")):
    if not importlib.util.find_spec(module.__name__):
        package, _, name = module.__name__.rpartition(".")
        sys.modules[module.__name__] = module
        setattr(sys.modules[package], name, module)
