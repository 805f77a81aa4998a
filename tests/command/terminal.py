import fcntl
import os
import re
import select
import struct
import subprocess
import termios

from .tools import environment


class Terminal:
    """A real pty, with a program as the leader of its session."""

    def __init__(self, command, env=None, rows=24, columns=80):
        self._master, inside = os.openpty()
        self._unread = b""
        self.resize(rows, columns)
        self.process = subprocess.Popen(
            command,
            env=environment({"TERM": "xterm", "NO_COLOR": None, **(env or {})}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), inside),
        )
        os.close(inside)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def until(self, pattern):
        """What is shown from where the last call stopped to the end of the next match."""
        while not (found := re.search(pattern.encode(), self._unread)):
            assert self._read(), f"{pattern!r} was not in {self._unread!r}"
        shown, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return shown.decode()

    def rest(self):
        """All that is shown until the program ends."""
        while self._read():
            pass
        return self._unread.decode()

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
        self._master = None

    def _read(self):
        assert select.select([self._master], [], [], 20)[0], f"nothing came after {self._unread!r}"
        try:
            more = os.read(self._master, 65536)
        except OSError:
            return False
        self._unread += more
        return bool(more)
