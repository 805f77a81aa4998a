"""Private mounts, for what would otherwise touch the machine's own files."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import spawngate

_CODE = {Path(sys.prefix), Path(sys.base_prefix), Path(spawngate.__file__).parent, Path(__file__).parents[1]}
# What a /tmp of a test's own would hide of the code under test.
CODE_IN_TMP = sorted(path for path in _CODE if path.is_relative_to("/tmp"))

# A prefix that hides all other processes from a command.
SANDBOX = ["unshare", "--pid", "--fork", "--mount-proc"]


def can_unshare():
    if sys.platform != "linux" or os.geteuid() != 0:
        return False
    return subprocess.run("unshare --mount --pid --fork --mount-proc true", shell=True).returncode == 0


needs_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs root, and Linux's namespaces")


def after(script, *more_namespaces):
    """A prefix that runs a command once `script` has mounted things for it alone."""
    return ["unshare", "--mount", *more_namespaces, "sh", "-ec", f'{script}\nexec "$@"', "sh"]


def with_own_tmp(*more_namespaces):
    """The same with an empty /tmp and /dev/shm, but for the code under test if that is where it is."""
    script = ["cd /tmp", "mount -t tmpfs none /tmp", "mount -t tmpfs none /dev/shm"]
    for path in CODE_IN_TMP:
        old, new = shlex.quote(f"./{path.relative_to('/tmp')}"), shlex.quote(str(path))
        script += [f"mkdir -p {new}", f"mount --no-canonicalize --bind {old} {new}"]
    return after("\n".join([*script, "cd /"]), *more_namespaces)
