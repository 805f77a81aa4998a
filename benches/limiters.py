"""Each limiter behind one interface: `acquire` gives a token for `release`, and `hold` one that is kept a while."""

import ctypes
import fcntl
import itertools
import json
import os
import random
import time
import uuid
from pathlib import Path

import spawngate

CAP = 256


class Limiter:
    def hold(self):
        return self.acquire()

    def close(self):
        pass


class Spawngate(Limiter):
    release = staticmethod(spawngate.Slot.release)

    def __init__(self, folder, cap=CAP, automatic=False):
        # A budget that is worked out in full, and never reached.
        budget = spawngate.Budget(live=4096, starting=4096, rate=10_000, burst=1_000_000)
        self.gate = spawngate.Gate(directory=folder, limit=cap, budget=budget)
        self.acquire = (lambda: self.gate.acquire(intent="automation")) if automatic else self.gate.acquire
        self.close = self.gate.close

    def hold(self):
        slot = self.acquire()
        slot.started()
        return slot

    def hold_children(self, count, pids):
        for number, pid in zip(range(count), itertools.cycle(pids)):
            self.gate.acquire(label=f"session {number}").started(pid)


class Floor(Limiter):
    def __init__(self, folder, library):
        Path(folder, "terminals").mkdir(0o700, exist_ok=True)
        Path(folder, "terminals/.next").mkdir(exist_ok=True)
        self._ledger = os.open(Path(folder, "terminals"), os.O_RDONLY)
        self._calls = ctypes.PyDLL(library)
        self.acquire, self.release = self._calls.floor_acquire, self._calls.floor_release
        self.acquire_and_read = self._calls.floor_acquire_and_read
        assert self._calls.floor_open(self._ledger) >= 0

    def hold(self):
        assert self.acquire() == 0
        assert self.release(0) >= 0

    def close(self):
        self._calls.floor_close()
        os.close(self._ledger)


class PlainPython(Limiter):
    """The same protocol as one would first write it."""

    def __init__(self, folder, cap=CAP):
        self._folder, self._cap, self._count = Path(folder, "plain"), cap, 0
        self._folder.mkdir(exist_ok=True)
        self._entry = self._folder / f"{uuid.uuid4().hex}.json"

    def _publish(self, change):
        self._count += change
        draft = self._entry.with_suffix(".tmp")
        draft.write_text(json.dumps({"pid": os.getpid(), "updatedAt": time.time(), "terminals": self._count}))
        draft.replace(self._entry)

    def acquire(self):
        self._publish(1)
        in_use = 0
        for name in os.listdir(self._folder):
            if name.endswith(".json"):
                with open(f"{self._folder}/{name}", "rb") as file:
                    entry = json.load(file)
                os.kill(entry["pid"], 0)
                in_use += entry["terminals"]
        assert in_use <= self._cap

    def release(self, _):
        self._publish(-1)


class SlotFiles(Limiter):
    """One locked file for each slot, swept in a random order that costs nothing to draw."""

    def __init__(self, folder):
        self.paths = [f"{folder}/slot.{number:02d}.lock" for number in range(CAP)]
        self._orders = itertools.cycle([random.sample(range(CAP), CAP) for _ in range(997)])

    def acquire(self):
        for number in next(self._orders):
            if (token := self.try_slot(number)) is not None:
                return token
        raise AssertionError("no slot is free")


class BareFlock(SlotFiles):
    release = staticmethod(os.close)

    def try_slot(self, number):
        descriptor = os.open(self.paths[number], os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.close(descriptor)
        return descriptor


class Filelock(SlotFiles):
    def __init__(self, folder):
        import filelock

        super().__init__(folder)
        self._locks, self._taken = [filelock.FileLock(path) for path in self.paths], filelock.Timeout

    def try_slot(self, number):
        lock = self._locks[number]
        try:
            return None if lock.is_locked else lock.acquire(blocking=False) and lock
        except self._taken:
            return None

    def release(self, lock):
        lock.release()


class Portalocker(SlotFiles):
    def __init__(self, folder):
        import portalocker

        super().__init__(folder)
        self._new = lambda: portalocker.NamedBoundedSemaphore(CAP, "slot", directory=str(folder))
        self._idle, self._paths = [], [Path(path) for path in self.paths]

    def acquire(self):
        semaphore = self._idle.pop() if self._idle else self._new()
        assert semaphore.try_lock(self._paths[number] for number in next(self._orders))
        return semaphore

    def release(self, semaphore):
        semaphore.release()
        self._idle.append(semaphore)


class Diskcache(Limiter):
    def __init__(self, folder):
        import diskcache

        cache = diskcache.Cache(folder)
        self._semaphore = diskcache.BoundedSemaphore(cache, "slots", CAP)
        self.acquire, self.close = self._semaphore.acquire, cache.close

    def release(self, _):
        self._semaphore.release()


class RedisLease(Limiter):
    LEASE = """
        redis.call('zremrangebyscore', KEYS[1], '-inf', ARGV[1])
        if redis.call('zcard', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
        return redis.call('zadd', KEYS[1], ARGV[1] + 300, ARGV[3])
    """

    def __init__(self, folder):
        import redis

        self._client = redis.Redis(unix_socket_path=f"{folder}/redis.sock", single_connection_client=True)
        self._lease, self.close = self._client.register_script(self.LEASE), self._client.close
        self._tokens = map(f"{uuid.uuid4()}-{{}}".format, itertools.count())

    def acquire(self):
        token = next(self._tokens)
        assert self._lease(["slots"], [time.time(), CAP, token])
        return token

    def release(self, token):
        self._client.zrem("slots", token)


class PosixSemaphore(Limiter):
    def __init__(self, folder):
        import posix_ipc

        self._semaphore = posix_ipc.Semaphore(f"/{Path(folder).name}", posix_ipc.O_CREAT, initial_value=CAP)
        self.acquire, self.close = self._semaphore.acquire, self._semaphore.unlink

    def release(self, _):
        self._semaphore.release()


class Pyrate(Limiter):
    """Its bucket for processes that share only a directory."""

    def __init__(self, folder):
        from pyrate_limiter import Limiter, Rate, SQLiteBucket

        bucket = SQLiteBucket.init_from_file([Rate(10**6, 1000)], db_path=f"{folder}/rate.db", use_file_lock=True)
        self._limiter = Limiter(bucket)
        self.close = self._limiter.close

    def acquire(self):
        assert self._limiter.try_acquire()

    def release(self, _):
        pass
