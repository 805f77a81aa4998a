"""maturin's build backend, after building the native command: maturin makes a module or an executable, never both.

Run as a program, it only builds the command, for a `maturin build` or `maturin develop` that follows. Its arguments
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
    # With the whole workspace's features, maturin finds the shared crates already compiled.
    command = ["cargo", "zigbuild" if options.zig else "build", "--profile", options.profile, "--locked", "--quiet"]
    command += ["--workspace", "--bin", "spawngate", "--message-format=json-render-diagnostics"]
    command += ["--target", options.target] if options.target else []
    messages = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    [built] = (Path(path) for line in messages.splitlines() if (path := json.loads(line).get("executable")))
    for folder, stem in ((SCRIPTS, "spawngate"), (PACKAGE, "_spawngate")):
        # That of another platform must not reach this wheel, and one that is running cannot be written over.
        for suffix in ("", ".exe"):
            (folder / (stem + suffix)).unlink(missing_ok=True)
        shutil.copy(built, folder / (stem + built.suffix))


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
