"""`spawngate doctor`: what would split or break the count, and how to mend it."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from .._native import Pool, diagnose
from .._status import Status, frozen
from . import columns, machine, output, pools, shims, splits, variables
from .arguments import ORCA_POOL

# What is wrong, and what to do about it.
Finding = tuple[str, str]

FOUND_SOMETHING = 1
_OWNERS_NAMED = 8
# What a daemon needs besides the masters of its terminals: its streams, a gate's files and watches, and one spawn.
_OTHER_DESCRIPTORS = 48
_DEFAULT_CAP = 256


def main(options: Namespace) -> int:
    if options.self_test:
        if options.pool is not None:
            raise ValueError("--self-test uses pools of its own, so it takes no pool and no --orca")
        from . import self_test

        return self_test.main(options.directory)
    ignored = output.keep_warnings()
    findings = [] if options.orca else list(variables.check())
    # A machine on which nothing has run yet can be checked too.
    chosen = pools.chosen(options) or [pools.opened(options, ORCA_POOL)]
    findings += [(warning, "correct it or unset it, wherever it is set") for warning in ignored]
    diagnoses = diagnose(chosen)
    statuses: list[Status] = [frozen("status", status) for status, _ in diagnoses]
    base = os.path.dirname(chosen[0].ledger)
    if sys.platform == "linux":
        findings += splits.check(base, options.pool, orca=options.orca)
    for pool, status, (_, kinds) in zip(chosen, statuses, diagnoses, strict=True):
        findings += _check_place(status, pool)
        findings += splits.check_mirror(status, pool.ledger, pool.mirror())
        findings += _check_problems(status, kinds, options)
        findings += _check_caps(status, kinds, options)
        findings += _check_ptys(status, options)
        findings += _check_descriptors(status)
    of_shims = [] if options.orca else list(shims.check())
    findings += [(trouble, remedy) for trouble, remedy in of_shims if remedy]
    lines, room = [], columns.room()
    for trouble, remedy in dict.fromkeys(findings):
        lines += columns.wrapped(trouble, "problem: ", " " * 9, room)
        lines += [*columns.wrapped(remedy, "    fix: ", " " * 9, room), ""]
    of_container = list(_explain_container(base))
    notes = (*of_container, *_explain_home(chosen[0]), *_explain_hidden_limits(chosen[0]))
    for note in (*notes, *_explain_orcas_default(chosen[0]), *(note for note, remedy in of_shims if not remedy)):
        lines += [*columns.wrapped(note, "   note: ", " " * 9, room), ""]
    verdict = "Checked" if findings or of_container else "Nothing is wrong with"
    lines += columns.wrapped(f"{verdict} {', '.join(status.pool for status in statuses)} in {base}", "", "  ", room)
    output.write("\n".join(lines) + "\n")
    return FOUND_SOMETHING if findings else 0


def _check_place(status: Status, pool: Pool) -> Iterator[Finding]:
    ledger, base = pool.ledger, os.path.dirname(pool.ledger)
    problem, kind = (pool.try_claims() if status.shared else None) or (None, None)
    if problem and kind == "mirror":
        yield problem, "mend that, or in a sandbox, allow writing in that directory as well"
    elif problem:
        yield (
            f"a claim from here would not be counted: {machine.obstacle(ledger) or problem}",
            f"in a sandbox, {splits.sharing(base)}, or add it to the paths that an agent may write. Otherwise mend "
            "that, or set SPAWNGATE_DIR to another directory for every program",
        )
    if kind := machine.network_file_system(ledger):
        yield (
            f"{base} is on a network file system ({kind}), where changes show late and other machines' pids mean "
            "nothing",
            "set SPAWNGATE_DIR to a directory on a local disk or a tmpfs, for every program in the pool",
        )


def _check_problems(status: Status, kinds: list[str], options: Namespace) -> Iterator[Finding]:
    limit, budget, resume = (pools.command_line(options, word, status.pool) for word in ("limit", "budget", "resume"))
    remedies = {
        "ledger": "make it a real directory of this user with mode 700, or set SPAWNGATE_DIR to "
        "one for every program. Until then each gate counts only its own slots",
        "memory ledger": "make it a real directory of this user with mode 700, which every program can write in",
        "saved cap": f"save it again, or remove it with: {limit} --reset",
        "orca's cap": "save the limit again in Orca's settings, or remove that file",
        "saved budget": f"save it again, or remove it with: {budget} --reset",
        "variable": "correct it or unset it where that program starts, and restart the program",
        "items": "give every gate of the pool the same list, and other items a pool of their own. Until then no name "
        "is shared, but some may stay unused",
        "saved pause": f"replace it with: {resume}",
        "ignored file": f"remove from {status.directory} what does not belong there",
    }
    for problem, kind in zip(status.problems, kinds, strict=True):
        if kind not in ("disagreement", "own variable"):
            yield problem if not status.shared else f"{status.pool}: {problem}", remedies.get(kind, "see its cause")


def _check_caps(status: Status, kinds: list[str], options: Namespace) -> Iterator[Finding]:
    pool = pools.opened(options, status.pool)
    if "items" in kinds:
        return
    (variable, forced), saved = pool.forced_limit(), pool.saved().get("limit")
    gates = [owner for owner in status.owners if owner.limit and owner.state != "gone"]
    if saved is None:
        disagree = "disagreement" in kinds
        limit = pools.command_line(options, "limit", status.pool, str(status.limit))
        remedy = f"unset {variable} wherever it is set, and save one cap for all, as in: {limit}"
    else:
        # One that is idle may not have read the saved cap yet. The pool's cap is lower if it has fewer items.
        expected = (saved,) if forced else (saved, status.limit)
        gates = [owner for owner in gates if owner.limit not in expected and (owner.in_use or owner.waiting)]
        disagree, remedy = bool(gates), f"unset {variable} for them; a cap that was just saved takes 3 s to spread"
        if not os.path.exists(os.path.join(pool.ledger, ".saved")) and not options.orca:
            limit = pools.command_line(options, "limit", status.pool, str(saved))
            remedy = (
                f"the ledger has no copy of the cap for gates that cannot see this user's home; make one with: {limit}"
            )
    if disagree:
        one_of_each = {owner.limit: f"{owner.name} (pid {owner.pid}) has {owner.limit}" for owner in gates}
        caps = [f"the saved cap is {saved}"] * (saved is not None) + list(one_of_each.values())[:_OWNERS_NAMED]
        yield f"{status.pool}: gates disagree on the limit: {', '.join(caps)}", remedy


def _check_ptys(status: Status, options: Namespace) -> Iterator[Finding]:
    highest = max([status.limit, *(owner.limit or 0 for owner in status.owners if owner.in_use)])
    if status.pool == "terminals" and (ptys := machine.ptys()) and highest > ptys[0]:
        most, setting = ptys
        half = str(max(most // 2, 1))
        lower = (
            f"ORCA_DAEMON_MAX_HOST_TERMINALS={half}"
            if options.orca
            else pools.command_line(options, "limit", status.pool, half)
        )
        yield (
            f"terminals: the cap of {highest} is above the {most} ptys that the system allows, so they run out first, "
            "for ssh and every other program too",
            f"raise {setting}, or lower the cap, as in: {lower}",
        )


def _check_descriptors(status: Status) -> Iterator[Finding]:
    most, needed = machine.most_descriptors(), status.limit + _OTHER_DESCRIPTORS
    if status.pool == "terminals" and most is not None and most < needed:
        yield (
            f"terminals: a process started here may open {most} descriptors, so a daemon fails with EMFILE at about "
            f"{max(most - _OTHER_DESCRIPTORS, 0)} terminals, below the cap of {status.limit}",
            f"before the daemon starts, run: ulimit -n {2 * needed}. For a service, set "
            "NumberOfFiles under launchd's SoftResourceLimits, or systemd's LimitNOFILE",
        )


def _explain_container(base: str) -> Iterator[str]:
    """It is no finding, since nothing tells whether this user runs gates outside."""
    if "overlay" in machine.file_system(base):
        yield (
            f"{base} seems to be a container's own, so gates outside the container have another count. "
            f"For one count, {splits.sharing(base)}"
        )


def _explain_home(pool: Pool) -> Iterator[str]:
    if folder := pool.saved_folder():
        root = Path(folder).parents[1]
        if not os.access(next(it for it in (root, *root.parents) if os.path.exists(it)), os.W_OK):
            yield f"this process cannot write in {root}, so it keeps no log or learned sizes. To keep them, allow that"
    else:
        yield (
            "this process cannot see a home folder. It keeps no log or learned sizes, and has a saved cap or budget "
            "only from the ledger's copy, which is missing after a reboot or a logout until a program that sees the "
            "home runs"
        )


def _explain_hidden_limits(pool: Pool) -> Iterator[str]:
    """It is no finding, since nothing tells whether there is such a limit."""
    if pool.may_miss_memory_limit():
        yield (
            "this process cannot see the cgroups above its container or sandbox. If one of them has a limit on memory, "
            "jobs can pass it and be killed. Give that limit in SPAWNGATE_MEMORY_LIMIT, as in SPAWNGATE_MEMORY_LIMIT=4G"
        )


def _explain_orcas_default(pool: Pool) -> Iterator[str]:
    """It is no finding, since nothing tells which version of Orca runs."""
    variable, forced = pool.forced_limit()
    if pool.is_orcas and forced is None and "limit" not in pool.saved() and (ptys := machine.ptys()):
        if (orcas := min(-(-ptys[0] // 2), pools.HIGHEST_CAP)) == _DEFAULT_CAP:
            return
        yield (
            f"no cap is set for Orca's pool, so there are two defaults. Newer versions of Orca allow {orcas}, by half "
            f"of the system's {ptys[0]} ptys. Older ones allow {_DEFAULT_CAP}, and so do spawngate's gates without a "
            f"limit=. For one cap, save a terminal limit in Orca's settings, or set {variable} for every program"
        )
