"""`spawngate doctor --self-test`: runs the trials in a temporary ledger, and prints a result fit for a bug report."""

from __future__ import annotations

import os
import platform
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable

from .._native import VERSION
from . import machine, output
from .rig import Failed, NotHere, Rig
from .trials import TRIALS

FAILED = 1
# Only a hang takes this long.
_LONGEST_SECONDS = 60.0


def main(parent: str | None) -> int:
    # The user's own caps and mode would change the answers.
    for name in [name for name in os.environ if name.upper().startswith("SPAWNGATE_")]:
        if name == "SPAWNGATE_DIR" and os.path.isdir(os.environ[name]):
            parent = parent or os.environ[name]
        del os.environ[name]
    # Beside the real ledgers, since much depends on the file system.
    parent = parent or (None if sys.platform == "win32" else "/tmp")
    with tempfile.TemporaryDirectory(".tmp", ".spawngate-self-test-", parent, ignore_cleanup_errors=True) as folder:
        os.environ["SPAWNGATE_DIR"], os.environ["SPAWNGATE_SAVED_DIR"] = f"{folder}/.ledgers", f"{folder}/.saved"
        output.say(f"spawngate {VERSION}, {platform.python_implementation()} {platform.python_version()}")
        output.say(f"{platform.platform()}, {os.cpu_count()} cores, file system {machine.file_system(folder) or '?'}")
        began = time.monotonic()
        failures = [name for name, trial in TRIALS.items() if not _passes(name, trial, folder)]
    verdict = f"FAILED: {', '.join(failures)}. Please report all of this output" if failures else "Passed"
    output.say(f"{verdict} ({time.monotonic() - began:.1f} s)")
    return FAILED if failures else 0


def _passes(name: str, trial: Callable[[Rig], str], folder: str) -> bool:
    results = [("FAILED", f"no answer within {_LONGEST_SECONDS:.0f} s")]

    def attempt() -> None:
        try:
            results.append(("ok", trial(rig)))
        except NotHere as reason:
            results.append(("skipped", str(reason)))
        except Failed as failure:
            results.append(("FAILED", str(failure)))
        except Exception:
            results.append(("FAILED", traceback.format_exc()))

    with Rig(name, folder) as rig:
        # A thread can be left behind, where a call that hangs could not be ended.
        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        thread.join(_LONGEST_SECONDS)
        verdict, words = results[-1]
        first, *rest = words.splitlines() + (rig.complaints() if verdict == "FAILED" else [])
        output.say(f"{verdict:8}{name:10}{first}")
        for line in rest:
            output.say(" " * 18 + line)
    return verdict != "FAILED"
