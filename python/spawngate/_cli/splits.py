"""Finding processes that count in another directory, mostly through Linux's /proc."""

from __future__ import annotations

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .._status import Status
from .machine import machines_root

_PROCESSES_NAMED = 3
_NAMED_BY_UID = re.compile(r"(/tmp/\.[a-z-]+)\d+")


def check(base: str, pool: str | None, *, orca: bool) -> Iterator[tuple[str, str]]:
    base = os.path.realpath(base)
    if _is_private("self", base) or _is_in_sandboxs_tmp(base):
        yield (
            f"this process has a private {_mount_above('self', base)[0]}, so its {base} is not the one that the rest "
            "of the machine counts in",
            _remedy("self", base, orca=orca),
        )
    for pids in _other_views(base):
        entries = _entries(pids[0], base, pool)
        if not entries:
            continue
        # In a pid namespace of their own, their entries bear other numbers.
        gates = [pid for pid in pids if pid in {owner for _, owner in entries}] or pids
        who = ", ".join(f"{_read(pid, 'comm').strip()} (pid {pid})" for pid in gates[:_PROCESSES_NAMED])
        private = gates[0] if _is_private(gates[0], base) or not _is_private("self", base) else "self"
        yield (
            f"the count of {', '.join(sorted({name for name, _ in entries}))} is split: {base} is another directory "
            f"for {who}, because {'this process' if private == 'self' else 'it'} has a private "
            f"{_mount_above(private, base)[0]}",
            _remedy(private, base, orca=orca),
        )


def check_mirror(status: Status, ledger: str, mirror: str | None) -> Iterator[tuple[str, str]]:
    """Holders that are each in only one of a ledger's two directories do not count each other."""
    if mirror is None:
        return
    here, there = ({file.name.partition("-")[0] for file in Path(it).glob("*.held")} for it in (ledger, mirror))
    sides = [
        [f"{it.name} (pid {it.pid})" for it in status.owners if str(it.pid) in pids and (it.in_use or may_idle)]
        for pids, may_idle in ((here - there, False), (there - here, True))
    ]
    if all(sides):
        one, other = (", ".join(side[:_PROCESSES_NAMED]) for side in sides)
        yield (
            f"the count of {status.pool} is split: {ledger} alone has {one}, and {mirror} alone has {other}",
            "upgrade programs of spawngate 0.2 or older, and let a sandbox write in both directories. Or give each "
            "isolated service the directory in /tmp, with BindPaths=",
        )


def sharing(base: str) -> str:
    # Here it may bear a uid that only the sandbox uses.
    path = f"{named[1]}$(id -u)" if (named := _NAMED_BY_UID.fullmatch(base)) else shlex.quote(base)
    return f"make {path} outside with mode 700 and mount it writable at that path, as by bwrap --bind or podman -v"


def _remedy(pid: str, base: str, *, orca: bool) -> str:
    units = re.findall(r"/([^/\n]+\.service)$", _read(pid, "cgroup"), re.MULTILINE)
    share = f"set PrivateTmp=no in {units[0] if units else 'its systemd unit'}; or in a sandbox, {sharing(base)}"
    if orca:
        return share
    return f"{share}; or set SPAWNGATE_DIR, for every program in the pool, to one directory that they all see"


def _other_views(base: str) -> list[list[str]]:
    """The pids that see each directory other than ours at `base`."""
    views: dict[tuple[int, int] | None, list[str]] = {}
    for pid in sorted((found.name for found in Path("/proc").glob("[0-9]*")), key=int):
        views.setdefault(_identity(_as_seen_by(pid, base)), []).append(pid)
    return [pids for view, pids in views.items() if view not in (None, _identity(base))]


def _as_seen_by(pid: str, base: str) -> str:
    """In a /tmp of its own, a sandbox names the default directory by the uid that the user has inside."""
    root, named = f"/proc/{pid}/root", _NAMED_BY_UID.fullmatch(base)
    if sys.platform == "linux" and named and not os.path.exists(root + base) and _has_own_tmp(root):
        for line in _read(pid, "uid_map").splitlines():
            inside, outside, count = map(int, line.split())
            if outside <= os.geteuid() < outside + count:
                return f"{root}{named[1]}{inside + os.geteuid() - outside}"
    return root + base


def _has_own_tmp(root: str) -> bool:
    return _identity(f"{root}/tmp") != _identity("/tmp")


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _entries(pid: str, base: str, pool: str | None) -> list[tuple[str, str]]:
    """The pool and the owner's pid of each entry that `pid` sees."""
    try:
        files = list(Path(_as_seen_by(pid, base)).glob(f"{pool or '*'}/[0-9]*"))
    except OSError:
        return []
    return [(file.parent.name, file.stem.partition("-")[0]) for file in files if file.suffix in (".held", ".json")]


def _is_private(pid: str, base: str) -> bool:
    """Against pid 1, whose mounts anyone may read."""
    place, machines = _mount_above(pid, base)[1], _mount_above("1", base)[1]
    return "/systemd-private-" in place or bool(place and machines and place != machines)


def _is_in_sandboxs_tmp(base: str) -> bool:
    """A sandbox's pid 1 has the same mounts as we do. But the machine's /tmp is root's, and sticky."""
    if not base.startswith("/tmp/") or _mount_above("self", base)[0] not in ("/", "/tmp") or not os.path.isdir("/tmp"):
        return False
    tmp = os.stat("/tmp")
    return tmp.st_uid != machines_root() or not tmp.st_mode & stat.S_ISVTX


def _mount_above(pid: str, path: str) -> tuple[str, str]:
    """The mount point that `path` is under for that process, and where `path` is on which device."""
    found = ("/", "")
    for line in _read(pid, "mountinfo").split("\n")[:-1]:
        device, root, point = (re.sub(r"\\([0-7]{3})", _from_octal, field) for field in line.split(" ")[2:5])
        if PurePosixPath(path).is_relative_to(point) and len(point) >= len(found[0]):
            found = point, f"{device} {root / PurePosixPath(path).relative_to(point)}"
    return found


def _from_octal(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8))


def _read(pid: str, name: str) -> str:
    """Empty for a process that has ended, or is hidden."""
    try:
        return os.fsdecode(Path("/proc", pid, name).read_bytes())
    except OSError:
        return ""
