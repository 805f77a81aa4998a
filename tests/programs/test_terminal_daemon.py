"""Two of the example's terminal daemons on one machine."""

import itertools
import json
import os
import re
import subprocess
import sys
import time

import psutil
import pytest
from support.processes import has_ended
from support.waiting import eventually

from .rig import CALM, connect, orphans, slots

pytestmark = pytest.mark.unix

MAIN = f"{CALM}; import runpy; runpy.run_module('terminal_daemon', run_name='__main__')"
CAP = 12
LIVE_CAP = "terminal_spawn_deferred:live_cap"


class Daemon:
    def __init__(self, servers, folder, *, mode="enforce", saved=0, command=("sh",), users=None):
        self._servers, self._folder, self._mode = servers, folder, mode
        folder.mkdir()
        (folder / "sessions.json").write_text(
            json.dumps({f"saved-{n}": [command, user] for n, user in enumerate(users or "a" * saved)})
        )
        self.start()

    def start(self):
        settings = {"SPAWNGATE_MODE": self._mode, "SPAWNGATE_MAX_TERMINALS": str(CAP)}
        self.process = self._servers.python("-c", MAIN, self._folder, **settings)

    def _send(self, **request):
        with connect(self._folder / "socket") as connection:
            stream = connection.makefile("rwb", 0)
        stream.write(json.dumps(request).encode() + b"\n")
        return stream, json.loads(stream.readline())

    def ask(self, do, name=None, **more):
        stream, reply = self._send(do=do, name=name, **more)
        stream.close()
        return reply

    def create(self, name, command=("sh",), **more):
        return self.ask("create", name, command=command, **more)

    def named(self, state, count=None):
        """The sessions in that state, once there are so many."""
        eventually(lambda: count in (None, list(self.ask("list")["sessions"].values()).count(state)))
        return [name for name, its_state in self.ask("list")["sessions"].items() if its_state == state]

    def shell(self, name, command="{answer}"):
        """Attaches, and asks the shell on the terminal for its pid."""
        stream, reply = self._send(do="attach", name=name)
        with stream:
            assert "error" not in reply
            mark, screen = time.monotonic_ns(), b""
            stream.write(command.format(answer=f"test -t 0 && echo {mark}=$$.").encode() + b"\n")
            while not (answer := re.search(rb"%d=(\d+)\." % mark, screen)):
                screen += (output := stream.read(4096))
                assert output, screen
        return int(answer[1])

    def type(self, name, keys):
        stream, _ = self._send(do="attach", name=name)
        with stream:
            stream.write(keys)
            assert stream.read(1)

    def shells(self):
        self.named("starting", 0)
        return {name: self.shell(name) for name in self.named("running")}

    def children(self):
        return [child for child in psutil.Process(self.process.pid).children() if not has_ended(child.pid)]


@pytest.mark.skipif("EXAMPLES" in os.environ, reason="the example of release 0.2 does not say it")
def test_it_says_what_holds_back_its_saved_sessions_and_that_advice_works(servers, folder, capfd):
    spawngate = lambda *words: subprocess.run([sys.executable, "-m", "spawngate", *words], check=True)  # noqa: E731
    spawngate("budget", "terminals", "--rate=100")
    daemon, said = Daemon(servers, folder / "daemon", saved=11), []
    advice = r"3 saved sessions wait, because budget.live allows 8 .* run: spawngate (.*)\n"
    spawngate(*eventually(lambda: said.append(capfd.readouterr().err) or re.search(advice, "".join(said)))[1].split())
    assert len(daemon.named("running", 11)) == 11


def assert_paced(starts):
    """After the first 3, 1 a second."""
    for (first, earlier), (last, later) in itertools.combinations(enumerate(sorted(starts)), 2):
        if last - first >= 3:
            assert later - earlier >= last - first - 2 - 0.001


@pytest.mark.timeout(120)
def test_an_enforcing_and_an_observing_daemon_share_a_machine(servers, folder, make_gate, sleepers):
    pool = make_gate(limit=CAP)

    # A storm of 14 restores is paced, and stops at 8. The others wait.
    enforcing = Daemon(servers, folder / "enforcing", saved=14)
    enforcing.named("running", 8)
    deferred = enforcing.named("waiting")
    assert (len(enforcing.named("running")), len(deferred), len(enforcing.children())) == (8, 6, 8)
    assert_paced([-slot.age for slot in slots(pool)])
    # The kernel agrees. A fork may lag behind its grant, so it can only vouch for the time since the daemon began.
    began = psutil.Process(enforcing.process.pid).create_time()
    forks = sorted(child.create_time() - began for child in enforcing.children())
    assert all(fork >= soonest for fork, soonest in zip(forks, [0, 0, 0, 1, 2, 3, 4, 5], strict=True))

    # The observer restores although the budget is spent, and its sessions count.
    observing = Daemon(servers, folder / "observing", mode="observe", saved=2)
    observing.named("running", 2)
    assert (pool.status().in_use, pool.status().budget.live_in_use) == (10, 10)
    assert enforcing.create("robot", intent="automation")["error"] == LIVE_CAP

    # A waiting session starts when its user asks for it.
    assert "error" not in enforcing.ask("resume", deferred[0])

    # A start that fails gives back the last slot.
    assert "No such file" in enforcing.create("broken", ["no-such-shell"])["message"]
    assert "error" not in observing.create("last")

    # Both refuse at the cap, each client in its own language.
    in_french, in_japanese = enforcing.create("more", language="fr_CA.UTF-8"), observing.create("more", language="ja")
    assert in_french["error"] == in_japanese["error"] == "terminal_host_cap"
    assert "Fermez un terminal" in in_french["message"]
    assert f"enforcing (pid {enforcing.process.pid}) en occupe 9" in in_french["message"]
    assert "ターミナルが上限" in in_japanese["message"]
    assert enforcing.ask("resume", deferred[1])["error"] == LIVE_CAP

    # Attaching is free, even now.
    enforced, observed = enforcing.shells(), observing.shells()
    assert {slot.pid for slot in slots(pool)} == {*enforced.values(), *observed.values()}
    assert len(enforced) + len(observed) == pool.status().in_use == CAP

    # Closing a terminal in one daemon makes room in the other.
    observing.ask("close", "last")
    assert has_ended(observed.pop("last"))
    assert "error" not in enforcing.ask("resume", deferred[1])

    # Nothing so far has stopped a terminal, and neither does going over the cap.
    with pool.adopt(sleepers.start().pid) as extra:
        assert observing.create("more")["error"] == "terminal_host_cap"
        assert enforced.items() < enforcing.shells().items()
        extra.release()

    # A killed daemon's terminals hang up and free their slots. One that lives on still counts.
    survivor = sleepers.take(enforcing.shell(deferred[0], "trap '' HUP; {answer}; exec sleep 300"))
    enforcing.process.kill()
    enforcing.process.wait()
    eventually(lambda: (pool.status().in_use, orphans(pool)) == (3, {survivor}))

    # It comes back paused, with every handle, and still serves its user.
    enforcing.start()
    eventually(lambda: [waiter.reason for owner in pool.status().owners for waiter in owner.waiters] == ["paused"] * 14)
    assert enforcing.children() == []
    assert "error" not in enforcing.ask("resume", "saved-0")

    # Told to go on, it restores what the observer has left of the budget.
    enforcing.ask("restore")
    enforcing.named("running", 1 + 6)
    waiting = enforcing.named("waiting", 7)
    assert observing.shells() == observed

    # The rest come back by themselves, in order, as the budget has room.
    observing.ask("close", "saved-0")
    assert waiting[0] in enforcing.named("running", 8)


def test_a_session_counts_from_its_fork_and_is_starting_until_it_shows_something(servers, folder, make_gate):
    pool, daemon = make_gate(), Daemon(servers, folder / "daemon", command=["cat"], users="aaaaab")
    eventually(lambda: [slot.starting for slot in slots(pool) if slot.pid] == [True] * 3)
    assert {slot.pid for slot in slots(pool)} == {child.pid for child in daemon.children()}
    eventually(
        lambda: [waiter.reason for owner in pool.status().owners for waiter in owner.waiters] == ["starting"] * 3
    )
    # Each that is ready lets one more start, and the second user's does not wait for all of the first's.
    for ready, started in (("saved-0", "saved-3"), ("saved-1", "saved-5")):
        daemon.type(ready, b"\n")
        eventually(lambda started=started: started in daemon.named("starting"))
    assert (daemon.named("running"), daemon.named("waiting")) == (["saved-0", "saved-1"], ["saved-4"])


def test_after_an_orderly_stop_it_restores_the_sessions_that_were_open(servers, folder, make_gate):
    pool, daemon = make_gate(), Daemon(servers, folder / "daemon", saved=1)
    daemon.create("closed")
    daemon.create("ended", ["true"])
    daemon.create("kept")
    daemon.ask("close", "closed")
    eventually(lambda: daemon.named("running") == ["saved-0", "kept"])
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    eventually(lambda: pool.status().in_use == 0)
    daemon.start()
    daemon.named("running", 2)
    assert list(daemon.shells()) == ["saved-0", "kept"]


def test_a_bad_request_gets_an_answer_and_holds_nothing(servers, folder, make_gate):
    daemon = Daemon(servers, folder / "daemon")
    assert "intent" in daemon.create("a", intent="urgent")["message"]
    assert "no such request" in daemon.create("a", [])["message"]
    assert daemon.create("a", [7])["error"] == daemon.ask("attach", "a")["error"] == "failed"
    assert (daemon.ask("list"), make_gate().status().in_use) == ({"sessions": {}}, 0)


def test_a_user_overtakes_the_restore_and_a_closed_session_never_starts(servers, folder, make_gate):
    pool = make_gate()
    with pool.acquire(restore=True), pool.acquire(restore=True), pool.acquire(restore=True):
        daemon = Daemon(servers, folder / "daemon", saved=2)
        eventually(lambda: pool.status().waiting == 2)
        daemon.ask("resume", "saved-1")
        assert (daemon.named("running", 1), daemon.named("waiting")) == (["saved-1"], ["saved-0"])
        daemon.ask("close", "saved-0")
        eventually(lambda: pool.status().waiting == 0)
    assert [child.pid for child in daemon.children()] == [slot.pid for slot in slots(pool)] == [daemon.shell("saved-1")]
