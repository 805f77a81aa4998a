"""One cap and one budget for all of a user's daemons, with no server and no lock.

gate = Gate("ffmpeg", limit=4)
gate.run(["ffmpeg", "-version"], wait=True)
"""

# The native module calls these, perhaps when no descriptor is left to import them with.
from . import _exit, _log  # noqa: F401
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
        # Importing `enum` takes longer than all the rest of this package.
        if name != "Intent":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._intent import Intent

        return Intent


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
