"""The wheel in dist/, as a user gets it. `make wheel-check` builds it and runs this."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from installed import Environment, built, check_shims, output_of
from spawngate import __version__
from support.manual import ROOT


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("user"), built("*-cp310-abi3-*.whl"))


def test_it_runs_the_main_job(environment):
    environment.check_main_job()


def test_it_holds_the_package_and_nothing_else():
    with zipfile.ZipFile(built("*.whl")) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT / "python")
    script = f"spawngate-{__version__}.data/scripts/spawngate"
    native = [f"spawngate/{name}" for name in ("_native.abi3.so", "_spawngate", "_spawngate_launcher")]
    assert names == {*sources.split(), *native, script}


def test_a_typed_program_passes_mypy_strict_and_runs(environment):
    program = shutil.copy(Path(__file__).with_name("typed_program.py"), environment.folder)
    environment.run(sys.executable, "-m", "mypy", "--strict", "--python-executable", environment.python, program)
    environment.run("python", program)


def test_the_stub_matches_the_native_module(tmp_path):
    # PyO3 adds it, and it would only repeat the stub's names.
    (tmp_path / "allowed").write_text("spawngate._native.__all__")
    output_of(sys.executable, "-m", "mypy.stubtest", "--allowlist", "allowed", "spawngate._native", cwd=tmp_path)


def test_its_shims_outlast_an_upgrade(tmp_path):
    python = Environment(tmp_path, built("*.whl")).python
    pip = [sys.executable, "-m", "pip", "--python", python]
    upgrade = [*pip, "install", "--force-reinstall", "--no-deps", built("*.whl")]
    check_shims(python.parent, tmp_path, upgrade, [*pip, "uninstall", "--yes", "spawngate"])
