"""maturin's build backend, after building the executables: maturin makes a module or an executable, never both.

Run as a program, it only builds those, for a `maturin build` or `maturin develop` that follows. Its arguments
are those that maturin will get.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# maturin refuses to do anything without it.
SCRIPTS = ROOT / "build/wheel-data/scripts"
# Installers put scripts in many places, so the package has a copy that it can always find.
PACKAGE = ROOT / "python/spawngate"


def build_command(maturin_arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    parser.add_argument("--zig", action="store_true")
    options = parser.parse_known_args(maturin_arguments)[0]
    cargo = ["cargo", "zigbuild" if options.zig else "build", *(["--target", options.target] if options.target else [])]
    # With the whole workspace's features, maturin finds the shared crates already compiled.
    command = executable_from(*cargo, "--profile", options.profile, "--workspace", "--bin", "spawngate")
    # Those of another platform must not reach this wheel, and one that is running cannot be written over.
    for old in (*SCRIPTS.glob("spawngate*"), *PACKAGE.glob("_spawngate*")):
        old.unlink()
    shutil.copy(command, SCRIPTS)
    shutil.copy(command, PACKAGE / f"_{command.name}")
    if command.suffix != ".exe":
        launcher = executable_from(*cargo, "--profile=launcher", "--package=spawngate-launcher", "--features=no-libc")
        shutil.copy(launcher, PACKAGE / "_spawngate_launcher")


def executable_from(*cargo: str) -> Path:
    command = [*cargo, "--locked", "--quiet", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    [built] = (Path(path) for line in messages.splitlines() if (path := json.loads(line).get("executable")))
    return built


def __getattr__(name: str) -> Any:
    """Each hook of PEP 517 and PEP 660."""
    import maturin

    os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    hook = getattr(maturin, name)
    if name not in ("build_wheel", "build_editable"):
        return hook

    def build(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> Any:
        build_command(maturin.get_maturin_pep517_args(config_settings))
        return hook(wheel_directory, config_settings, metadata_directory)

    return build


SCRIPTS.mkdir(parents=True, exist_ok=True)
if __name__ == "__main__":
    build_command(sys.argv[1:])
