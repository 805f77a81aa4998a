"""`spawngate completion`: a shell's script, made from the parsers."""

from __future__ import annotations

import argparse
from typing import Any

import shtab

from .._intent import Intent
from .._native import run_options
from . import arguments, output

_LIST_POOLS = r"""spawngate status --prometheus 2>/dev/null | sed -n 's/^spawngate_limit{pool="\(.*\)"}.*/\1/p'"""
_FUNCTIONS = {
    "bash": f"""
_spawngate_pools() {{ compgen -W "$({_LIST_POOLS})" -- "$1"; }}
_spawngate_program_or_file() {{
  if [[ ${{COMP_WORDS[COMP_CWORD - 1]}} =~ ^(--|run)$ ]]; then compgen -c -- "$1"; else compgen -f -- "$1"; fi
}}
""",
    "zsh": f"""
_spawngate_pools() {{ compadd -- $({_LIST_POOLS}); }}
_spawngate_program() {{
  if [[ $words[1] == -- ]] && ((CURRENT > 1)); then shift words; ((CURRENT--)); fi
  _normal
}}
""",
}
# What completes a value, by its name in the help.
_VALUES: dict[str, Any] = {
    "POOL": {"bash": "_spawngate_pools", "zsh": "_spawngate_pools"},
    "PROGRAM": {"bash": "_spawngate_program_or_file", "zsh": "_spawngate_program"},
    "DIR": shtab.DIRECTORY,
    "FOLDER": shtab.DIRECTORY,
}
_CHOICES = {"intent": [intent.value for intent in Intent], "on-ledger-error": ("local", "raise")}


def main(options: argparse.Namespace) -> int:
    parser, commands = arguments.parsers()
    _describe_run(commands["run"])
    for action in (action for command in commands.values() for action in command._actions):
        if completer := _VALUES.get(str(action.metavar or action.dest).upper()):
            vars(action)["complete"] = completer
    output.write(shtab.complete(parser, options.shell, preamble=_FUNCTIONS[options.shell]) + "\n")
    return 0


def _describe_run(command: argparse.ArgumentParser) -> None:
    for name, value, lines in run_options():
        kind: dict[str, Any] = {"metavar": value, "choices": _CHOICES.get(name)} if value else {"action": "store_true"}
        command.add_argument(f"--{name}", help=" ".join(lines.split()), **kind)
    command.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
