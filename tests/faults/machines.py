"""An ordinary user's commands, on a machine whose /tmp and /dev/shm are the test's own."""

import json
import subprocess

from command.tools import COMMAND

RUN = [*COMMAND, "run", "--limit", "1"]
HOLD = ["sh", "-c", "echo; exec cat"]


class Machine:
    def __init__(self, sandbox):
        self.sandbox, self.started = sandbox, []

    def start(self, *command, enter=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.started.append(subprocess.Popen([*(enter or self.sandbox.as_user), *command], text=True, **pipes))
        return self.started[-1]

    def hold(self, *prefix):
        holder = self.start(*prefix, *RUN, *HOLD)
        assert holder.stdout.readline(), holder.stderr.read()
        return holder

    def call(self, *command, code=0, enter=None):
        done = self.start(*command, enter=enter)
        said = "".join(done.communicate())
        assert done.returncode == code, said
        return said

    def pool(self, enter=None):
        return json.loads(self.call(*COMMAND, "status", "jobs", "--json", enter=enter))["pools"][0]
