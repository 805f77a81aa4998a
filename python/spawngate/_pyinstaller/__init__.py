"""Tells PyInstaller where our hook is."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
