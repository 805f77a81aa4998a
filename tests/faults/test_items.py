"""Commands and daemons share three items, while daemons are killed. `make soak` runs 1,000 jobs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from command.tools import COMMAND
from support.repeats import repeats
from support.waiting import eventually

pytestmark = pytest.mark.unix

ITEMS = ["a", "b", "c"]
# The witness reads no ledger: each job appends a line as it starts, and one as it ends.
JOB = ["sh", "-c", 'echo "+$ITEM $$" >>"$0"; sleep 0.01; echo "-$ITEM $$" >>"$0"']
DAEMON = """
    import threading
    def work():
        while True:
            gate.run({command!r}, item_env="ITEM", wait=True)
    for _ in range(2):
        threading.Thread(target=work, daemon=True).start()
"""


def clashes(lines):
    holders, found = {}, []
    for mark, pid in map(str.split, lines):
        if mark[0] == "-":
            holders.pop(mark[1:], None)
        elif holders.setdefault(mark[1:], pid) != pid:
            found.append(mark[1:])
    return found


def test_the_witness_sees_a_clash():
    assert clashes(["+a 1", "+b 2", "-b 2", "+b 3", "+a 4"]) == ["a"]


def test_no_item_is_used_twice(make_peer, make_gate, tmp_path):
    witness, chance, jobs, is_over = tmp_path / "witness", Random(1), repeats(1000), False
    witness.touch()
    job = [*JOB, str(witness)]

    def start_daemon():
        daemon = make_peer(pool="gpus", items=ITEMS)
        daemon.run(DAEMON.format(command=job))
        return daemon

    def run_commands():
        command = [*COMMAND, "run", "--quiet", "--pool=gpus", "--items=a,b,c", "--item-env=ITEM", *job]
        return sum(not subprocess.run(command, check=True).returncode for _ in iter(lambda: is_over, True))

    def ended():
        return witness.read_text().count("-")

    daemons, kills = [start_daemon() for _ in range(2)], 0
    with ThreadPoolExecutor() as threads:
        commands = [threads.submit(run_commands) for _ in range(3)]
        try:
            while (so_far := ended()) < jobs:
                enough = so_far + chance.randrange(1, 10)
                eventually(lambda: ended() >= enough)  # noqa: B023
                daemons.pop(0).kill()
                daemons, kills = [*daemons, start_daemon()], kills + 1
        finally:
            is_over = True
            [daemon.kill() for daemon in daemons]
    gate = make_gate("gpus", items=ITEMS)
    gate.acquire(weight=3, timeout=30).release()
    lines, by_commands = witness.read_text().splitlines(), sum(it.result() for it in commands)
    print(f"{ended()} jobs, {by_commands} of them commands, and {kills} daemons killed")
    assert (clashes(lines), {line[1:].split()[0] for line in lines}) == ([], set(ITEMS))
    assert 0 < by_commands < ended() == len(lines) / 2
