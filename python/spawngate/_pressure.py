"""The program's own `pressure=` callable. Only a thread that makes a request calls it."""

from __future__ import annotations

from . import _log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LEVELS = ("ok", "elevated", "critical", "unknown")


class AskedPressure:
    """A callable that fails is logged once, and again only if it has worked in between."""

    def __init__(self, ask: Callable[[], str]) -> None:
        self._ask = ask
        self._is_failing = False

    def __call__(self) -> str:
        try:
            level = self._ask()
            if level not in LEVELS:
                raise ValueError(f"it must return one of {LEVELS}, not {level!r:.80}")
        except Exception as error:
            if not self._is_failing:
                self._is_failing = True
                _log.log(_log.WARNING, "the pressure is unknown, since its callable failed: %r", error)
            return "unknown"
        self._is_failing = False
        return LEVELS[LEVELS.index(level)]
