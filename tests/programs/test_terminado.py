"""terminado and Jupyter Server, over their websockets and REST API."""

import asyncio
import json
import os
import pickle
import re
import shutil
from contextlib import ExitStack, closing

import pytest
from spawngate import CapReached
from support.manual import EXAMPLES
from support.waiting import eventually

from .rig import connect, fetch, slots

terminado = pytest.importorskip("terminado")
websocket = pytest.importorskip("websocket")

from spawngate.terminado import gated  # noqa: E402

pytestmark = pytest.mark.unix

TOKEN = {"Authorization": "token for-this-test"}
OPENINGS = {
    "single": (terminado.SingleTermManager, lambda manager: manager.get_terminal()),
    "unique": (terminado.UniqueTermManager, lambda manager: manager.get_terminal()),
    "by name": (terminado.NamedTermManager, lambda manager: manager.get_terminal("work")),
    "next name": (terminado.NamedTermManager, lambda manager: manager.new_named_terminal()[1]),
    "bare": (terminado.NamedTermManager, lambda manager: manager.new_terminal()),
}


class Browser:
    def __init__(self, path, url, headers=None):
        self._socket = websocket.create_connection(f"ws://localhost{url}", socket=connect(path), header=headers or {})
        self.send("set_size", 24, 80)

    def send(self, *message):
        self._socket.send(json.dumps(message))

    def shell(self):
        """The pid of the shell that answers."""
        self.send("stdin", "echo pid=$$.\r")
        screen = ""
        while not (answer := re.search(r"pid=(\d+)\.", screen)):
            kind, content = json.loads(self._socket.recv())
            screen += content if kind == "stdout" else ""
        return int(answer[1])

    def refusal(self):
        kind, text = json.loads(self._socket.recv())
        _, goodbye = self._socket.recv_data()
        assert (kind, goodbye) == ("stdout", (1013).to_bytes(2, "big") + b"terminal_host_cap")
        return text

    def close(self):
        self._socket.shutdown()


@pytest.fixture
def browse():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Browser(*arguments)))


@pytest.mark.parametrize(("kind", "open_terminal"), OPENINGS.values(), ids=OPENINGS)
def test_every_way_of_opening_a_terminal_is_under_the_cap(make_gate, kind, open_terminal):
    gate = make_gate(limit=1)
    manager = gated(kind, gate)(shell_command=["cat"])

    async def main():
        with gate.acquire(), pytest.raises(CapReached, match="Close a terminal"):
            open_terminal(manager)
        terminal = open_terminal(manager)
        assert [slot.pid for slot in slots(gate)] == [terminal.ptyproc.pid]
        terminal.ptyproc.close()

    asyncio.run(main())
    assert (gate.status().in_use, gate.status().counters.waited) == (0, 0)


def test_a_terminal_that_fails_to_start_frees_its_slot(make_gate):
    gate = make_gate(limit=1)
    manager = gated(terminado.NamedTermManager, gate)(shell_command=["no-such-shell"])
    with pytest.raises(FileNotFoundError):
        manager.new_named_terminal()
    assert (gate.status().in_use, manager.terminals) == (0, {})


def test_the_refusal_keeps_its_facts_through_pickling(make_gate):
    gate = make_gate(limit=1)
    with gate.acquire(), pytest.raises(CapReached) as caught:
        gated(terminado.UniqueTermManager, gate)(shell_command=["cat"]).get_terminal()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.status_code, copy.reason, copy.in_use, copy.limit) == (429, "host_cap", 1, 1)
    assert str(copy) == copy.message("en") != copy.message("es")


def test_gated_says_what_it_takes(make_gate):
    with pytest.raises(TypeError, match="a class of terminal manager"):
        gated(terminado.NamedTermManager(shell_command=["cat"]), make_gate())
    with pytest.raises(TypeError, match="gate must be a Gate, not int"):
        gated(terminado.NamedTermManager, 16)


def test_two_servers_share_one_cap(servers, folder, browse, make_gate, capfd):
    pool, left, right = make_gate(), folder / "left", folder / "right"
    server, _ = (servers.python("-m", "terminado_server", path, SPAWNGATE_MAX_TERMINALS="3") for path in (left, right))
    a, b, c = browse(left, "/websocket/a"), browse(left, "/websocket/b"), browse(right, "/websocket/c")
    assert {a.shell(), b.shell(), c.shell()} == {slot.pid for slot in slots(pool)}

    assert "Close a terminal you no longer need" in browse(left, "/websocket/d").refusal()
    assert "Fermez un terminal" in browse(right, "/websocket/d", {"Accept-Language": "fr,en;q=0.8"}).refusal()
    assert browse(right, "/websocket/c").shell() == c.shell()

    a.send("stdin", "exit\r")
    eventually(lambda: pool.status().in_use == 2)
    d = browse(right, "/websocket/d")
    assert "Traceback" not in capfd.readouterr().err

    server.kill()
    eventually(lambda: {slot.pid for slot in slots(pool)} == {c.shell(), d.shell()})


@pytest.mark.timeout(120)
def test_jupyter_server_takes_the_example_configuration(servers, folder, browse, make_gate, monkeypatch):
    pytest.importorskip("jupyter_server_terminals")
    for name in [name for name in os.environ if name.startswith(("JUPYTER", "XDG_"))]:
        monkeypatch.delenv(name)
    (folder / ".jupyter").mkdir()
    shutil.copy(EXAMPLES / "jupyter_server_config.py", folder / ".jupyter")
    path, other = folder / "socket", make_gate(name="100% busy")
    options = [f"--sock={path}", "--allow-root"]
    servers.python("-m", "jupyter_server", *options, JUPYTER_TOKEN="for-this-test", SHELL="/bin/sh")

    with other.acquire(weight=15):
        assert fetch(path, "POST", "/api/terminals", TOKEN)[0] == 200
        status, text = fetch(path, "POST", "/api/terminals", TOKEN)
        assert (status, json.loads(text)["reason"]) == (429, "host_cap")
        assert "then try again. 100% busy (pid" in json.loads(text)["message"]
        assert browse(path, "/terminals/websocket/1", TOKEN).shell() in {slot.pid for slot in slots(other)}

        assert fetch(path, "DELETE", "/api/terminals/1", TOKEN)[0] == 204
        assert fetch(path, "POST", "/api/terminals", TOKEN)[0] == 200
        assert other.status().in_use == 16
