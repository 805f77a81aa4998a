"""A folder of shims: the native executable under the names of build tools."""

from __future__ import annotations

import filecmp
import os
import shlex
import shutil
import sys
from pathlib import Path

# The executable has the same list.
TOOLS = ("cargo", "cmake", "go", "make", "ninja", "pytest")
# A link follows an upgrade. On Windows making one takes a privilege, so there a shim is a copy.
_IS_COPY = sys.platform == "win32"
_SUFFIX = ".exe" if _IS_COPY else ""
_IN_EVERY_COPY = b"SPAWNGATE_SHIM"


def default_folder() -> Path:
    data = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_DATA_HOME", "")
    return Path(data if os.path.isabs(data) else os.path.expanduser("~/.local/share"), "spawngate", "shims")


def on_path() -> list[Path]:
    return list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in os.get_exec_path()))


def path_line(folder: Path) -> str:
    if sys.platform == "win32":
        return "$env:PATH = '{};' + $env:PATH".format(str(folder).replace("'", "''"))
    return f'export PATH={shlex.quote(str(folder))}:"$PATH"'


def place(folder: Path, tool: str) -> Path:
    return folder / (tool + _SUFFIX)


def is_shim(file: Path) -> bool:
    """Also one that a removed or another installation has left."""
    try:
        if _IS_COPY:
            return _IN_EVERY_COPY in file.read_bytes()
        return file.readlink().name in ("spawngate", "_spawngate")
    except OSError:
        return False


def shims_in(folder: Path) -> list[str]:
    return [tool for tool in TOOLS if is_shim(place(folder, tool))]


def is_outdated(shim: Path) -> bool:
    return not (filecmp.cmp(shim, executable(), shallow=False) if _IS_COPY else shim.exists())


def real_tool(tool: str, folders: list[Path]) -> Path | None:
    files = (place(folder, tool) for folder in folders)
    return next((file for file in files if shutil.which(file) and not is_shim(file)), None)


def executable() -> Path:
    """The package's own copy has Python's version in its path, so a shim prefers the installed `spawngate` command."""
    from importlib.metadata import distributions

    files = next((installed.files for installed in distributions(name="spawngate")), None) or ()
    commands = [str(file.locate()) for file in files if file.name == f"spawngate{_SUFFIX}"]
    in_package = Path(__file__).parent.with_name(f"_spawngate{_SUFFIX}")
    return next((Path(os.path.abspath(file)) for file in commands if os.path.isfile(file)), in_package)


def put(shim: Path, target: Path) -> None:
    """In one step, since builds may be running."""
    draft = shim.with_name(f".{shim.name}.{os.getpid()}")
    try:
        if _IS_COPY:
            shutil.copyfile(target, draft)
        else:
            draft.symlink_to(target)
        draft.replace(shim)
    finally:
        draft.unlink(missing_ok=True)
