"""For a peer: descriptors of the program's own, on the numbers that were the gate's.

Each has something pending, so that reading, writing, waiting on, changing or closing it shows in `state`.
"""

import array
import contextlib
import ctypes
import fcntl
import os
import select
import tempfile
import termios
import threading
import time
from pathlib import Path

# The peer's own pipes are below these.
NUMBERS = range(6, 40)
IN_CREATE = 0x100
libc = ctypes.CDLL(None)


def _out_of_the_way(descriptor):
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 200)
    os.close(descriptor)
    return moved


def _eventfd(_):
    return os.eventfd(7, os.EFD_NONBLOCK)


def _epoll(folder):
    with select.epoll() as epoll:
        epoll.register(_out_of_the_way(_eventfd(folder)), select.EPOLLIN | select.EPOLLONESHOT)
        return os.dup(epoll.fileno())


def _inotify(folder):
    inotify = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(inotify, os.fsencode(folder), IN_CREATE) > 0
    tempfile.mkdtemp(dir=folder)
    return inotify


def _pipe(folder):
    os.mkfifo(f"{folder}/pipe")
    pipe = os.open(f"{folder}/pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, b"the program's own")
    return pipe


MAKERS = {"eventpoll": _epoll, "eventfd": _eventfd, "inotify": _inotify, "pipe": _pipe}


def kind_of(number):
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(f"/proc/self/fd/{number}").removeprefix("anon_inode:").strip("[]")
    return None


def _other_threads():
    """The state of each, and how often it has run."""
    others = (it for it in Path("/proc/self/task").iterdir() if it.name != str(threading.get_native_id()))
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lines = [line for task in others for line in (task / "status").read_text().splitlines()]
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]
    return None


def _await_a_long_sleep():
    """No program can safely close a descriptor in the middle of another thread's use of it.

    The keeper polls every 30 ms at first, and later sleeps for 500 ms or more. This returns early in such a sleep.
    """
    readings = [_other_threads()] * 3
    while True:
        time.sleep(0.05)
        readings = before, then, now = [*readings[1:], _other_threads()]
        if now and before != then == now and all("sleeping" in line for line in now if line.startswith("State")):
            return


def take_over(kind, folder):
    """With the kind "same", each number gets what it had, as far as that is one of ours. Returns their states."""
    _await_a_long_sleep()
    kinds = {number: kind_of(number) if kind == "same" else kind for number in NUMBERS if kind_of(number)}
    made = {
        number: _out_of_the_way(MAKERS.get(kind, _pipe)(tempfile.mkdtemp(dir=folder))) for number, kind in kinds.items()
    }
    states = {number: state(descriptor) for number, descriptor in made.items()}
    os.closerange(NUMBERS.start, NUMBERS.stop)
    for number, descriptor in made.items():
        os.dup2(descriptor, number, inheritable=False)
    return states


def state(number):
    if not (kind := kind_of(number)):
        return "closed"
    pending = array.array("i", [0])
    with contextlib.suppress(OSError):
        fcntl.ioctl(number, termios.FIONREAD, pending)
    with open(f"/proc/self/fdinfo/{number}") as info:
        return kind, pending[0], info.read()
