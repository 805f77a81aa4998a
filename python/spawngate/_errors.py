from __future__ import annotations

import errno
import sys

from . import _log, _native, _status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Refused(Exception):
    """A request was not granted. Nothing is held, and nothing is broken."""

    reason: str
    """`host_cap`, `live_cap`, `paused`, `pressure`, `deadline` or `deadlock`."""
    in_use: int = 0
    limit: int = 0
    at_cap: bool = False
    """Whether the cap is full, as opposed to the budget."""
    retry_after: float | None = None
    """Seconds until the same request could succeed, where that is known."""
    holders: tuple[_status.Holder, ...] = ()
    """The largest owners, the very largest first."""
    label: str | None = None
    memory_needed: int | None = None
    """The request's `memory` in bytes, if that is what there was no room for."""
    memory_free: int | None = None
    """How many bytes it could have had."""
    code: str


class CapReached(Refused):
    """The cap has no room. `str()` is a text for the person who asked."""

    reason = "host_cap"
    code = "terminal_host_cap"
    at_cap = True
    _pool = "terminals"
    _orca = False
    _weight = 1
    _advice = "TryLater"

    def message(self, language: str = "en") -> str:
        """The text in en, es, fr, ja, ko or zh. A locale such as `fr_CA.UTF-8` works; any other gives English."""
        holder = vars(self.holders[0]) if self.holders else None
        numbers = self.in_use, self.limit, self._weight
        return _native.full_pool_message(language or "en", self._pool, numbers, holder, self._orca, self._advice)


class Deferred(Refused):
    """Automatic work must come back later. Keep what is needed to start it then."""

    reason = "live_cap"
    code = "terminal_spawn_deferred:live_cap"


class UnderPressure(Refused):
    """A request that cannot be deferred found no room for its `memory`, or critical pressure until its deadline."""

    reason = "pressure"
    code = "terminal_spawn_refused: host under pressure"


class GateClosed(RuntimeError):
    """The gate was closed before or during the call."""


class LedgerError(OSError):
    """The ledger cannot be used, and the gate was made with `on_ledger_error="raise"`."""

    @property
    def path(self) -> str:
        return str(self.filename)


def refusal(error: Refused, code: str, fields: dict[str, Any], pool: str, wording: tuple[bool, int, str]) -> Refused:
    """Called by the native module. Everything goes in `args` and `__dict__`, which is what pickling keeps."""
    vars(error).update(fields, code=code, holders=_status.frozen("holders", fields["holders"]))
    if isinstance(error, CapReached):
        error._pool, error._orca, error._weight, error._advice = pool, *wording
    verb = "deferred" if isinstance(error, Deferred) else "refused"
    use = (error.in_use, error.limit)
    _log.log(_log.INFO, "%s: %s (%s), %d of %d in use, label %r", pool, verb, error.reason, *use, error.label)
    return error


def ledger_error(os_error: int | None, cause: str, path: str) -> LedgerError:
    """Called by the native module."""
    if sys.platform == "win32" and os_error:
        # Windows has numbers of its own, which Python translates. A `winerror` would not survive pickling.
        os_error = OSError(0, cause, None, os_error).errno
    return LedgerError(os_error or errno.EIO, cause, path)
