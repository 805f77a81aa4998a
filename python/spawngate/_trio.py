"""As much of an asyncio loop as a waiting request needs, on trio. It is imported only once the program has trio."""

from __future__ import annotations

from collections.abc import Callable

import trio
from trio import Event, sleep
from trio.lowlevel import checkpoint

__all__ = ["Event", "Loop", "checkpoint", "current_run", "sleep", "wait"]


def current_run() -> trio.lowlevel.TrioToken | None:
    try:
        trio.lowlevel.current_task()
    except RuntimeError:
        return None
    return trio.lowlevel.current_trio_token()


async def wait(event: Event, seconds: float) -> None:
    with trio.move_on_after(seconds):
        await event.wait()


class Loop:
    """For one reader."""

    def __init__(self) -> None:
        self._run, self._reading = trio.lowlevel.current_trio_token(), trio.CancelScope()

    def add_reader(self, descriptor: int, read: Callable[[], object]) -> None:
        async def keep_reading() -> None:
            with self._reading:
                while True:
                    await trio.lowlevel.wait_readable(descriptor)
                    read()

        trio.lowlevel.spawn_system_task(keep_reading, name="spawngate")

    def remove_reader(self, _descriptor: int) -> None:
        self._reading.cancel()

    def call_soon_threadsafe(self, call: Callable[..., object], *arguments: object) -> None:
        self._run.run_sync_soon(call, *arguments)
