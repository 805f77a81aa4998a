"""The real tmux, on a socket of the test's own."""

import os
import shutil
import subprocess
import sysconfig

import pytest
from support.manual import EXAMPLES
from support.waiting import eventually

from .rig import connect, slots

pytestmark = [pytest.mark.unix, pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")]


def test_each_pane_holds_a_slot_and_one_too_many_waits_in_plain_sight(servers, folder, make_gate, monkeypatch):
    def tmux(*words):
        return subprocess.check_output(["tmux", "-N", "-S", folder / "socket", *words], text=True, timeout=20)

    def pids():
        return [int(pid) for pid in tmux("list-panes", "-a", "-F", "#{pane_pid}").split()]

    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("SHELL", "/bin/sh")
    pool = make_gate(limit=2)
    servers.start("tmux", "-D", "-S", folder / "socket", "-f", EXAMPLES / "gated_tmux.conf")
    connect(folder / "socket").close()
    for count in (1, 2):
        tmux("new-session", "-d")
        eventually(lambda count=count: len([slot for slot in slots(pool) if slot.pid]) == count)
    assert {(slot.label, slot.pid) for slot in slots(pool)} == set(zip(["tmux %0", "tmux %1"], pids(), strict=True))

    tmux("new-session", "-d")
    eventually(lambda: "waiting for a slot in terminals: 2 of 2 in use" in tmux("capture-pane", "-p", "-t", "%2"))
    tmux("kill-pane", "-t", "%0")
    eventually(lambda: {slot.pid for slot in slots(pool)} == set(pids()))
    tmux("send-keys", "-t", "%2", "echo $((6 * 7))", "Enter")
    eventually(lambda: "42" in tmux("capture-pane", "-p", "-t", "%2").split())
