"""As much of an asyncio loop as a waiting request needs, on trio. Only a program that has imported trio gets here."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    import trio


def current_run() -> trio.lowlevel.TrioToken | None:
    import trio

    try:
        trio.lowlevel.current_task()
    except RuntimeError:
        return None
    return trio.lowlevel.current_trio_token()


class Loop:
    """For one reader."""

    def __init__(self) -> None:
        import trio

        self._run, self._reading = trio.lowlevel.current_trio_token(), trio.CancelScope()

    def add_reader(self, descriptor: int, read: Callable[[], object]) -> None:
        import trio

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
