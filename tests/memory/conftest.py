from contextlib import closing

import pytest
from support.growers import Growers


@pytest.fixture
def growers(tmp_path):
    with closing(Growers(tmp_path / "growers")) as growers:
        yield growers
