"""`python -m spawngate run`, which hands over to the native command."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

_NATIVE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_spawngate")

if sys.platform == "win32":

    def main(options: Namespace) -> int:
        import subprocess

        # The console gives Ctrl-C to the program too. It takes a handler, because a child would inherit an ignored one.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        code = subprocess.call([f"{_NATIVE}.exe", *options.words], close_fds=False)
        # An exit code such as 0xC0000005 passes through `sys.exit` only as a signed number.
        return code - (1 << 32) if code >= 1 << 31 else code

else:

    def main(options: Namespace) -> int:
        _undo_python_start()
        os.execv(_NATIVE, ["spawngate", *options.words])

    def _undo_python_start() -> None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        # In the C locale Python sets LC_CTYPE. Only /proc still has the environment as it was given.
        with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
            given = dict(variable.partition(b"=")[::2] for variable in file.read().split(b"\0"))
            if b"LC_CTYPE" in given:
                os.putenv(b"LC_CTYPE", given[b"LC_CTYPE"])
            else:
                os.unsetenv(b"LC_CTYPE")
