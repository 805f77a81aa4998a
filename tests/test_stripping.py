"""macOS 27 refuses some libraries that rustc has stripped, macros among them, so cargo must strip nothing there."""

import re
import shutil
import subprocess

import pytest
from support.manual import ROOT


@pytest.mark.unix
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize("profile", ["release", "dev"])
def test_no_profile_strips_a_library_or_a_build_script(tmp_path, profile):
    """By what cargo runs for a workspace that has our profiles, and an empty crate for each name in them."""
    profiles = "".join(re.findall(r"^\[profile\..*?(?=^\[|\Z)", (ROOT / "Cargo.toml").read_text(), re.M | re.S))
    crates = sorted({"any-other", *re.findall(r"^([\w-]+)(?:\.| = \{)", profiles, re.M)})
    (tmp_path / "Cargo.toml").write_text(f"[workspace]\nresolver = '2'\nmembers = {crates}\n{profiles}")
    for name in crates:
        (folder := tmp_path / name).mkdir()
        (folder / "Cargo.toml").write_text(f"[package]\nname = '{name}'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n")
        (folder / "lib.rs").touch()
    (tmp_path / "any-other/build.rs").write_text("fn main() {}")
    command = ["cargo", "build", "--verbose", "--offline", "--profile", profile, "--target-dir", tmp_path / "target"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert said.count("--crate-name") == len(crates) + 1
    assert not re.findall(r"strip=(?!none)\w+", said)
