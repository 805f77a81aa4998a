"""Past releases, built from the repository's history and kept in build/compat/. As a program, it builds them all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from . import environment

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CACHE = ROOT / "build/compat"
# Cargo's profile. `dev` builds several times faster.
PROFILE = os.environ.get("COMPAT_PROFILE", "release")


class Release(NamedTuple):
    name: str
    commit: str

    @property
    def folder(self):
        return CACHE / f"{self.name}-{self.commit[:12]}"

    def source(self):
        source, draft = self.folder / "source", self.folder / "source.tmp"
        if not source.exists():
            archive = self._archive()
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            subprocess.run(["tar", "-xC", draft], input=archive, check=True)
            draft.rename(source)
        return source

    def python(self, profile=PROFILE):
        """An interpreter that has this release installed."""
        home = self.folder / profile
        # The environment borrows from this interpreter's, and holds absolute paths.
        stamp, made_by = home / "made-by", f"{sys.prefix}\n{sys.version}\n{home}\n"
        if not stamp.exists() or stamp.read_text() != made_by:
            environment.install(self._wheel(profile), home)
            stamp.write_text(made_by)
        return home / "bin/python"

    def _archive(self):
        git = subprocess.run(["git", "-C", ROOT, "archive", self.commit], capture_output=True)
        if git.returncode:
            raise SystemExit(
                f"Release {self.name} is built from commit {self.commit[:12]}, which git cannot give here:\n"
                f"  {git.stderr.decode().strip()}\n"
                "It takes a clone with its history. In a shallow one, run: git fetch --unshallow"
            )
        return git.stdout

    def _wheel(self, profile):
        source, out = self.source(), self.folder / f"{profile}-wheel"
        print(f"Building release {self.name} in the {profile} profile", file=sys.stderr)
        shutil.rmtree(out, ignore_errors=True)
        # Not the working tree's target folder, where cargo would take one's crates for the other's.
        variables = {
            "CARGO_TARGET_DIR": str(self.folder / "target"),
            "CARGO_PROFILE_DEV_OPT_LEVEL": "0",
            "CARGO_PROFILE_DEV_DEBUG": "false",
            "CARGO_INCREMENTAL": "0",
        }
        maturin = [Path(sys.executable).with_name("maturin"), "build", "--quiet", "--interpreter", sys.executable]
        command = [*maturin, "--profile", profile, "--out", out]
        # Releases after 0.1 pack a native command.
        if (backend := source / "backend/spawngate_backend.py").exists():
            subprocess.run(
                [sys.executable, backend, "--profile", profile], cwd=source, env={**os.environ, **variables}, check=True
            )
        subprocess.run(command, cwd=source, env={**os.environ, **variables}, check=True)
        [wheel] = out.glob("*.whl")
        return wheel


def _listed():
    lines = (HERE / "releases.txt").read_text().splitlines()
    return [Release(*line.split()) for line in lines if line.strip() and not line.startswith("#")]


RELEASES = _listed()

if __name__ == "__main__":
    for release in RELEASES:
        release.python()
