"""Telling the gates that the program is ending in good order.

They close only after the interpreter has, so every `atexit` handler and daemon thread can still use them. But a
multiprocessing child may end with `os._exit`, and a `state_dir` must not take that for a crash.
"""

from __future__ import annotations

import atexit
import sys

from ._native import wind_down
from ._sleeping import threads_are_greenlets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Thread

# After multiprocessing's own finalizers, and after it has joined the child's workers.
_LAST = -100
_LAST_THREAD = "spawngate-exit"


def wind_down_at_exit() -> None:
    """The native module calls it once in each process that uses a gate."""
    atexit.register(_wind_down_after_threads)
    if util := sys.modules.get("multiprocessing.util"):
        _finalize_with(util)
        # A child drops its finalizers just before it runs its target, and may have made a gate before that.
        util.register_after_fork(util, _finalize_with)


def _finalize_with(util: object) -> None:
    if sys.modules["multiprocessing"].parent_process() is not None:
        util.Finalize(None, _wind_down_after_threads, exitpriority=_LAST)  # type: ignore[attr-defined]


def _wind_down_after_threads() -> None:
    """A multiprocessing child joins its threads only after its exit handlers, and they may work on for hours."""
    if _working_threads() and sys.modules["threading"].main_thread().is_alive():
        sys.modules["threading"].Thread(target=_join_and_wind_down, name=_LAST_THREAD, daemon=False).start()
    else:
        wind_down()


def _join_and_wind_down() -> None:
    while working := _working_threads():
        working[0].join()
    wind_down()


def _working_threads() -> list[Thread]:
    threading = sys.modules.get("threading")
    # Once it is patched, `threading` may list threads that never end.
    if threading is None or threads_are_greenlets():
        return []
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    return [thread for thread in others if not thread.daemon and thread.name != _LAST_THREAD and thread.is_alive()]
