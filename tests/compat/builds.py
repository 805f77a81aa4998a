"""Real processes of one build: a past release, or the working tree."""

import subprocess
import textwrap
from pathlib import Path

PRELUDE = """
    import pickle, random
    from pathlib import Path

    def ask(**request):
        try:
            gate.acquire(**{"timeout": 0, **request}).release()
        except Refused as refusal:
            return refusal.reason
        return "go"

    def free(**request):
        taken = []
        try:
            while True:
                taken.append(gate.acquire(timeout=0, **request))
                taken[-1].started()
        except Refused:
            return len(taken)
        finally:
            for slot in taken:
                slot.release()
"""
LOADED = "[sys.modules[name].__file__ for name in ('spawngate', 'spawngate._native')]"


class Build:
    def __init__(self, python, home, make_peer):
        self._python, self._home, self._make_peer = python, home, make_peer

    def peer(self, prefix=()):
        """It has `ask(**request)`, which is "go" or a refusal's reason, and `free(**request)`, a count of slots."""
        # The shell drops the interpreter that `Peer` names.
        peer = self._make_peer(prefix=[*prefix, "sh", "-c", 'shift; exec "$0" "$@"', self._python], with_gate=False)
        for path in peer.run(LOADED):
            assert Path(path).is_relative_to(self._home), f"the wrong build is loaded: {path}"
        peer.run(textwrap.dedent(PRELUDE))
        return peer

    def daemon(self, *, budget=None, opener="Gate", prefix=(), **options):
        """A peer with a `gate`. The budget is a dict, and sets no rate unless it names one."""
        budget = {"rate": 10_000, "burst": 1000, **(budget or {})}
        peer = self.peer(prefix)
        peer.run(f"gate = {opener}(budget=Budget(**{budget!r}), **{ {'pressure': None, **options}!r})")
        return peer

    def command(self, *words):
        done = subprocess.run([self._python, "-m", "spawngate", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, *words, prefix=()):
        """A started `spawngate run`, with pipes for its input and output."""
        command = [*prefix, Path(self._python).with_name("spawngate"), "run", *words]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
