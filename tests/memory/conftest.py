from contextlib import closing

import pytest
from support.cgroups import new_cgroup
from support.growers import Growers


@pytest.fixture
def cgroup():
    """Name it before the fixtures whose processes run in it."""
    with new_cgroup("memory") as cgroup:
        yield cgroup


@pytest.fixture
def growers(tmp_path):
    with closing(Growers(tmp_path / "growers")) as growers:
        yield growers
