"""A pytest plugin that picks tests by lists of names, and fails the run for a name that matches none.

A line of a list is a file, a test or one case of a test, then ` # ` and the reason.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--leave-out", type=Path, help="a list of the tests not to run")
    parser.addoption("--only", type=Path, help="a list of the only tests to run")


def matches(item, name):
    return item.nodeid == name or item.nodeid.startswith((f"{name}::", f"{name}["))


def named_in(path, items, config):
    named = set()
    for number, line in enumerate(path.read_text().splitlines(), 1):
        name, _, reason = (part.strip() for part in line.partition(" # "))
        if not name or name.startswith("#"):
            continue
        found = {item for item in items if matches(item, name)}
        if not (found and reason):
            complaint = f"{path}:{number}: {name} {'has no reason' if found else 'matches no test'}"
            # Of what can go wrong in a worker of xdist, an error of collection is what reaches the user.
            config.hook.pytest_collectreport(report=pytest.CollectReport(path.name, "failed", complaint, []))
        named |= found
    return named


# First, so that the names are held against every test and not only those that -k leaves.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    only, leave_out = config.getoption("--only"), config.getoption("--leave-out")
    wanted = named_in(only, items, config) if only else set(items)
    if leave_out:
        wanted -= named_in(leave_out, items, config)
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = [item for item in items if item in wanted]
