"""What is behind a `Gate`: its core, and the loop of attempts and sleeps that the core leaves to Python."""

from __future__ import annotations

import time

from . import _log, _sleeping
from ._native import Core, Request, Settings, Slot
from ._pressure import AskedPressure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    # What a request waits for, or None after a lost race, and the longest that it may sleep.
    Pause = tuple[str | None, float]

_LONGEST_SLEEP = 30.0


class Engine:
    def __init__(self, pool: str, settings: Settings, pressure: object) -> None:
        self.pool = pool
        self.core = Core(settings)
        self._pressure = AskedPressure(pressure) if callable(pressure) else None
        _log.log(_log.DEBUG, "%s: joined %s", pool, settings.ledger)

    def acquire(self, request: Request) -> Slot:
        # The slot is in no variable here, where the traceback of a Ctrl-C after the `try` would keep it.
        try:
            return self._obtain(request)
        except BaseException:
            request.abort()
            raise

    async def acquire_async(self, request: Request) -> Slot:
        try:
            return await self._obtain_async(request)
        except BaseException:
            request.abort()
            raise

    def _obtain(self, request: Request) -> Slot:
        last = None
        while not isinstance(step := self._attempt(request), Slot):
            if step[0] is None:
                time.sleep(step[1])
            else:
                _sleeping.sleep(request, self._nap(step, last))
                last = step
        return step

    async def _obtain_async(self, request: Request) -> Slot:
        pause: Callable[[float], Awaitable[None]]
        if _sleeping.trio_run():
            import trio

            # Under trio every call that may wait also lets others run, and can be cancelled.
            await trio.lowlevel.checkpoint()
            pause, sleep = trio.sleep, _sleeping.sleep_under_trio
        else:
            pause, sleep = _sleeping.pause_under_asyncio, _sleeping.sleep_under_asyncio
        last = None
        while not isinstance(step := self._attempt(request), Slot):
            if step[0] is None:
                await pause(step[1])
            else:
                await sleep(request, self._nap(step, last))
                last = step
        return step

    def _attempt(self, request: Request) -> Slot | Pause:
        step = request.attempt()
        while step is None:
            step = request.attempt(self._pressure() if self._pressure else "unknown")
        if isinstance(step, Slot):
            _log.log(_log.DEBUG, "granted %r", step)
        return step

    def _nap(self, pause: Pause, last: Pause | None) -> float:
        if last is None:
            _log.log(_log.DEBUG, "%s: waiting for %s", self.pool, pause[0])
        return min(pause[1], _LONGEST_SLEEP)
