"""A gate that only its request refers to lasts as long as that request and its slot, and no longer."""

import asyncio
import gc
import os
import sys

import pytest
from faults.checks import files_in
from spawngate import Gate

from .observing import TIMEOUT, expect

READS_A_LINE = [sys.executable, "-IS", "-c", "input()"]


def unnamed():
    return Gate(limit=1, pressure=None)


async def entered(check):
    async with unnamed().acquire_async(wait=True):
        check()


async def awaited(check):
    with await unnamed().acquire_async(wait=True):
        check()


async def as_a_task(check):
    with await asyncio.create_task(unnamed().acquire_async(wait=True)):
        check()


async def subprocess(check):
    process = await unnamed().create_subprocess_exec(*READS_A_LINE, stdin=asyncio.subprocess.PIPE, wait=True)
    try:
        check()
    finally:
        await process.communicate(b"\n")


async def on_a_terminal(check):
    process, master = await unnamed().spawn_pty_async(READS_A_LINE, wait=True)
    try:
        check()
    finally:
        process.kill()
        await process.wait()
        os.close(master)


def expect_no_files(base):
    gc.collect()
    expect(lambda: not files_in(base), "the dropped gate has left files")


@pytest.mark.parametrize(
    "form", [entered, awaited, as_a_task, subprocess, pytest.param(on_a_terminal, marks=pytest.mark.unix)]
)
@pytest.mark.parametrize("must_wait", [False, True])
def test_its_request_is_granted_and_then_it_leaves_nothing(make_gate, base, form, must_wait):
    witness, seen = make_gate(limit=1), []

    def check():
        gc.collect()
        seen.append(witness.status().in_use)

    async def main():
        task = asyncio.create_task(form(check))
        if must_wait:
            with witness.acquire():
                while not (witness.status().waiting or task.done()):
                    await asyncio.sleep(0.001)
                gc.collect()
        await asyncio.wait_for(task, TIMEOUT)

    asyncio.run(main())
    assert seen == [1]
    witness.close()
    expect_no_files(base)


def test_a_cancelled_request_lets_it_go(make_gate, base):
    async def main():
        task = asyncio.create_task(unnamed().acquire_async(wait=True))
        while not (witness.status().waiting or task.done()):
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with make_gate(limit=1) as witness, witness.acquire():
        asyncio.run(main())
    expect_no_files(base)


def test_a_request_that_is_never_run_lets_it_go(base):
    unnamed().acquire_async().close()
    expect_no_files(base)
