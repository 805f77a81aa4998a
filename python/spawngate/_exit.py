"""Telling the gates that the program is ending in good order.

They close only after the interpreter has, so every `atexit` handler and daemon thread can still use them. But a
multiprocessing child may end with `os._exit`, and a `state_dir` must not take that for a crash.
"""

from __future__ import annotations

import atexit
import sys

from ._native import wind_down

# After multiprocessing's own finalizers, and after it has joined the child's workers.
_LAST = -100


def wind_down_at_exit() -> None:
    """The native module calls it once in each process that uses a gate."""
    atexit.register(wind_down)
    if util := sys.modules.get("multiprocessing.util"):
        _finalize_with(util)
        # A child drops its finalizers just before it runs its target, and may have made a gate before that.
        util.register_after_fork(util, _finalize_with)


def _finalize_with(util: object) -> None:
    if sys.modules["multiprocessing"].parent_process() is not None:
        util.Finalize(None, wind_down, exitpriority=_LAST)  # type: ignore[attr-defined]
