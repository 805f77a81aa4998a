"""For a wheel of another system, where there is no pytest: its launcher has code for each architecture."""

import asyncio
import errno
import logging
import signal
import tempfile

from spawngate import Gate

# It must have its terminal, and the default action of SIGHUP.
SCRIPT = ["sh", "-c", ": </dev/tty && kill -HUP $$"]


async def start_under_asyncio(gate):
    process, _ = await gate.spawn_pty_async(SCRIPT)
    return await process.wait()


signal.signal(signal.SIGHUP, signal.SIG_IGN)
warnings = []
logging.getLogger("spawngate").addFilter(warnings.append)
with tempfile.TemporaryDirectory() as directory, Gate(directory=directory) as gate:
    assert gate.spawn_pty(SCRIPT)[0].wait() == asyncio.run(start_under_asyncio(gate)) == -signal.SIGHUP
    try:
        failure = gate.spawn_pty(["no-such-program"])
    except OSError as error:
        failure = error.errno
assert (failure, warnings) == (errno.ENOENT, [])
print("a terminal has started")
