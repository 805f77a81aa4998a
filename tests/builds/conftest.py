import contextlib
import os
import shutil
import sysconfig

import pytest
from command.tools import spawngate

from .project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """In the working directory, on a machine that seems to have 8 cores."""
    for tool in ("make", "cargo", "cc", "cmake", "ninja"):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CARGO_TARGET_DIR", "CARGO_BUILD_JOBS", "GOFLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("PYTEST_XDIST_AUTO_NUM_WORKERS", raising=False)
    monkeypatch.setenv("SPAWNGATE_CPUS", "8")
    monkeypatch.setenv("RUSTC_WRAPPER", str(tmp_path / "rustc"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-q -p xdist.plugin -p no:cacheprovider")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        yield Project(tmp_path, stack).with_jobs(10)


@pytest.fixture
def shims(project, tmp_path, monkeypatch):
    """Their folder, which is first on PATH."""
    spawngate("shims", "install", tmp_path / "shims")
    monkeypatch.setenv("PATH", str(tmp_path / "shims"), prepend=os.pathsep)
    return tmp_path / "shims"


@pytest.fixture
def slow_tools():
    if os.environ.get("WITH_BUILD_TOOLS") != "1":
        pytest.skip("only in make build-tools")
