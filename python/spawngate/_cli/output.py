"""Standard output and standard error, whatever their encoding and whether or not anyone still reads them."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

_warnings: list[str] = []
_shows_warnings = True


def printable(text: str) -> str:
    """A user's text, with whatever could move a cursor or break a line spelled out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def folder(path: str) -> str:
    """As a shell's prompt shows it."""
    home = os.path.expanduser("~")
    return "~" + path[len(home) :] if (path + os.sep).startswith(home + os.sep) else path


def write(text: str, encoding: str | None = None) -> None:
    _send(sys.stdout, text, encoding)


def say(line: str) -> None:
    write(printable(line) + "\n")


def complain(line: str) -> None:
    try:
        _send(sys.stderr, f"spawngate: {printable(line)}\n")
    except OSError:
        pass


def warn(line: str) -> None:
    """Once, although each pool that is opened reads the same variables."""
    if line not in _warnings:
        _warnings.append(line)
        if _shows_warnings:
            complain(line)


def keep_warnings() -> list[str]:
    """From now on they only go in this list."""
    global _shows_warnings
    _shows_warnings = False
    return _warnings


def cause(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _send(stream: TextIO | None, text: str, encoding: str | None = None) -> None:
    """Past the stream's buffer, which would fail a second time at exit, and whose lock a fork could inherit."""
    if stream is None:
        return
    if os.name == "nt" and stream.isatty():
        print(text, end="", file=stream, flush=True)
        return
    rest = memoryview(text.encode(encoding or stream.encoding, "backslashreplace"))
    while rest:
        rest = rest[os.write(stream.fileno(), rest) :]
