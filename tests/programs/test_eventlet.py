import pytest

from .test_gevent import GreenletCases

pytestmark = pytest.mark.unix


class TestEventlet(GreenletCases):
    library = "eventlet"
    patch = "green.monkey_patch()"
    # Its locks cannot be used from another thread, so lines wait for the gate's next call.
    fetch_lines = "gate.acquire().release()"
