"""The terminal that `spawn_pty` starts a process on."""

from __future__ import annotations

import os
import sys

from . import _launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

assert sys.platform != "win32"


class Pty:
    """A new terminal for one start. Its master stays open unless the start fails."""

    master: int
    _terminal: int

    def __init__(self, options: dict[str, Any]) -> None:
        # The program leads a new session, and so a new group. Asking for either a second time would fail.
        if (group := options.pop("process_group", None)) not in (None, 0):
            raise ValueError(f"a terminal's program leads a session of its own, so process_group cannot be {group!r}")
        if options.get("preexec_fn") in (os.setsid, os.setpgrp):
            del options["preexec_fn"]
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
        # Here, since an import after the fork could wait for a lock that another thread held.
        import fcntl
        import signal
        import termios

        def take_terminal() -> None:
            # uvloop would start the session only after this.
            os.setsid()
            fcntl.ioctl(self._terminal, termios.TIOCSCTTY, 0)
            self._close_copies_at_exec()
            # A daemon started with & or nohup ignores some of these, and its terminals must not.
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)
            if self._prepare:
                self._prepare()

        return {**self._options, "start_new_session": False, "preexec_fn": take_terminal}

    def _close_copies_at_exec(self) -> None:
        """uvloop leaves the child a spare copy of each stream. A detached job would keep the terminal open by them."""
        for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
            if descriptor > 2 and os.isatty(descriptor) and os.path.sameopenfile(descriptor, self._terminal):
                os.set_inheritable(descriptor, False)
