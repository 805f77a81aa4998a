"""The terminal that `spawn_pty` starts a process on."""

from __future__ import annotations

import fcntl
import os
import signal
import sys
import termios
from collections.abc import Callable, Sequence
from typing import Any

from . import _launcher

assert sys.platform != "win32"


class Pty:
    """A new terminal for one start. Its master stays open unless the start fails."""

    master: int
    _terminal: int

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._prepare: Callable[[], object] | None = options.get("preexec_fn")

    def __enter__(self) -> None:
        self.master, self._terminal = os.openpty()
        for stream in ("stdin", "stdout", "stderr"):
            self._options.setdefault(stream, self._terminal)

    def __exit__(self, failure: object, *_: object) -> None:
        os.close(self._terminal)
        if failure:
            self.hang_up()

    def hang_up(self) -> None:
        """Comes before any wait for a process that is given up: on macOS it cannot exit while its output is unread."""
        master, self.master = self.master, -1
        if master >= 0:
            os.close(master)

    def launcher(self, words: Sequence[Any]) -> _launcher.Launcher:
        if self._prepare:
            # It may rely on the terminal, or ignore a signal again.
            return _launcher.Launcher(words, self.options_without_launcher(), terminal=None)
        return _launcher.Launcher(words, {**self._options, "start_new_session": True}, self._terminal)

    def options_without_launcher(self) -> dict[str, Any]:
        return {**self._options, "start_new_session": False, "preexec_fn": self._take_in_child}

    def _take_in_child(self) -> None:
        # uvloop would start the session only after this.
        os.setsid()
        fcntl.ioctl(self._terminal, termios.TIOCSCTTY, 0)
        # A daemon started with & or nohup ignores some of these, and its terminals must not.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        if self._prepare:
            self._prepare()
