"""The pools that a subcommand acts on, seen without joining them."""

from __future__ import annotations

import shlex
from argparse import Namespace

from .._native import Pool, Settings
from .arguments import ORCA_POOL


def opened(options: Namespace, name: str) -> Pool:
    return Pool(Settings(name, directory=options.directory, orca=options.orca))


def chosen(options: Namespace) -> list[Pool]:
    """The pool that was named, or else each that has a ledger, a saved cap or a saved pause."""
    if options.pool is not None:
        return [opened(options, options.pool)]
    default = opened(options, ORCA_POOL)
    return [opened(options, name) for name in default.neighbours()]


def command_line(options: Namespace, *words: str) -> str:
    """A command for a person to copy, which reaches the same ledgers as this one."""
    place = ["--orca"] * options.orca + (["--directory", options.directory] if options.directory else [])
    return shlex.join(["spawngate", *words, *place])
