"""A small terminal daemon: `python terminal_daemon.py FOLDER` listens on FOLDER/socket and keeps its sessions there.

A client sends one line of JSON and gets one back, with "error" and "message" if the request failed:

    {"do": "create", "name": "work", "command": ["bash"], "user": "ana", "language": "fr"}
    {"do": "attach", "name": "work"}     the connection is then the terminal
    {"do": "resume", "name": "work"}     starts a session ahead of the restores
    {"do": "close", "name": "work"}
    {"do": "list"}
    {"do": "restore"}                    lifts the pause that follows a crash

FOLDER/sessions.json has the saved sessions, as {"work": [["bash"], "ana"]}.
Set the cap with SPAWNGATE_MAX_TERMINALS. SPAWNGATE_MODE=observe counts without pacing.
"""

import asyncio
import contextlib
import fcntl
import json
import logging
import os
import signal
import sys
import termios
from pathlib import Path

from spawngate import CapReached, Deferred, Gate


class Session(asyncio.Protocol):
    """A client's handle. It is waiting, starting, running or failed, and outlasts a restart of the daemon."""

    def __init__(self, name, command, user):
        self.name, self.command, self.user, self.state = name, command, user, "waiting"
        self.requests, self.slot, self.process, self.keyboard, self.watcher = set(), None, None, None, None
        self.scrollback, self.clients = b"", set()

    def data_received(self, output):
        if self.state == "starting":
            self.state = "running"
            self.slot.started()  # a shell's start-up files are most of its cost, and its prompt follows them
        self.scrollback = (self.scrollback + output)[-65536:]
        for client in self.clients:
            client.write(output)
            if client.transport.get_write_buffer_size() > 1 << 20:
                client.transport.abort()  # it has stopped reading

    def connection_lost(self, _):
        self.keyboard.abort()
        for client in self.clients:
            client.close()

    async def fork(self):
        """Returns the master of the process's terminal."""
        master, terminal = os.openpty()
        try:
            self.process = await asyncio.create_subprocess_exec(
                *self.command,
                **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        except BaseException:
            os.close(master)
            self.state = "failed"
            raise
        finally:
            os.close(terminal)
        return master


class Daemon:
    def __init__(self, gate, file):
        self.gate, self.file = gate, file
        saved = json.loads(file.read_text()) if file.exists() else {}
        self.sessions = {name: Session(name, command, user) for name, (command, user) in saved.items()}

    def restore(self):
        """Asks for them all at once. Each keeps its place for as long as it takes, so nothing is tried again."""
        request = {"intent": "automatic-restore", "wait": True, "defer": False}
        asyncio.gather(*(self.start(session, **request) for session in self.sessions.values()), return_exceptions=True)
        self.reporter = asyncio.create_task(self.report_held_back())

    async def report_held_back(self):
        """A restored session counts against budget.live until it ends, so the rest may wait for a long time."""
        while waiting := sum(session.state == "waiting" for session in self.sessions.values()):
            status = self.gate.status()
            if status.in_use >= status.limit:
                return logging.warning(f"{waiting} saved sessions wait, because the cap of {status.limit} is reached.")
            if status.budget.live_in_use >= status.budget.live:
                return logging.warning(
                    f"{waiting} saved sessions wait, because budget.live allows {status.budget.live} restored ones at "
                    "a time. Each starts when its user resumes it. To restore them all, run: "
                    f"spawngate budget terminals --live {status.budget.live_in_use + waiting}"
                )
            await asyncio.sleep(1)

    def start(self, session, **request):
        """A task that ends when the session has a process."""
        session.requests.add(task := asyncio.create_task(self.spawn(session, request)))
        task.add_done_callback(session.requests.discard)
        return task

    async def spawn(self, session, request):
        async with self.gate.acquire_async(client=session.user, label=session.name, **request) as slot:
            for overtaken in session.requests - {asyncio.current_task()}:
                overtaken.cancel()
            session.state, session.slot = "starting", slot
            master = await session.fork()
            # The slot now lasts as long as the process. One that stays silent counts as started after 90 s.
            slot.tie(session.process.pid, warm_up=90)
        loop = asyncio.get_running_loop()
        session.keyboard, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(master), "wb"))
        screen, _ = await loop.connect_read_pipe(lambda: session, os.fdopen(master, "rb"))
        session.watcher = asyncio.create_task(self.forget_at_exit(session, screen))

    async def forget_at_exit(self, session, screen):
        await session.process.wait()
        asyncio.get_running_loop().call_later(1, screen.close)  # a background job may be keeping it open
        self.forget(session)

    def forget(self, session):
        self.sessions = {name: other for name, other in self.sessions.items() if other is not session}
        self.save()

    def save(self):
        draft = self.file.with_suffix(".new")
        draft.write_text(json.dumps({name: [it.command, it.user] for name, it in self.sessions.items()}))
        draft.replace(self.file)

    async def perform(self, request):
        match request:
            case {"do": "create", "name": str(name), "command": [_, *_] as command} if name not in self.sessions:
                session = self.sessions[name] = Session(name, command, str(request.get("user")))
                self.save()
                try:
                    await self.start(session, intent=request.get("intent", "interactive"))
                except Exception:
                    self.forget(session)
                    raise
            case {"do": "resume", "name": str(name)} if name in self.sessions:
                if self.sessions[name].state in ("waiting", "failed"):
                    await self.start(self.sessions[name], intent="user-resume")
            case {"do": "close", "name": str(name)} if name in self.sessions:
                session = self.sessions[name]
                self.forget(session)
                if session.process:
                    session.process.kill()
                    await session.process.wait()
                else:
                    for waiting in session.requests:
                        waiting.cancel()
            case {"do": "attach", "name": str(name)} if name in self.sessions and self.sessions[name].watcher:
                pass  # it starts nothing, so the gate has no say
            case {"do": "restore"}:
                self.gate.resume()
            case {"do": "list"}:
                pass
            case _:
                raise ValueError("no such request or session, or the session must be resumed first")
        return {"sessions": {name: session.state for name, session in self.sessions.items()}}

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                request = json.loads(await reader.readline())
                reply = await self.perform(request)
            except CapReached as refusal:
                reply = {"error": refusal.code, "message": refusal.message(str(request.get("language", "en")))}
            except Deferred as deferral:
                reply = {"error": deferral.code, "message": str(deferral)}
            except asyncio.CancelledError:
                reply = {"error": "failed", "message": "the session was started or closed while this request waited"}
            except (OSError, TypeError, ValueError) as error:
                reply = {"error": "failed", "message": str(error)}
            writer.write(json.dumps(reply).encode() + b"\n")
            if "error" not in reply and request["do"] == "attach":
                await self.attach(self.sessions[request["name"]], reader, writer)

    async def attach(self, session, reader, writer):
        writer.write(session.scrollback)
        session.clients.add(writer)
        try:
            while keys := await reader.read(4096):
                session.keyboard.write(keys)
        finally:
            session.clients.remove(writer)


async def main(folder):
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    # With state_dir, a daemon that crashed comes back paused: its restore may be what brought it down.
    with Gate("terminals", name=folder.name, order="turns", state_dir=folder) as gate:
        daemon = Daemon(gate, folder / "sessions.json")
        daemon.restore()
        with contextlib.closing(await asyncio.start_unix_server(daemon.serve, folder / "socket")):
            await stop.wait()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    asyncio.run(main(Path(sys.argv[1])))
