"""Interrupts a process's first request at each point in turn, and prints how many points there were.

Each try is a forked child of a process that has made no request. It stops at the first child that fails.
"""

import ctypes
import faulthandler
import functools
import os
import signal
import sys
import threading
import warnings

import spawngate
from spawngate import CapReached, Gate

PACKAGE = os.path.dirname(spawngate.__file__)


class Tracer:
    """Stands in for a signal handler, before the first run of each instruction of the package."""

    def __init__(self, point):
        self.left, self.seen = point, set()

    def arm(self):
        # Python 3.12 gives no opcode events unless some frame has asked for them before this.
        sys._getframe().f_trace_opcodes = True
        sys.settrace(self.trace)

    def trace(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and (frame.f_code, frame.f_lasti) not in self.seen:
            self.seen.add((frame.f_code, frame.f_lasti))
            self.left -= 1
            if self.left == -1:
                raise KeyboardInterrupt
        return self.trace

    def disarm(self):
        sys.settrace(None)


class Signaller:
    """Keeps a real SIGINT pending, so that its handler runs wherever one can, in the standard library too."""

    class Again:
        # Dropping the handler's result sends the next. Sent from Python code, it would be handled within the handler.
        __del__ = staticmethod(functools.partial(ctypes.PyDLL(None)["raise"], int(signal.SIGINT)))

    def __init__(self, point):
        self.left, self.is_armed = point, True

    def arm(self):
        signal.signal(signal.SIGINT, self.handle)
        self.Again()

    def handle(self, *_):
        if not self.is_armed:
            return None
        self.left -= 1
        if self.left == -1:
            raise KeyboardInterrupt
        return self.Again()

    def disarm(self):
        self.is_armed = False


def use_again(gate):
    gate.acquire().release()
    with Gate("another", pressure=None) as another:
        another.acquire().release()
    status = gate.status()
    gate.close()
    return status


def try_at(interrupter, weight):
    """Whether the request went its whole way. The test holds one place of two, so a weight of two has to wait."""
    gate, outcomes = Gate(limit=2, pressure=None), []
    try:
        try:
            interrupter.arm()
            gate.acquire(weight=weight, timeout=0.005).release()
        finally:
            interrupter.disarm()
    except (KeyboardInterrupt, CapReached):
        pass
    # The first may itself have been interrupted.
    interrupter.disarm()
    # On another thread, since a lock that has leaked may be reentrant.
    thread = threading.Thread(target=lambda: outcomes.append(use_again(gate)))
    thread.start()
    thread.join()
    (status,) = outcomes
    assert (status.in_use, status.waiting, status.problems) == (1, 0, ()), status
    # On a busy machine the deadline may come before the wait.
    return interrupter.left >= 0 and status.counters.waited == weight - 1


def main(kind, weight):
    warnings.simplefilter("ignore", ResourceWarning)
    # What any gate imports is then imported once, and not by each child.
    Gate(pressure=None).close()
    was_whole = 7
    for point in range(5000):
        if (pid := os.fork()) == 0:
            faulthandler.dump_traceback_later(20, exit=True)
            interrupter = {"trace": Tracer, "signal": Signaller}[kind](point)
            os._exit(was_whole if try_at(interrupter, int(weight)) else 0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status == was_whole:
            return print(point)
        if status:
            sys.exit(f"after an interruption at point {point}, the process ended with {status}")
    sys.exit("the request never went its whole way")


if __name__ == "__main__":
    main(*sys.argv[1:])
