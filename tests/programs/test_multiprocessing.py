import pytest
from support.manual import EXAMPLES
from support.waiting import eventually

from .rig import HERE

pytestmark = pytest.mark.unix


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("script", [EXAMPLES / "process_pool.py", HERE / "module_gate_pool.py"], ids=["sent", "global"])
def test_five_workers_run_three_children(servers, ffmpegs, make_gate, script, method):
    pool = make_gate("ffmpeg")
    program = servers.python(script, method, *range(20))
    eventually(lambda: len(ffmpegs.running()) == 3 and pool.status().waiting == 2)
    ffmpegs.let_finish()
    assert program.wait() == 0
    assert (len(ffmpegs.started()), ffmpegs.peak(), pool.status().in_use) == (20, 3, 0)
