"""Sleeping until the keeper says that a request should attempt again. The keeper runs no Python: it only sets a waker.

A thread sleeps on a waker of its own. The tasks of an event loop share one, and so do the greenlets of a hub.
"""

from __future__ import annotations

import _thread
import sys
import time

from . import _trio
from ._native import Request, Waker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable

    Loop = AbstractEventLoop | _trio.Loop

# For a hub that has no descriptor to sleep on, and for whoever can have no listener at all.
_POLL = 0.03
_LONG = 30.0
_READABLE = 1  # POLLIN

# By event loop or run of trio, or by the native id of a hub's thread.
_listeners: dict[object, Listener] = {}


def sleep(request: Request, seconds: float) -> None:
    if threads_are_greenlets():
        asleep = _thread.allocate_lock()
        asleep.acquire()
        listener = Listener.of(_thread.get_native_id(), lambda: None)
        try:
            asleep.acquire(timeout=min(seconds, listener.add(request, asleep.release)))
        finally:
            listener.remove(request)
    else:
        waker = Waker(pollable=False)
        request.wake_through(waker, 0)
        waker.wait(seconds)


def trio_run() -> object:
    """None unless the caller is a task of trio's. An asyncio task may run inside one."""
    if not sys.modules.get("trio"):
        return None
    asyncio = sys.modules.get("asyncio")
    return None if asyncio and asyncio._get_running_loop() and asyncio.current_task() else _trio.current_run()


async def sleep_under_trio(request: Request, seconds: float) -> None:
    import trio

    listener, woken = Listener.of(_trio.current_run(), _trio.Loop), trio.Event()
    try:
        with trio.move_on_after(min(seconds, listener.add(request, woken.set))):
            await woken.wait()
    finally:
        listener.remove(request)


async def pause_under_asyncio(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)


async def sleep_under_asyncio(request: Request, seconds: float) -> None:
    import asyncio

    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    listener, timer = Listener.of(loop, lambda: loop), None
    try:
        timer = loop.call_later(min(seconds, listener.add(request, woken.set)), woken.set)
        await woken.wait()
    finally:
        if timer:
            timer.cancel()
        listener.remove(request)


class Listener:
    """Hears a waker for all the sleepers of one event loop or hub. It lasts only as long as there are any."""

    def __init__(self, key: object, loop: Loop | None) -> None:
        self._key, self._loop = key, loop
        self._waker = Waker(pollable=True)
        # None for one that has been woken.
        self._sleepers: dict[int, Callable[[], object] | None] = {}
        self._is_listening = False

    @classmethod
    def of(cls, key: object, loop: Callable[[], Loop | None]) -> Listener:
        listener = _listeners.get(key)
        if listener is None or listener._waker.inherited:
            listener = _listeners[key] = cls(key, loop())
        return listener

    def add(self, request: Request, wake: Callable[[], object]) -> float:
        """Returns the longest that the request should sleep."""
        self._sleepers[id(request)] = wake
        request.wake_through(self._waker, id(request))
        self._is_listening = self._is_listening or self._start()
        return _LONG if self._is_listening else _POLL

    def remove(self, request: Request) -> None:
        self._sleepers.pop(id(request), None)
        # A forked child shares the loop's epoll with its parent, and must take nothing out of it.
        if self._sleepers or self._waker.inherited:
            return
        _listeners.pop(self._key, None)
        if self._loop and self._waker.descriptor is not None:
            self._loop.remove_reader(self._waker.descriptor)
        else:
            self._waker.interrupt()

    def _start(self) -> bool:
        if self._loop and self._waker.descriptor is not None:
            self._loop.add_reader(self._waker.descriptor, lambda: self._wake(self._waker.take()))
            return True
        try:
            _thread.start_new_thread(self._listen, ())
        except RuntimeError:
            return False
        return True

    def _listen(self) -> None:
        """In a greenlet of the hub, or in a thread beside a loop that has no descriptor to poll, as on Windows."""
        while self._sleepers and not self._waker.inherited:
            _await_ring(self._waker)
            if self._loop is None:
                self._wake(self._waker.take())
                continue
            try:
                self._loop.call_soon_threadsafe(self._wake, self._waker.take())
            except RuntimeError:
                # The loop is closed.
                return

    def _wake(self, tokens: list[int]) -> None:
        for token in tokens:
            if wake := self._sleepers.get(token):
                self._sleepers[token] = None
                wake()


def _await_ring(waker: Waker) -> None:
    if not threads_are_greenlets():
        return waker.wait(_LONG)
    import select

    if waker.descriptor is None or isinstance(select.select, type(len)):
        time.sleep(_POLL)
    elif isinstance(poll := getattr(select, "poll", None), type):
        # gevent's `select` takes no descriptor above 1,023. eventlet's does, and it has no `poll`.
        poller = poll()
        poller.register(waker.descriptor, _READABLE)
        poller.poll(_LONG * 1000)
    else:
        select.select([waker.descriptor], [], [], _LONG)


def threads_are_greenlets() -> bool:
    """gevent and eventlet replace the locks when they patch a program."""
    return type(_thread.allocate_lock()).__module__ != "_thread"
