"""The `spawngate` logger. Importing `logging` would double the cost of importing us, so the first gate does it."""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import logging
    from collections.abc import Callable

    from ._native import Delivery

DEBUG, INFO, WARNING = 10, 20, 30
# The frames from `emit` up to the program's own `Gate(...)`.
_DEPTH_OF_A_NEW_GATE = 5

_logger: logging.Logger | None = None
_show_warning: Callable[[str], object] | None = None


def divert(show_warning: Callable[[str], object]) -> None:
    """For the command, which shows warnings itself and so need never import `logging`."""
    global _show_warning
    _show_warning = show_warning


def log(level: int, message: str, *arguments: object) -> None:
    """Never raises an `Exception`: a failing handler must not change a decision."""
    try:
        if _show_warning:
            if level >= WARNING:
                _show_warning(message % arguments)
            return
        logger = _logger or _set_up()
        if logger.isEnabledFor(level):
            # Formatted now, so that a record that is kept does not keep a slot alive.
            logger.log(level, message % arguments)
    except Exception:  # noqa: S110
        pass


def emit(kind: str, text: str) -> None:
    """What a gate had to say. An alarm is also a warning, which Python shows although no log is set up."""
    log(INFO if kind == "info" else WARNING, "%s", text)
    if kind == "alarm":
        try:
            import warnings

            warnings.warn(f"spawngate: {text}", RuntimeWarning, stacklevel=_DEPTH_OF_A_NEW_GATE)
        except Exception:  # noqa: S110
            pass


def start_forwarder(delivery: Delivery) -> None:
    """Logs on a new thread what the keeper had to say."""
    # eventlet replaces the handlers' locks with its own, which can hang if two real threads meet at one.
    if type(_thread.allocate_lock()).__module__.startswith("eventlet"):
        return
    gevent = sys.modules.get("gevent.monkey")
    start = gevent.get_original("_thread", "start_new_thread") if gevent else _thread.start_new_thread
    start(_deliver, (delivery,))


def _deliver(delivery: Delivery) -> None:
    while records := delivery.take():
        for kind, text in records:
            try:
                emit(kind, text)
            except BaseException:  # noqa: S110
                # There is nobody to raise a handler's SystemExit to.
                pass


def _set_up() -> logging.Logger:
    global _logger
    import logging

    _logger = logging.getLogger("spawngate")
    # Without a handler, Python would print warnings on the program's stderr.
    _logger.addHandler(logging.NullHandler())
    return _logger
