"""What `doctor` asks of the machine."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

_NETWORK_KINDS = {
    *("9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "gcsfuse", "gfs2", "glusterfs", "gpfs", "juicefs"),
    *("lustre", "nfs", "nfs4", "ocfs2", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "vboxsf", "virtiofs", "webdav"),
}


def file_system(path: str) -> str:
    return _mount(os.path.realpath(path))[0]


def network_file_system(path: str) -> str | None:
    """Its kind, if `path` is on one, or would be once it is made."""
    real = os.path.realpath(path)
    if real.startswith("\\\\"):
        return "a Windows share"
    kind = file_system(real)
    return kind if kind.removeprefix("fuse.") in _NETWORK_KINDS else None


def obstacle(path: str) -> str | None:
    """A plainer cause than the system's error, for a gate that cannot write in `path` or make it."""
    nearest = _nearest(path)
    if not os.path.exists(nearest):
        return f"{nearest} is a symlink to nothing"
    if not os.access(nearest, os.W_OK | os.X_OK):
        return f"this user cannot write in {nearest}"
    if sys.platform != "win32":
        if os.geteuid() == 0 and (owner := nearest.stat().st_uid) not in (0, machines_root()):
            return f"{nearest} belongs to uid {owner}, so root creates nothing in it"
        room = os.statvfs(nearest)
        if (room.f_blocks and not room.f_bavail) or (room.f_files and not room.f_favail):
            return f"the file system of {nearest} is full"
    return None


def machines_root() -> int:
    """The uid that the machine's root has here. In a user namespace it is mostly that of nobody."""
    return os.stat("/proc").st_uid if os.path.exists("/proc/self") else 0


def ptys() -> tuple[int, str] | None:
    """How many the system allows, and the setting that says so."""
    limits = []
    try:
        if sys.platform == "darwin":
            said = subprocess.run(["/usr/sbin/sysctl", "-n", "kern.tty.ptmx_max"], capture_output=True).stdout
            limits.append((int(said), "the sysctl kern.tty.ptmx_max"))
        else:
            if option := re.search(r"\bmax=(\d+)", _mount("/dev/pts")[1]):
                limits.append((int(option[1]), "the max= option of /dev/pts"))
            limits.append((int(Path("/proc/sys/kernel/pty/max").read_bytes()), "the sysctl kernel.pty.max"))
    except (OSError, ValueError):
        pass
    return min(limits, default=None)


def most_descriptors() -> int | None:
    """For this process, and so for the daemons that its shell starts."""
    if sys.platform == "win32":
        return None
    import resource

    most, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return None if most == resource.RLIM_INFINITY else most


def _nearest(path: str) -> Path:
    """It, or the first folder above it that exists."""
    return next(filter(os.path.lexists, (Path(path), *Path(path).parents)), Path(path))


def _mount(path: str) -> tuple[str, str]:
    """The kind and the options of the last of the deepest mounts above `path`."""
    try:
        above = [mount for mount in psutil.disk_partitions(all=True) if Path(path).is_relative_to(mount.mountpoint)]
    except OSError:
        above = []
    mount = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    return (mount.fstype, mount.opts) if mount else ("", "")
