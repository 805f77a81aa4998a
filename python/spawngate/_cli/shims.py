"""`spawngate shims`, and what doctor says of them."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from . import output, shim_folder
from .shim_folder import TOOLS, default_folder, is_shim, on_path, path_line, place, real_tool, shims_in


def main(options: Namespace) -> int:
    is_named = options.folder is not None
    if is_named and not options.folder.strip():
        raise ValueError("FOLDER is empty; leave it out for the default")
    folder = Path(os.path.abspath(os.path.expanduser(options.folder))) if is_named else default_folder()
    if options.action == "install":
        _install(folder, is_named)
    else:
        _remove(folder, is_named)
    return 0


def _install(folder: Path, is_named: bool) -> None:
    if os.pathsep in str(folder) or not str(folder).isprintable():
        raise ValueError(f"{folder} cannot go on PATH, since its name has a {os.pathsep!r} or an unprintable character")
    missing = [tool for tool in TOOLS if not real_tool(tool, on_path())]
    # A shim makes its tool seem installed, and scripts choose their tools by that. But a named folder may be meant for
    # another PATH than this one, such as a service's.
    tools = [tool for tool in TOOLS if is_named or tool not in missing]
    for shim in (place(folder, tool) for tool in tools):
        if os.path.lexists(shim) and not is_shim(shim):
            raise ValueError(f"{shim} is no shim, so nothing was installed; name a folder that has no such file")
    folder.mkdir(parents=True, exist_ok=True)
    target = shim_folder.executable()
    for tool in TOOLS:
        if tool in tools:
            shim_folder.put(place(folder, tool), target)
        elif is_shim(place(folder, tool)):
            place(folder, tool).unlink()
    if missing and is_named:
        output.complain(f"not on PATH: {', '.join(missing)}. Delete the shim of a tool that you do not have")
    elif missing:
        output.complain(f"not on PATH, so without a shim: {', '.join(missing)}. Run this again once you install one")
    # Under `eval`, the line on standard output is not seen.
    unseen = "" if output.is_terminal(sys.stdout) else f" {path_line(folder)}"
    output.complain(f"{len(tools)} shims are in {folder}. Put this at the end of your shell's startup file:{unseen}")
    output.write(path_line(folder) + "\n", sys.getfilesystemencoding())


def _remove(folder: Path, is_named: bool) -> None:
    tools = shims_in(folder)
    for tool in tools:
        place(folder, tool).unlink()
    if not is_named:
        with contextlib.suppress(OSError):
            folder.rmdir()
            folder.parent.rmdir()
    if not tools:
        output.say(f"There are no shims in {folder}.")
        return
    output.say(f"Removed {len(tools)} shims from {folder}. Take it off your PATH.")
    output.say(
        "CMake keeps the path of make or ninja. If a build folder misses it, run: cmake -U CMAKE_MAKE_PROGRAM FOLDER"
    )


def check() -> Iterator[tuple[str, str | None]]:
    """What is wrong and what to do about it. Without a remedy it is only a note, since it may be meant."""
    folders = on_path()
    for folder in dict.fromkeys([*folders, default_folder()]):
        if not (tools := shims_in(folder)):
            continue
        install = "spawngate shims install" + ("" if folder == default_folder() else f" {shlex.quote(str(folder))}")
        if outdated := [tool for tool in tools if shim_folder.is_outdated(place(folder, tool))]:
            yield f"the shims in {folder} are of an installation that is gone: {', '.join(outdated)}", f"run: {install}"
        elif folder in folders:
            yield from _check_order(folder, tools, folders, install)
        elif not any(shims_in(other) for other in folders):
            yield (
                f"the shims in {folder} are not on PATH",
                f"put this in your shell's startup file: {path_line(folder)}",
            )


def _check_order(folder: Path, tools: list[str], folders: list[Path], install: str) -> Iterator[tuple[str, str | None]]:
    for tool in TOOLS:
        real = real_tool(tool, folders)
        if real is None:
            if tool in tools:
                yield f"{place(folder, tool)} makes {tool} seem installed, and it is not on PATH", None
        elif tool not in tools:
            yield f"{real} has no shim. For one, run: {install}", None
        elif not any(is_shim(place(earlier, tool)) for earlier in folders[: folders.index(real.parent)]):
            if real.parent.with_name("pyvenv.cfg").exists():
                yield f"{real} comes before its shim. Start it with: spawngate run --jobs auto -- {tool}", None
            else:
                yield (
                    f"{real} comes before its shim on PATH, so its builds take no share",
                    f"unless it is a wrapper that calls the next {tool} on PATH, put this line after all others "
                    f"that set PATH: {path_line(folder)}",
                )
