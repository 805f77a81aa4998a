import contextlib
import os


def read_entry(path):
    """The text of an entry that its owner may be replacing."""
    while True:
        # On Windows, Python cannot open a file that is being renamed.
        with contextlib.suppress(PermissionError if os.name == "nt" else ()):
            return path.read_text()
