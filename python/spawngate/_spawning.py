"""Starting a process under a slot. A spawn that fails, for any reason, frees its slot."""

from __future__ import annotations

import os
import sys

from ._native import Tie, new_request

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    import subprocess
    from collections.abc import Hashable, Sequence
    from contextlib import AbstractContextManager
    from typing import Any

    from ._engine import Engine
    from ._native import Slot

    Command = str | bytes | os.PathLike[Any] | Sequence[str | bytes | os.PathLike[Any]]


class Spawn:
    """One spawn. Its arguments are checked here, before anything is held; `options` are those for `subprocess`."""

    def __init__(
        self,
        engine: Engine,
        awaited: bool,
        /,
        *,
        intent: str | None = None,
        restore: bool = False,
        client: Hashable = None,
        wait: bool | None = None,
        weight: int = 1,
        max_weight: int | str | None = None,
        label: str | None = None,
        gate_timeout: float | None = None,
        follow_group: bool = False,
        warm_up: float | None = None,
        **options: Any,
    ) -> None:
        self._engine = engine
        self._tie = Tie(follow_group, warm_up, awaited)
        self._request = new_request(
            engine.core, intent, restore, client, gate_timeout, wait, weight, max_weight, label, True
        )
        self._options = options
        if follow_group:
            _ask_for_own_group(options)

    def popen(self, args: Command) -> subprocess.Popen[Any]:
        with self._engine.acquire(self._request) as slot:
            return self._start(slot, args)

    def run(self, args: Command) -> subprocess.CompletedProcess[Any]:
        import subprocess

        options = self._options
        sent, timeout, check = (options.pop(name, None) for name in ("input", "timeout", "check"))
        piped = ["stdin"] * (sent is not None) + ["stdout", "stderr"] * bool(options.pop("capture_output", False))
        for stream in piped:
            if options.get(stream) is not None:
                raise ValueError(f"{stream} cannot be used with {'input' if stream == 'stdin' else 'capture_output'}")
            options[stream] = subprocess.PIPE
        with self._engine.acquire(self._request) as slot:
            try:
                with self._start(slot, args) as process:
                    try:
                        output = process.communicate(sent, timeout)
                    except BaseException:
                        process.kill()
                        process.wait()
                        raise
            finally:
                self._tie.settle(slot)
        completed = subprocess.CompletedProcess(process.args, process.wait(), *output)
        if check:
            completed.check_returncode()
        return completed

    async def create_subprocess_exec(self, *command: Any) -> asyncio.subprocess.Process:
        with await self._engine.acquire_async(self._request) as slot:
            return await self._start_async(slot, command)

    def pty(self, args: Command) -> tuple[subprocess.Popen[Any], int]:
        terminal = _new_terminal(self._options)
        with self._engine.acquire(self._request) as slot, terminal as master:
            return self._start(slot, args), master

    async def pty_async(self, args: Command) -> tuple[asyncio.subprocess.Process, int]:
        command = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        if not command:
            raise ValueError("args must name a program")
        terminal = _new_terminal(self._options)
        with await self._engine.acquire_async(self._request) as slot, terminal as master:
            return await self._start_async(slot, command), master

    def _start(self, slot: Slot, args: Command) -> subprocess.Popen[Any]:
        import subprocess

        process = subprocess.Popen(args, **self._options)
        try:
            self._tie.bind(slot, process.pid)
        except BaseException:
            # The caller will never have it, so it must not run on.
            with process:
                process.kill()
            slot.release()
            raise
        return process

    async def _start_async(self, slot: Slot, command: Sequence[Any]) -> asyncio.subprocess.Process:
        import asyncio

        process = await asyncio.create_subprocess_exec(*command, **self._options)
        try:
            self._tie.bind(slot, process.pid)
        except BaseException:
            process.kill()
            raise
        return process


def _new_terminal(options: dict[str, Any]) -> AbstractContextManager[int, None]:
    if sys.platform != "win32":
        from ._pty import Pty

        return Pty(options)
    raise NotImplementedError("spawn_pty needs a Unix pty, which Windows does not have; use popen")


def _ask_for_own_group(options: dict[str, Any]) -> None:
    makers = [getattr(os, name, None) for name in ("setsid", "setpgrp")]
    if options.get("process_group") is not None or (options.get("preexec_fn") or ...) in makers:
        return
    if not options.setdefault("start_new_session", True):
        raise ValueError("follow_group needs a process group of the child's own; leave out start_new_session=False")
