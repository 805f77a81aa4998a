"""Starting an asyncio process under a slot. asyncio forks at once, but tells the pid only some turns later."""

from __future__ import annotations

import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Coroutine, Generator, Sequence
    from typing import Any, TypeVar
    from weakref import WeakValueDictionary

    from ._native import Slot, Tie

    _T = TypeVar("_T")

# asyncio needs two, and three more for each pipe.
_TURNS_OF_A_START = 32

# By the id of their event loop.
_locks: WeakValueDictionary[int, asyncio.Lock] | None = None


async def start(tie: Tie, slot: Slot, command: Sequence[Any], options: dict[str, Any]) -> asyncio.subprocess.Process:
    import asyncio
    from weakref import WeakValueDictionary

    global _locks
    if _locks is None:
        _locks = WeakValueDictionary()
    cancellations: list[asyncio.CancelledError] = []
    # One spawn at a time on each loop, so that at most one child is not yet named in the ledger.
    async with _locks.setdefault(id(asyncio.get_running_loop()), asyncio.Lock()):
        tie.begin(slot)
        try:
            process = await _despite(cancellations, asyncio.create_subprocess_exec(*command, **options))
        except (KeyboardInterrupt, SystemExit):
            tie.bind_lost(slot)
            raise
        try:
            tie.bind(slot, process.pid)
        except BaseException:
            _kill(process)
            raise
    if cancellations:
        await abandon(tie, slot, process)
        raise cancellations[0]
    return process


async def abandon(tie: Tie, slot: Slot, process: asyncio.subprocess.Process) -> None:
    """Ends a process that the caller will never have, as asyncio does. A group that it leaves keeps the slot."""
    import asyncio

    _kill(process)
    # `wait` would also wait for whoever has inherited its pipes.
    while process.returncode is None:
        await asyncio.sleep(0.001)
    tie.settle(slot)


def _kill(process: asyncio.subprocess.Process) -> None:
    try:
        process.kill()
    except ProcessLookupError:
        pass


@types.coroutine
def _despite(
    cancellations: list[asyncio.CancelledError], starting: Coroutine[Any, Any, _T]
) -> Generator[Any, None, _T]:
    """Runs `starting` to its end, since a cancellation would make it lose the pid.

    A task of its own would do the same, but later, and `asyncio.run` cancels every task when it ends.
    """
    import asyncio
    from contextlib import suppress

    while True:
        try:
            awaited = starting.send(None)
        except StopIteration as ended:
            return ended.value  # type: ignore[no-any-return]
        for _ in range(_TURNS_OF_A_START):
            # The turn after that is for the callbacks that were due before it.
            was_done = awaited is None or awaited.done()
            try:
                yield
            except asyncio.CancelledError as cancellation:
                cancellations.append(cancellation)
            if was_done:
                break
        else:
            if cancellations:
                awaited.cancel()
            # `starting` finds in the future what was raised.
            with suppress(Exception, asyncio.CancelledError):
                yield awaited
