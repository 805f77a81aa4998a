"""A Python environment for one wheel of spawngate."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path


def install(wheel, folder):
    """Gives its interpreter. All other packages are borrowed from this one, so that only spawngate differs."""
    venv.create(folder, clear=True, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    # The .pth files of a folder that is added like this are not read, and the working tree is installed by one.
    borrowed = Path(sysconfig.get_path("purelib"))
    (folder / borrowed.relative_to(sys.prefix) / "borrowed.pth").write_text(f"{borrowed}\n")
    return python
