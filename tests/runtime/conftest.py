import shutil
import subprocess
from pathlib import Path

import pytest
from faults.conftest import make_daemon, pytest_runtest_call, pytest_runtest_setup, sandbox  # noqa: F401
from faults.sandbox import Unavailable
from faults.test_shortages import on_small_disk  # noqa: F401

from .interposer import Interposer


@pytest.fixture(scope="session")
def interposing_library(tmp_path_factory):
    if not shutil.which("cc"):
        raise Unavailable("needs a C compiler")
    library = tmp_path_factory.mktemp("preload") / "interpose.so"
    source = Path(__file__).with_name("interpose.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def interposer(interposing_library, tmp_path):
    return Interposer(interposing_library, tmp_path / "rule")
