"""One cap and one budget for all of a user's daemons, with no server and no lock.

gate = Gate("ffmpeg", limit=4)
gate.run(["ffmpeg", "-version"], wait=True)
"""

# All of the package is loaded now, since it may be removed or upgraded while the program runs. So that this stays
# quick, each module imports the slower parts of the standard library only when it needs them.
from . import _exit, _intent, _log  # noqa: F401
from ._errors import CapReached, Deferred, GateClosed, LedgerError, Refused, UnderPressure
from ._gate import Gate
from ._native import VERSION as __version__  # noqa: N811
from ._native import Budget, Slot
from ._status import Status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._intent import Intent
else:

    def __getattr__(name: str) -> object:
        if name != "Intent":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _intent.Intent


del TYPE_CHECKING

__all__ = [
    "Budget",
    "CapReached",
    "Deferred",
    "Gate",
    "GateClosed",
    "Intent",
    "LedgerError",
    "Refused",
    "Slot",
    "Status",
    "UnderPressure",
    "__version__",
]
