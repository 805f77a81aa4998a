"""`spawngate completion`, in real shells on a terminal."""

import os
import re
import shutil

import pytest

from .tools import COMMAND, spawngate

pytestmark = pytest.mark.unix

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], ""),
    "zsh": (["zsh", "-f"], "autoload -U compinit; compinit -u -D; "),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_tab_completes_commands_options_pools_and_programs(terminal, make_gate, tmp_path, monkeypatch, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    make_gate("encoders")
    (tmp_path / "some-folder").mkdir()
    (tmp_path / "film.mov").touch()
    monkeypatch.chdir(tmp_path)
    path = os.pathsep.join([os.path.dirname(COMMAND[0]), os.environ["PATH"]])
    command, setup = SHELLS[shell]
    screen = terminal(*command, env={"PATH": path, "HOME": tmp_path}, columns=200)
    screen.type(f'{setup}eval "$(spawngate completion {shell})"; echo ready$((1 + 1))\n')
    screen.until("ready2")
    for typed, whole in {
        "stat": "status",
        "log --fol": "log --follow",
        "status enc": "status encoders",
        "limit --pool enc": "limit --pool encoders",
        "shims inst": "shims install",
        "doctor --directory some-f": "doctor --directory some-folder",
        "run --memory-p": "run --memory-per-job",
        "run --quiet --pool enc": "run --quiet --pool encoders",
        "run --intent user": "run --intent user-resume",
        "run --pool a -- printen": "run --pool a -- printenv",
        "run -- cat fil": "run -- cat film.mov",
    }.items():
        # Ctrl-A puts the cursor at the start, so that the completed line is printed instead of run.
        screen.type(f"spawngate {typed}\t\x01echo got$((1 + 1)) \n")
        assert screen.until(r"got2 .*\n").rpartition("got2 ")[2].rstrip("/ \r\n") == f"spawngate {whole}"


@pytest.mark.parametrize("shell", SHELLS)
def test_it_knows_every_option_of_every_subcommand(shell):
    script = spawngate("completion", shell).stdout
    subcommands = re.findall(r"^    (\w+)", spawngate("--help").stdout, re.M)
    assert {"run", "log", "completion"} < set(subcommands)
    for subcommand in subcommands:
        for option in re.findall(r"^ +(?:-h, )?(--[a-z-]+)", spawngate(subcommand, "--help").stdout, re.M):
            assert option in script
