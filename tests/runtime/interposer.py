"""The test's end of interpose.c."""

import contextlib
import ctypes
import enum
import mmap
import os

from support.waiting import eventually


class Action(enum.IntEnum):
    NOTHING = 0
    HOLD_OPEN = 1
    HOLD_FSYNC = 2
    NOT_FOUND = 3
    EMPTY = 4


class Rule(ctypes.Structure):
    _fields_ = (
        ("action", ctypes.c_int),
        ("spared", ctypes.c_int),
        ("matches", ctypes.c_int),
        ("pattern", ctypes.c_char * 4096),
    )


class Interposer:
    """Meddles with the peer that was given `env`."""

    def __init__(self, library, path):
        path.write_bytes(bytes(Rule()))
        with path.open("r+b") as file:
            self._rule = Rule.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "INTERPOSE_RULE": str(path)}

    @contextlib.contextmanager
    def doing(self, action, pattern, *, spared=0):
        """A hold lasts to the end of the block. The other actions strike one open, after the first `spared`."""
        self._rule.pattern, self._rule.spared, self._rule.matches = os.fsencode(pattern), spared, 0
        self._rule.action = action
        try:
            yield
        finally:
            self._rule.action = Action.NOTHING

    def has_struck(self):
        return self._rule.matches > self._rule.spared

    def wait_until_held(self):
        eventually(self.has_struck)
