"""Draws docs/status.svg from what `spawngate status` really shows on a terminal: picture.py PICTURE.svg"""

import html
import os
import pty
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

COLOURS = {"1": "#ffffff", "2": "#8b949e", "31": "#ff7b72", "32": "#7ee787", "33": "#e3b341"}
GROWS = [sys.executable, "-c", "heap = b'x' * (210 << 20); import sys; sys.stdin.read()"]
DAEMONS = {
    "term-host": f"""
gate.popen({GROWS}, label="build", memory="700M")
for label in "vim", "psql": gate.popen(["cat"], label=label)
gate.popen(["cat"], label="logs", intent="automatic-restore")""",
    "agent-host": "gate.popen(['cat'], label='review'); print(flush=True); os._exit(0)",
    "jupyter": "gate.popen(['cat'], label='analysis')",
}


def shown():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        os.environ.update(SPAWNGATE_DIR=folder, SPAWNGATE_SAVED_DIR=f"{folder}/.saved", COLUMNS="80", TERM="xterm")
        os.environ.pop("NO_COLOR", None)

        def start(*command):
            return processes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

        with ExitStack() as waiting:
            for name, code in DAEMONS.items():
                prelude = f"import os, sys, spawngate\ngate = spawngate.Gate(limit=6, name={name!r})\n"
                start(sys.executable, "-c", f"{prelude}{code}\nprint(flush=True); sys.stdin.read()").stdout.readline()
                time.sleep(2)
            waiting.callback(start("spawngate", "run", "--pool", "terminals", "--label", "nightly", "make", "-v").kill)
            time.sleep(3)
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
