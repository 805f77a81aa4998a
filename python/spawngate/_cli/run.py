"""`spawngate run`: wait for a slot, and run a program in it."""

from __future__ import annotations

import os
import sys
import threading

from .._errors import CapReached, Refused
from .._gate import Gate
from .._native import MAX_TEXT
from . import output

if sys.platform == "win32":
    from . import child_windows as child
else:
    from . import child_unix as child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from .._native import Slot

REFUSED = 75  # EX_TEMPFAIL
# A wait that is shorter is not worth a line.
_EXPLAIN_AFTER = 0.3


def main(options: Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise ValueError("name the program to run, as in: spawngate run -- make test")
    settings = {
        # Never the arguments, which may hold secrets.
        "name": os.path.basename(command[0])[:MAX_TEXT],
        "limit": options.limit,
        "follows": True,
        "directory": options.directory,
        "orca": options.orca,
    }
    with Gate._from_options("jobs" if options.pool is None else options.pool, settings) as gate:
        explainer = threading.Timer(_EXPLAIN_AFTER, _explain_wait, [gate, options])
        if output.is_terminal(sys.stderr):
            with child.signals_held():
                explainer.start()
        try:
            slot = _acquire(gate, options, explainer)
        except Refused as refusal:
            output.complain(refusal.message(_language()) if isinstance(refusal, CapReached) else str(refusal))
            return REFUSED
        with slot:
            code = child.run(command, slot)
        slot.release()
    return child.end_like(code)


def _acquire(gate: Gate, options: Namespace, explainer: threading.Timer) -> Slot:
    try:
        return gate.acquire(
            intent=options.intent,
            weight=options.weight,
            timeout=options.timeout,
            wait=not options.no_wait,
            label=options.label,
        )
    finally:
        explainer.cancel()
        if explainer.is_alive():
            explainer.join()


def _explain_wait(gate: Gate, options: Namespace) -> None:
    from .waiting import explanation

    output.complain(explanation(gate.status(), options.weight, options.intent))


def _language() -> str:
    return next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "en")
