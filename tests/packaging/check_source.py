"""Each other way to install. `make package` builds the wheel and the sdist, and runs this."""

import fnmatch
import os
import shutil
import sys
import tarfile

import pytest
from installed import Environment, built, check_command, check_shims, output_of
from support.manual import README, ROOT, blocks, shell_run

NEEDED = [
    *("Cargo.lock", "Cargo.toml", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml", "backend/*.py"),
    *("python/spawngate/*.py", "python/spawngate/*.pyi", "python/spawngate/py.typed"),
    *("rust/*/Cargo.toml", "rust/*/build.rs", "rust/*/src/*.rs"),
]
FROZEN = """
import logging, sys
from spawngate import Gate
logging.basicConfig(stream=sys.stdout)
gate = Gate()
print(gate.spawn_pty(["sh", "-c", ": </dev/tty && exit 7"])[0].wait(), gate.run(["true"]).returncode)
"""


def test_the_sdist_holds_what_a_build_needs_and_no_more():
    with tarfile.open(built("*.tar.gz")) as sdist:
        names = {member.name.partition("/")[2] for member in sdist if member.isfile()}
    matches = {pattern: fnmatch.filter(names, pattern) for pattern in NEEDED}
    assert all(matches.values())
    assert names == set().union(*matches.values())


def test_the_sdist_runs_the_main_job(tmp_path):
    Environment(tmp_path, built("*.tar.gz")).check_main_job()


def test_an_install_from_git_runs_the_main_job(tmp_path):
    Environment(tmp_path, f"git+{ROOT.as_uri()}").check_main_job()


@pytest.mark.parametrize("installer", [["pipx"], ["uv", "tool"]], ids=" ".join)
def test_an_installer_of_tools_gives_the_whole_command(tmp_path, monkeypatch, installer):
    for name in ("PIPX_HOME", "PIPX_MAN_DIR", "UV_TOOL_DIR", "UV_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "bin"))
    # Both install with uv, which would otherwise link the same cached file again, so that an upgrade replaced nothing.
    monkeypatch.setenv("UV_LINK_MODE", "copy")
    installer = [sys.executable, "-m", *installer]
    install = [*installer, "install", "--python", sys.executable, built("*.whl")]
    output_of(*install)
    check_command(tmp_path / "bin")
    upgrade = [*install, "--force", "--reinstall"] if "uv" in installer else [*installer, "reinstall", "spawngate"]
    check_shims(tmp_path / "bin", tmp_path, upgrade, [*installer, "uninstall", "spawngate"])


def test_the_readmes_install_commands_work_in_a_fresh_clone(tmp_path, monkeypatch):
    clone = tmp_path / "clone"
    output_of("git", "clone", ROOT, clone)
    # A bare `pip install` must not reach the Python of whoever runs this.
    output_of(sys.executable, "-m", "venv", tmp_path / "outer")
    monkeypatch.setenv("PATH", str(tmp_path / "outer/bin"), prepend=os.pathsep)
    installing = [block for block in blocks(README) if block.installs]
    assert installing, "the README does not say how to install"
    for block in installing:
        with shell_run(block, cwd=clone):
            pass


def test_a_pyinstaller_application_starts_terminals_through_its_own_launcher(tmp_path):
    environment = Environment(tmp_path, built("*.whl"))
    output_of(sys.executable, "-m", "pip", "--python", environment.python, "install", "pyinstaller")
    (tmp_path / "frozen.py").write_text(FROZEN)
    environment.run("pyinstaller", "--onefile", "frozen.py")
    shutil.rmtree(tmp_path / "venv")
    assert environment.run(tmp_path / "dist/frozen") == "7 0\n"
