"""Runs a command with an empty /tmp and /dev/shm, and with this Python and this checkout in reach of every user.

Start it under `unshare --mount`. A closed folder on the way to them is covered, and no permission is changed.
"""

import os
import stat
import subprocess
import sys
from pathlib import Path


def mount(*arguments, **options):
    subprocess.run(["mount", "--no-canonicalize", *map(str, arguments)], check=True, **options)


def obstacle(path):
    """The outermost folder that keeps others from `path`, or that is about to be covered."""
    folders = reversed(path.parents)
    return next((it for it in folders if it == Path("/tmp") or not it.stat().st_mode & stat.S_IXOTH), None)


def main(command):
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        sys.exit("this needs a mount namespace of its own")
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])}
    hidden = {path: os.open(path, os.O_PATH) for path in sorted(needed) if obstacle(path)}
    for folder in {obstacle(path) for path in hidden} - {Path("/tmp")}:
        mount("-t", "tmpfs", "-o", "mode=755", "cover", folder)
    mount("-t", "tmpfs", "-o", "mode=1777", "tmp", "/tmp")
    mount("-t", "tmpfs", "-o", "mode=1777", "shm", "/dev/shm")
    os.umask(0o022)
    for path, descriptor in hidden.items():
        path.mkdir(parents=True, exist_ok=True)
        mount("--bind", f"/proc/self/fd/{descriptor}", path, pass_fds=[descriptor])
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
