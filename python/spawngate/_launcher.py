"""The native program that takes a terminal in the child, and becomes the real one once its pid is in the ledger.

With it no Python runs after the fork, which then need not copy the daemon's heap. Its side is `unix/terminal.rs`.
"""

from __future__ import annotations

import errno
import os
import sys

from . import _log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

assert sys.platform != "win32"

PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_spawngate")
# The dynamic loader reads variables that start like this. They are meant for the program, and could keep the launcher
# from starting, so they pass through it under a prefix that it removes.
_FOR_THE_LOADER = ("LD_", "DYLD_")
_PREFIX = "SPAWNGATE_FOR_PROGRAM_"

_has_warned = False


class Launcher:
    """Start `command` with `options`, and then `let_go`. Without that, as when this process is killed, it exits."""

    def __init__(self, words: Sequence[Any], options: dict[str, Any], terminal: int | None) -> None:
        program = options.pop("executable", None)
        self._words = [program or "/bin/sh", "-c", *words] if options.pop("shell", False) else words
        self._program = self._words[0] if program is None else program
        self._terminal = terminal
        self.options = options
        variables = os.environ if options.get("env") is None else options["env"]
        if any(os.fsdecode(name).startswith(_FOR_THE_LOADER) for name in variables):
            options["env"] = {_hidden_from_loader(os.fsdecode(name)): value for name, value in variables.items()}

    def __enter__(self) -> Launcher:
        import socket
        from contextlib import ExitStack, suppress

        with ExitStack() as stack:
            self._ours, self._theirs = map(stack.enter_context, socket.socketpair())
            path, own = PATH, [self._theirs.fileno()]
            # gevent makes it one that does not block, on which the launcher could not wait.
            os.set_blocking(own[0], True)
            if self.options.get("user") is not None and sys.platform == "linux":
                # Another user may not be let into the folders above it.
                with suppress(OSError):
                    own.append(stack.enter_context(open(PATH, "rb")).fileno())
                    path = f"/proc/self/fd/{own[-1]}"
            if self.options.get("close_fds", True) or self.options.get("pass_fds"):
                self.options["pass_fds"] = (*self.options.get("pass_fds", ()), *own)
            else:
                for descriptor in own:
                    os.set_inheritable(descriptor, True)
            self.command = [path, "--start-on-terminal", ",".join(map(str, own)), self._program, *self._words]
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def let_go(self) -> None:
        """Returns once the program runs, and raises what `Popen` would if it cannot."""
        import socket

        # Made only now: a fork in another task would keep it open, and us waiting.
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as errors:
            with open(writer, "wb", buffering=0), self._theirs:
                socket.send_fds(self._ours, [b"!"], [writer] if self._terminal is None else [writer, self._terminal])
            if number := int(errors.read(16) or 0):
                raise OSError(number, os.strerror(number), self._program)

    def give_up(self, error: OSError) -> None:
        """Before a second start without the launcher. Raises `error` if the launcher cannot be what caused it."""
        if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.EPERM):
            raise error
        self._opened.close()

    def warn_once(self, error: OSError) -> None:
        """After that second start has worked, which shows that the launcher was the cause."""
        global _has_warned
        if not _has_warned:
            _has_warned = True
            message = "%s cannot be run (%s), so terminals start slowly, and run for a moment before they are counted"
            _log.log(_log.WARNING, message, PATH, error.strerror)


def _hidden_from_loader(name: str) -> str:
    return _PREFIX + name if name.startswith(_FOR_THE_LOADER) else name
