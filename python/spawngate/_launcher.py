"""The native program that takes a terminal in the child, and becomes the real one once its pid is in the ledger.

With it no Python runs after the fork, which then need not copy the daemon's heap. Its side is `rust/launcher`.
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

PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_spawngate_launcher")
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
        given = options.get("env")
        if any(name.startswith(_FOR_THE_LOADER) for name in (os.environ if given is None else map(os.fsdecode, given))):
            variables = os.environ if given is None else given
            options["env"] = {_hidden_from_loader(os.fsdecode(name)): value for name, value in variables.items()}

    def __enter__(self) -> Launcher:
        # Not `socket`, whose wrappers are slow, and which gevent replaces.
        import _socket

        self._ours, self._theirs = _socket.socketpair()
        self._opened: list[Any] = [self._ours, self._theirs]
        try:
            self.command = self._command()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for opened in self._opened:
            opened.close()

    def let_go(self, has_copies: bool = False) -> None:
        """Returns once the program runs, and raises what `Popen` would if it cannot.

        `has_copies` says that the launcher may have been left more descriptors of the terminal than its streams.
        """
        import _socket

        # Made only now: a fork in another task would keep it open, and us waiting.
        reader, writer = os.pipe()
        with open(reader, "rb", buffering=0) as errors:
            with open(writer, "wb", buffering=0):
                sent = [writer] if self._terminal is None else [writer, self._terminal]
                packed = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in sent)
                self._ours.sendmsg([b"!" if has_copies else b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
            self._theirs.close()
            if number := int(errors.read(16) or 0):
                raise OSError(number, os.strerror(number), self._program)

    def give_up(self, error: OSError) -> None:
        """Before a second start without the launcher. Raises `error` if the launcher cannot be what caused it."""
        if error.errno not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.EPERM):
            raise error
        self.__exit__()

    def warn_once(self, error: OSError) -> None:
        """After that second start has worked, which shows that the launcher was the cause."""
        global _has_warned
        if not _has_warned:
            _has_warned = True
            message = "%s cannot be run (%s), so terminals start slowly, and run for a moment before they are counted"
            _log.log(_log.WARNING, message, PATH, error.strerror)

    def _command(self) -> list[Any]:
        path, own = PATH, [self._theirs.fileno()]
        # With a default timeout it would not block, and the launcher could not wait on it.
        os.set_blocking(own[0], True)
        if self.options.get("user") is not None and sys.platform == "linux":
            from contextlib import suppress

            # Another user may not be let into the folders above it.
            with suppress(OSError):
                self._opened.append(open(PATH, "rb"))  # noqa: SIM115
                own.append(self._opened[-1].fileno())
                path = f"/proc/self/fd/{own[-1]}"
        if self.options.get("close_fds", True) or self.options.get("pass_fds"):
            self.options["pass_fds"] = (*self.options.get("pass_fds", ()), *own)
        else:
            for descriptor in own:
                os.set_inheritable(descriptor, True)
        return [path, "--start-on-terminal", ",".join(map(str, own)), self._program, *self._words]


def _hidden_from_loader(name: str) -> str:
    return _PREFIX + name if name.startswith(_FOR_THE_LOADER) else name
