"""The files here are named check_*, so that only `make compat` collects them."""

import sys

import pytest

from .builds import Build
from .releases import RELEASES, ROOT


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def old(release, make_peer):
    return Build(release.python(), release.folder, make_peer)


@pytest.fixture
def new(make_peer):
    return Build(sys.executable, ROOT / "python", make_peer)


@pytest.fixture(params=["old-then-new", "new-then-old"])
def both(request, old, new):
    return (old, new) if request.param == "old-then-new" else (new, old)


@pytest.fixture
def first(both):
    """The build that holds or writes. A test that takes it runs once with each in that part."""
    return both[0]


@pytest.fixture
def second(both):
    """The other build, which asks or reads."""
    return both[1]
