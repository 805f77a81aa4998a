"""Starting a process under a slot. A spawn that fails, for any reason, frees its slot."""

from __future__ import annotations

import os
import sys

from ._errors import GateClosed
from ._native import Tie, new_request
from ._starting_async import abandon, start

if sys.platform != "win32":
    from ._pty import Pty

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    import subprocess
    from collections.abc import Hashable, Sequence
    from typing import Any

    from ._engine import Engine
    from ._native import Request, Slot

    if sys.platform == "win32":
        Launcher = Any
        Pty = Any
    else:
        from ._launcher import Launcher

    Command = str | bytes | os.PathLike[Any] | Sequence[str | bytes | os.PathLike[Any]]

_MISTAKES = (TypeError, ValueError, LookupError, GateClosed)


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
        defer: bool = True,
        weight: int = 1,
        max_weight: int | str | None = None,
        memory: int | str | None = None,
        label: str | None = None,
        gate_timeout: float | None = None,
        follow_group: bool = False,
        warm_up: float | None = None,
        item_env: str | None = None,
        **options: Any,
    ) -> None:
        self._engine = engine
        self._tie = Tie(follow_group, warm_up, awaited)
        self._request = new_request(
            engine.core, intent, restore, client, gate_timeout, wait, defer, weight, max_weight, memory, label, True
        )
        self._options, self._follows_group = options, follow_group
        self._item_env = None if item_env is None else self._request.item_variable(item_env)
        if follow_group:
            _ask_for_own_group(options)

    def popen(self, args: Command) -> subprocess.Popen[Any]:
        with self._engine.acquire(self._request_for(args)) as slot:
            return self._start(slot, args, self._options_for(slot))

    def run(self, args: Command) -> subprocess.CompletedProcess[Any]:
        import subprocess

        options = self._options
        sent, timeout, check = (options.pop(name, None) for name in ("input", "timeout", "check"))
        piped = ["stdin"] * (sent is not None) + ["stdout", "stderr"] * bool(options.pop("capture_output", False))
        for stream in piped:
            if options.get(stream) is not None:
                raise ValueError(f"{stream} cannot be used with {'input' if stream == 'stdin' else 'capture_output'}")
            options[stream] = subprocess.PIPE
        with self._engine.acquire(self._request_for(args)) as slot:
            try:
                with self._start(slot, args, self._options_for(slot)) as process:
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
        with await self._engine.acquire_async(self._request_for(command)) as slot:
            return await start(self._tie, slot, command, self._options_for(slot))

    def pty(self, args: Command) -> tuple[subprocess.Popen[Any], int]:
        words, terminal = _words(args), _new_terminal(self._options)
        request = self._request_for(words, has_terminal=True)
        with self._engine.acquire(request) as slot, terminal, self._launcher(terminal, words, slot) as launcher:
            try:
                process = self._start(slot, launcher.command, launcher.options)
            except OSError as error:
                launcher.give_up(error)
                process = self._start(slot, args, terminal.options_without_launcher())
                launcher.warn_once(error)
                return process, terminal.master
            process.args = args
            try:
                launcher.let_go()
            except BaseException:
                terminal.hang_up()
                self._abandon(slot, process)
                raise
            return process, terminal.master

    async def pty_async(self, args: Command) -> tuple[asyncio.subprocess.Process, int]:
        words, terminal, tie = _words(args), _new_terminal(self._options), self._tie
        if self._options.get("shell"):
            raise ValueError("shell must be False")
        request = self._request_for(words, has_terminal=True)
        with (
            await self._engine.acquire_async(request) as slot,
            terminal,
            self._launcher(terminal, words, slot) as launcher,
        ):
            try:
                process = await start(tie, slot, launcher.command, launcher.options)
            except OSError as error:
                launcher.give_up(error)
                process = await start(tie, slot, words, terminal.options_without_launcher())
                launcher.warn_once(error)
                return process, terminal.master
            try:
                # uvloop leaves a child a spare copy of each stream.
                launcher.let_go(has_copies=True)
            except BaseException:
                terminal.hang_up()
                await abandon(tie, slot, process)
                raise
            return process, terminal.master

    def _request_for(self, args: Command, has_terminal: bool = False) -> Request:
        options = self._options
        # A `preexec_fn` is mostly there to call `setsid`.
        leads = options.get("start_new_session") or options.get("process_group") == 0 or options.get("preexec_fn")
        last = args[-1] if isinstance(args, (list, tuple)) and args else args
        self._request.expect_child(last, has_terminal or bool(leads), self._follows_group)
        if self._request.needs_program:
            self._request.expect_program(_file_name(args, options))
        return self._request

    def _options_for(self, slot: Slot) -> dict[str, Any]:
        if self._item_env:
            given = self._options.get("env")
            variables = {os.fsdecode(name): value for name, value in (os.environ if given is None else given).items()}
            self._options["env"] = {**variables, self._item_env: ",".join(slot.items)}
        return self._options

    def _launcher(self, terminal: Pty, words: Sequence[Any], slot: Slot) -> Launcher:
        # The terminal has the same dictionary of options.
        self._options_for(slot)
        return terminal.launcher(words)

    def _start(self, slot: Slot, args: Command, options: dict[str, Any]) -> subprocess.Popen[Any]:
        import subprocess

        process = None
        try:
            self._tie.begin(slot)
            process = subprocess.Popen(args, **options)
            self._tie.bind(slot, process.pid)
            return process
        except BaseException as error:
            if process:
                self._abandon(slot, process)
            elif not (getattr(error, "errno", 0) or isinstance(error, (*_MISTAKES, subprocess.SubprocessError))):
                # A signal's handler has raised it, perhaps just after the fork.
                self._tie.bind_lost(slot)
            raise

    def _abandon(self, slot: Slot, process: subprocess.Popen[Any]) -> None:
        """The caller will never have it, so it must not run on. A group that it leaves keeps the slot."""
        from contextlib import suppress

        with suppress(ValueError):
            self._tie.bind(slot, process.pid)
        with process:
            process.kill()
        self._tie.settle(slot)


def _words(args: Command) -> list[Any]:
    words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
    if not words:
        raise ValueError("args must name a program")
    return words


def _file_name(args: Command, options: dict[str, Any]) -> str:
    """Of the program. A shell's script is an argument, which may hold secrets."""
    if program := options.get("executable"):
        return os.path.basename(os.fsdecode(program))
    if options.get("shell"):
        return "cmd.exe" if sys.platform == "win32" else "sh"
    if sys.platform == "win32" and isinstance(args, (str, bytes)):
        # There it is a whole command line.
        line = os.fsdecode(args).strip()
        return os.path.basename(line.split('"')[1] if line.startswith('"') else line.partition(" ")[0])
    return os.path.basename(os.fsdecode(_words(args)[0]))


def _new_terminal(options: dict[str, Any]) -> Pty:
    if sys.platform != "win32":
        return Pty(options)
    raise NotImplementedError("spawn_pty needs a Unix pty, which Windows does not have; use popen")


def _ask_for_own_group(options: dict[str, Any]) -> None:
    makers = [getattr(os, name, None) for name in ("setsid", "setpgrp")]
    if options.get("process_group") is not None or (options.get("preexec_fn") or ...) in makers:
        return
    if not options.setdefault("start_new_session", True):
        raise ValueError("follow_group needs a process group of the child's own; leave out start_new_session=False")
