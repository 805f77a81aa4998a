"""The keyword arguments that `Gate` passes on, for editors and type checkers."""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from types import EllipsisType
from typing import IO, Any, Literal, TypeAlias, TypedDict

from ._native import Budget

_Path: TypeAlias = str | bytes | os.PathLike[Any]
_Stream: TypeAlias = int | IO[Any] | None

class GateOptions(TypedDict, total=False):
    limit: int | Literal["cpus"] | None
    items: Iterable[str | int] | None
    budget: Budget
    mode: Literal["enforce", "observe"]
    order: Literal["oldest", "turns"]
    name: str | None
    refresh: float
    stale_after: float | None
    on_ledger_error: Literal["local", "raise"]
    pressure: Callable[[], str] | EllipsisType | None
    state_dir: str | os.PathLike[str] | None

class _RequestOptions(TypedDict, total=False):
    intent: str | None
    restore: bool
    client: Hashable
    gate_timeout: float | None
    wait: bool | None
    defer: bool
    weight: int
    max_weight: int | Literal["cpus"] | None
    memory: int | str | None
    label: str | None
    follow_group: bool
    warm_up: float | None
    item_env: str | None

class PopenOptions(_RequestOptions, total=False):
    bufsize: int
    executable: _Path | None
    stdin: _Stream
    stdout: _Stream
    stderr: _Stream
    preexec_fn: Callable[[], object] | None
    close_fds: bool
    shell: bool
    cwd: _Path | None
    env: Mapping[str, _Path] | Mapping[bytes, _Path] | None
    universal_newlines: bool | None
    startupinfo: Any
    creationflags: int
    restore_signals: bool
    start_new_session: bool
    pass_fds: Collection[int]
    user: str | int | None
    group: str | int | None
    extra_groups: Iterable[str | int] | None
    encoding: str | None
    errors: str | None
    text: bool | None
    umask: int
    pipesize: int
    process_group: int | None

class RunOptions(PopenOptions, total=False):
    input: str | bytes | bytearray | memoryview | None
    capture_output: bool
    timeout: float | None
    check: bool

class AsyncOptions(PopenOptions, total=False):
    limit: int
