"""The pools that a subcommand acts on, seen without joining them."""

from __future__ import annotations

import shlex
from argparse import Namespace
from typing import Any

from .._native import Pool, Settings, diagnose
from .arguments import ORCA_POOL

HIGHEST_CAP = 4096


def has_no_cap(pool: str, limit: int) -> bool:
    """Where nobody has set a cap on `builds`, its limit is the highest cap that there can be."""
    return pool == "builds" and limit == HIGHEST_CAP


def use(pool: str, in_use: int, limit: int) -> str:
    return f"{in_use} in use, no cap" if has_no_cap(pool, limit) else f"{in_use} of {limit} in use"


def opened(options: Namespace, name: str) -> Pool:
    return Pool(Settings(name, directory=options.directory, orca=options.orca))


def chosen(options: Namespace, *, with_logs: bool = False) -> list[Pool]:
    """The pool that was named, or else each that has a ledger or something saved."""
    return [
        opened(options, name) for name in ([options.pool] if options.pool is not None else _names(options, with_logs))
    ]


def statuses(pools: list[Pool]) -> list[dict[str, Any]]:
    return [status for status, _ in diagnose(pools)]


def unknown(options: Namespace) -> str | None:
    """What to say of a named pool that has left no trace, and so is probably mistyped."""
    if options.pool is None or options.orca or options.pool in (names := _names(options, True)):
        return None
    if not opened(options, options.pool).diagnosis()[0]["shared"]:
        return None
    others = f"the pools are {', '.join(names[:20])}" if names else "none has been used yet"
    return f"{options.pool}: no such pool; {others}"


def _names(options: Namespace, with_logs: bool) -> list[str]:
    default = opened(options, ORCA_POOL)
    return sorted({*default.neighbours(), *(default.logged_neighbours() if with_logs else ())})


def command_line(options: Namespace, *words: str) -> str:
    """A command for a person to copy, which reaches the same ledgers as this one."""
    place = ["--orca"] * options.orca + (["--directory", options.directory] if options.directory else [])
    return shlex.join(["spawngate", *words, *place])
