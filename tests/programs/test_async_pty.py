import asyncio
import os

import psutil
import pytest
from spawngate import CapReached
from support.processes import SLEEP, read_to_the_end

pytestmark = pytest.mark.unix


def descriptors_on_ptys():
    return [fd for fd in range(3, 1024) if os.isatty(fd)]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def test_it_waits_its_turn_beside_other_tasks_and_gets_a_controlling_terminal(make_gate):
    gate = make_gate(limit=1)

    async def main():
        with gate.acquire():
            spawn = asyncio.create_task(gate.spawn_pty_async(["sh", "-c", "read x </dev/tty; exit $x"], wait=True))
            await until(lambda: gate.status().waiting)
        process, master = await spawn
        assert [slot.pid for slot in gate.status().owners[0].slots] == [process.pid]
        os.write(master, b"7\n")
        await asyncio.to_thread(read_to_the_end, master)
        assert await process.wait() == 7
        os.close(master)

    asyncio.run(main())
    assert gate.status().in_use == 0


@pytest.mark.parametrize(
    ("args", "options", "error"),
    [
        ("no-such-program", {}, FileNotFoundError),
        (SLEEP, {"cwd": "/no/such/folder"}, FileNotFoundError),
        (SLEEP, {"text": True}, ValueError),
        ([], {}, ValueError),
        (SLEEP, {"weight": 2}, CapReached),
    ],
)
def test_a_failed_start_leaves_no_slot_and_no_pty(make_gate, args, options, error):
    gate, before = make_gate(limit=2), descriptors_on_ptys()
    with gate.acquire():
        with pytest.raises(error):
            asyncio.run(gate.spawn_pty_async(args, **options))
        assert (gate.status().in_use, descriptors_on_ptys()) == (1, before)


def test_a_start_cancelled_after_the_fork_leaves_no_process_slot_or_pty(make_gate):
    gate, before, children = make_gate(), descriptors_on_ptys(), set(psutil.Process().children())

    async def main():
        spawn = asyncio.create_task(gate.spawn_pty_async(SLEEP))
        await asyncio.sleep(0)
        (child,) = set(psutil.Process().children()) - children
        spawn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await spawn
        assert not child.is_running()

    asyncio.run(main())
    assert (gate.status().in_use, descriptors_on_ptys()) == (0, before)
