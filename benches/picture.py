"""Draws docs/status.svg from what `spawngate status` really shows on a terminal: picture.py PICTURE.svg"""

import html
import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

COLOURS = {"1": "#ffffff", "2": "#8b949e", "31": "#ff7b72", "32": "#7ee787", "33": "#e3b341"}
MAKEFILE = "all: $(shell seq 200)\n%:\n\t@for i in $$(seq 15); do sleep 0.1; done\n"
GROWS = "#!{}\nimport sys\nheap = b'x' * ({} << 20)\nsys.stdin.read()\n"
GPUS = "--pool=gpus --items=0,1"
# Each in its folder, with the megabytes that it takes.
COMMANDS = [
    ("src/api", "--jobs=auto make -s", 0),
    ("src/web", "--jobs=auto make -s", 0),
    ("models", f"{GPUS} --memory=1G --label=large ./train", 610),
    ("models", f"{GPUS} --label=small ./train", 0),
    ("models", f"{GPUS} --label=tiny ./train", 0),
]
DAEMON = """
import sys, spawngate
gate = spawngate.Gate(limit=16, name="term-host")
for label in "vim", "psql": gate.popen(["cat"], label=label)
sys.stdin.read()
"""


def shown(columns=80):
    with tempfile.TemporaryDirectory() as home, ExitStack() as processes:
        os.environ.update(HOME=home, SPAWNGATE_DIR=f"{home}/.ledgers", SPAWNGATE_SAVED_DIR=f"{home}/.saved")
        os.environ.update(SPAWNGATE_CPUS="8", COLUMNS=str(columns), TERM="xterm")
        os.environ.pop("NO_COLOR", None)

        # The commands' helpers write the log just after their programs have ended.
        processes.callback(time.sleep, 1)

        def start(folder, *command):
            process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, start_new_session=True)
            processes.enter_context(process)
            processes.callback(os.killpg, process.pid, signal.SIGKILL)
            time.sleep(2)

        start(home, sys.executable, "-c", DAEMON)
        for name, words, megabytes in COMMANDS:
            (folder := Path(home, name)).mkdir(parents=True, exist_ok=True)
            (folder / "Makefile").write_text(MAKEFILE)
            (folder / "train").write_text(GROWS.format(sys.executable, megabytes))
            (folder / "train").chmod(0o700)
            start(folder, "spawngate", "run", "--quiet", *words.split())
        master, terminal = pty.openpty()
        subprocess.run(["spawngate", "status"], stdout=terminal, check=True)
        return os.read(master, 65536).decode()


def draw(text):
    lines = ["$ spawngate status", *text.splitlines()]
    rows = []
    for number, line in enumerate(lines, 1):
        style = re.match(r"\x1b\[([\d;]+)m", line)
        colour = COLOURS[style[1].split(";")[-1]] if style else "#c9d1d9"
        words = html.escape(re.sub(r"\x1b\[[\d;]*m", "", line)).replace(" ", "\u00a0")
        rows.append(f'<text x="16" y="{8 + 19 * number}" fill="{colour}">{words}</text>')
    size = f'width="710" height="{24 + 19 * len(lines)}"'
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="14">'
    return "\n".join([frame, f'<rect {size} rx="8" fill="#0d1117"/>', *rows, "</svg>\n"])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(draw(shown()), encoding="utf-8")
