"""Waiting between the frames of `status --watch`, in a way that the key q ends."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

_QUIT = ("q", "Q")

if sys.platform == "win32":
    import msvcrt

    @contextlib.contextmanager
    def listening() -> Iterator[Callable[[float], bool]]:
        """Gives a function that waits for so many seconds, and returns whether q was pressed."""
        yield _wait

    def _wait(seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if msvcrt.kbhit() and msvcrt.getwch() in _QUIT:
                return True
            time.sleep(0.05)
        return False

else:
    import select
    import signal
    import termios
    import tty

    @contextlib.contextmanager
    def listening() -> Iterator[Callable[[float], bool]]:
        """Gives a function that waits for so many seconds, and returns whether q was pressed."""
        if not _is_in_foreground():
            yield _sleep
            return
        usual = termios.tcgetattr(0)
        # By default SIGTERM would end the process with the terminal's echo still off.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            tty.setcbreak(0, termios.TCSANOW)
            yield _wait
        finally:
            if _is_in_foreground():
                termios.tcsetattr(0, termios.TCSANOW, usual)

    def _wait(seconds: float) -> bool:
        # After Ctrl-Z and `bg`, another frame would be drawn over the shell's prompt.
        while os.tcgetpgrp(0) != os.getpgrp():
            time.sleep(seconds)
        # A shell puts its own modes back when it suspends a job.
        tty.setcbreak(0, termios.TCSANOW)
        if not select.select([0], [], [], seconds)[0]:
            return False
        keys = os.read(0, 1024).decode("latin-1")
        return not keys or any(key in _QUIT for key in keys)

    def _sleep(seconds: float) -> bool:
        time.sleep(seconds)
        return False

    def _is_in_foreground() -> bool:
        """A background job would be stopped for touching its terminal."""
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False
