"""Variables that look like ours and do not do what was meant."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .._native import Settings

_PATHS = ("SPAWNGATE_DIR", "SPAWNGATE_SAVED_DIR")
_OF_MEMORY = ("SPAWNGATE_MEMORY_FLOOR", "SPAWNGATE_MEMORY_LIMIT", "SPAWNGATE_MEMORY_PER_JOB")
_KNOWN = (*_PATHS, "SPAWNGATE_MODE", "SPAWNGATE_CPUS", *_OF_MEMORY)
_SET_FOR_PROGRAMS = ("SPAWNGATE_ITEMS", "SPAWNGATE_JOBS", "SPAWNGATE_JOBSERVER", "SPAWNGATE_SHIM", "SPAWNGATE_SLOTS")


def check() -> Iterator[tuple[str, str]]:
    """A value that is not valid is not given here: reading it makes the core warn."""
    for name in sorted(os.environ):
        value = os.environ[name].strip()
        if name in _PATHS and value and not (os.path.isabs(value) or value.startswith(("~/", "'", '"'))):
            yield f"{name} is a relative path, so each working directory has its own", "make it an absolute path"
        elif cap := re.fullmatch(r"SPAWNGATE_MAX_([A-Z0-9_]{1,64})", name):
            Settings(cap[1].lower().replace("_", "-"))
        elif name.upper().startswith("SPAWNGATE_") and name not in (*_KNOWN, *_SET_FOR_PROGRAMS):
            yield (
                f"{name} is set, and spawngate reads no such variable",
                f"use {', '.join(_KNOWN)} or SPAWNGATE_MAX_<POOL>, in upper case and with _ for -",
            )
