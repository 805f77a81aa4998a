"""The example of how users test their handling of refusals."""

import pytest
from support.manual import EXAMPLES

pytestmark = pytest.mark.unix


def test_it_passes_whatever_the_environment_says(servers, base):
    hostile = {"SPAWNGATE_MAX_JOBS": "50", "SPAWNGATE_MODE": "observe"}
    run = servers.python("-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_refusals.py", **hostile)
    assert run.wait() == 0
    assert not base.exists()
