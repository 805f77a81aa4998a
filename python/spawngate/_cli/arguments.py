"""The command line. A mistake in it is a `ValueError`."""

from __future__ import annotations

import argparse
import re

from .._native import VERSION, typed
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import NoReturn

ORCA_POOL = "terminals"
_POOL = re.compile("[a-z0-9-]+")
# The modules that act on one pool, and not on all.
_FOR_ONE_POOL = ("limit", "budget", "pause", "wait")
_FOR_NO_POOL = ("shims", "completion")

_EXAMPLES = {
    "spawngate": "spawngate limit jobs 4\n  spawngate run -- make test\n  spawngate status",
    "status": "spawngate status terminals --watch",
    "limit": "spawngate limit terminals 128",
    "log": "spawngate log --since 22:00 --until 3am",
    "budget": "spawngate budget terminals --live 16 --rate 2",
    "sizes": "spawngate sizes jobs --forget ffmpeg",
    "wait": "spawngate wait jobs --timeout 10m",
    "pause": "spawngate pause terminals",
    "resume": "spawngate resume terminals",
    "doctor": "spawngate doctor",
    "completion": 'eval "$(spawngate completion bash)"',
    "shims": 'eval "$(spawngate shims install)"',
}


class _StoreOnce(argparse.Action):
    """With two values for one option, either choice could be the wrong one."""

    def __call__(self, _: object, options: argparse.Namespace, value: object, option: object = None) -> None:
        if getattr(options, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, "given twice, with different values")
        setattr(options, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **_: object) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=f"example:\n  {_EXAMPLES.get(prog.split()[-1])}",
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=79),
        )
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message[:300]} (see {self.prog} --help)")

    def print_help(self, file: object = None) -> None:
        output.write(self.format_help())


def parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """The whole command's, and that of each subcommand. That of `run` is empty, since the native command parses it."""
    parser = _Parser("spawngate", "Limit the processes, memory and cores that all of your programs use together.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(prog=parser.prog, dest="subcommand", metavar="COMMAND")
    commands.add_parser("run", help="wait for a slot, then run a program in it", description="")
    for name, module, summary, add_arguments in (
        ("status", "status", "show who holds slots, who waits, and what is wrong", _add_status),
        ("log", "log", "show what ran, what waited and what was refused", _add_log),
        ("limit", "limit", "show or save a pool's cap on this machine", _add_limit),
        ("budget", "budget", "show or save a pool's budget for automatic work", _add_budget),
        ("sizes", "sizes", "show or forget the sizes that --memory auto has learned", _add_sizes),
        ("pause", "pause", "defer a pool's automatic work; nothing is stopped", _add_pool),
        ("resume", "pause", "let a pool's automatic work go on after a pause", _add_pool),
        ("wait", "wait", "return when no slot is held and nobody waits", _add_wait),
        ("doctor", "doctor", "find what keeps programs from counting each other", _add_doctor),
        ("shims", "shims", "make every parallel build share the cores", _add_shims),
        ("completion", "completion", "print the script that completes this command in a shell", _add_completion),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.set_defaults(module=module)
        add_arguments(command)
        if module not in _FOR_NO_POOL:
            command.add_argument("--directory", metavar="DIR", help="where the pools' files are, if not in /tmp")
            command.add_argument("--orca", action="store_true", help="the pool of Orca's own terminal daemons")
    return parser, commands.choices


def parse(words: list[str]) -> argparse.Namespace:
    if words[:1] == ["run"]:
        return argparse.Namespace(subcommand="run", module="run", words=words)
    parser, commands = parsers()
    options, unknown = parser.parse_known_args(words)
    command = commands.get(options.subcommand, parser)
    if unknown:
        command.error(f"unrecognized arguments: {' '.join(unknown)}")
    if options.version:
        output.say(f"spawngate {VERSION}")
        parser.exit()
    if options.subcommand in (None, "run"):
        parser.error(f"name a command: {', '.join(commands)}")
    if options.module not in _FOR_NO_POOL:
        _settle_pool(options, command)
    return options


def _settle_pool(options: argparse.Namespace, command: argparse.ArgumentParser) -> None:
    """It is named by a word or by --pool. With the option, the word of `limit` is its cap."""
    words = [word for word in (options.named, getattr(options, "cap", None)) if word is not None]
    if options.pool is None and words and (options.module in _FOR_ONE_POOL or _POOL.fullmatch(words[0])):
        options.pool = words.pop(0)
    if options.module == "limit":
        try:
            options.cap = typed("cap", words.pop()) if words else None
        except ValueError as mistake:
            command.error(f"argument N: {mistake}")
    if words and words != [options.pool]:
        command.error(f"unrecognized arguments: {' '.join(words)}")
    if options.orca:
        if options.pool not in (None, ORCA_POOL):
            command.error(f"with --orca the pool is {ORCA_POOL}, not {options.pool[:80]!r}")
        options.pool = ORCA_POOL
    elif options.pool is None and options.module in _FOR_ONE_POOL:
        command.error("name the pool, such as terminals or jobs")


def _add_status(command: _Parser) -> None:
    _add_pool_filter(command)
    add_form = command.add_mutually_exclusive_group().add_argument
    add_form("--all", action="store_true", help="list every program and slot, however many")
    add_form("--json", action="store_true", help="print everything as one line of JSON")
    add_form("--prometheus", action="store_true", help="print metrics in Prometheus's text format")
    command.add_argument("--watch", action="store_true", help="redraw every second, until q or Ctrl-C")


def _add_doctor(command: _Parser) -> None:
    _add_pool_filter(command)
    meaning = "instead, test the guarantees on this machine in a temporary ledger"
    command.add_argument("--self-test", action="store_true", help=meaning)


def _add_shims(command: _Parser) -> None:
    command.add_argument("action", choices=("install", "remove"), help="install prints the line that sets PATH")
    meaning = "default: ~/.local/share/spawngate/shims"
    command.add_argument("folder", nargs="?", metavar="FOLDER", help=meaning)


def _add_completion(command: _Parser) -> None:
    command.add_argument("shell", choices=("bash", "zsh"), help="the shell that is to read it")


def _add_limit(command: _Parser) -> None:
    _add_pool(command)
    command.add_argument("cap", nargs="?", metavar="N", help="the cap to save, or cpus")
    command.add_argument("--reset", action="store_true", help="remove the saved cap")


def _add_log(command: _Parser) -> None:
    _add_pool_filter(command)
    meaning = "an age such as 2h, a time of day, or a date"
    command.add_argument("--since", type=_read_by(_moment), metavar="TIME", help=meaning)
    command.add_argument("--until", type=_read_by(_moment), metavar="TIME", help="only what began by then")
    command.add_argument("--label", metavar="TEXT", help="only this label, or this program where there is none")
    command.add_argument("--follow", action="store_true", help="go on printing new lines, until Ctrl-C")
    command.add_argument("--json", action="store_true", help="print one object a line")


def _add_budget(command: _Parser) -> None:
    _add_pool(command)
    command.add_argument("--live", type=_typed("count"), metavar="N", help="automatic slots at a time")
    command.add_argument("--starting", type=_typed("count"), metavar="N", help="those of them that are starting")
    command.add_argument("--rate", type=_typed("rate"), metavar="R", help="automatic starts a second")
    command.add_argument("--burst", type=_typed("burst"), metavar="N", help="starts that can be saved up")
    command.add_argument("--reset", action="store_true", help="remove the saved budget")


def _add_sizes(command: _Parser) -> None:
    _add_pool_filter(command)
    command.add_argument("--json", action="store_true", help="print them as one line of JSON")
    meaning = "forget them all, or that of one label or program"
    command.add_argument("--forget", nargs="?", const=True, metavar="LABEL", help=meaning)


def _add_wait(command: _Parser) -> None:
    _add_pool(command)
    command.add_argument("--timeout", type=_typed("time"), metavar="TIME", help="exit with 75 after this, as 30 or 10m")


def _typed(kind: str) -> Callable[[str], object]:
    return _read_by(lambda text: typed(kind, text))


def _moment(text: str) -> str:
    """It stays text, since the day of a time in --until depends on --since."""
    from .moments import parse_moment

    parse_moment(text)
    return text


def _read_by(read: Callable[[str], object]) -> Callable[[str], object]:
    """argparse drops the text of a `ValueError`."""

    def checked(text: str) -> object:
        try:
            return read(text)
        except ValueError as mistake:
            raise argparse.ArgumentTypeError(mistake) from None

    return checked


def _add_pool(command: _Parser, meaning: str = "the pool; not needed with --orca") -> None:
    command.add_argument("named", nargs="?", metavar="POOL", help=meaning)
    command.add_argument("--pool", help="the same, as an option")


def _add_pool_filter(command: _Parser) -> None:
    _add_pool(command, "only this pool (default: every pool)")
