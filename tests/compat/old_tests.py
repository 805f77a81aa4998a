"""Runs each release's own tests against the working tree's build. Arguments other than --short go to pytest."""

import argparse
import os
import subprocess
import sys

from .releases import HERE, RELEASES

PLUGINS = HERE / "plugins"


def pytest_in(folder, *arguments, **options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "name_lists", "-p", "stand_ins", *arguments]
    return subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(PLUGINS)}, **options)


def passes(release, arguments):
    print(f"The tests of release {release.name}, against the working tree", flush=True)
    left_out = HERE / "left-out" / f"{release.name}.txt"
    if left_out.exists():
        arguments = [f"--leave-out={left_out}", *arguments]
    return pytest_in(release.source(), *arguments).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--short", action="store_true", help="only those in short.txt")
    options, arguments = parser.parse_known_args()
    if options.short:
        arguments.append(f"--only={HERE / 'short.txt'}")
    failed = [release.name for release in RELEASES if not passes(release, arguments)]
    sys.exit(f"The working tree fails the tests of {', '.join(failed)}" if failed else 0)
