"""One job's use of the units on disk. A file is a checksum of its key and bytes, then the bytes.

A slow, full or read-only disk costs a push at the next start, and nothing else.
"""

import os
import secrets
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic

import xxhash

from swarm.home import cache_folder
from swarm.worker import cache

_CHECKSUM_BYTES = 16
_LOCK_SECONDS = 10.0  # the worker that has the lock may be frozen
_BACKLOG_BYTES = 1 << 25  # how far the disk may lag behind the network
_PATIENCE_SECONDS, _PATIENCE_PART = 3.0, 0.1  # a push waits for the disk this long, plus this part of its own time


class UnitStore:
    def __init__(self, title: str) -> None:
        self._title, self._folder = title, cache_folder("units")
        self._record, self._held = cache_folder("jobs") / f"{os.getpid()}-{secrets.token_hex(4)}", dict[str, int]()
        self._writer, self._backlog = ThreadPoolExecutor(1), deque[tuple[Future[None], int]]()
        self._started, self._waited_seconds = monotonic(), 0.0

    def hold(self, keys: Iterable[bytes]) -> None:
        """Nothing removes these units until `close`."""
        self._held = {key.hex(): 0 for key in keys}
        with suppress(OSError), cache.locked(_LOCK_SECONDS):
            cache.write_record(self._record, self._held)
            model = cache_folder("models") / xxhash.xxh3_64_hexdigest(self._title.encode())
            earlier = cache.read_record(model).get("units", [])
            kept = {name for name in earlier if name not in self._held and (self._folder / name).exists()}
            cache.write_record(model, {"title": self._title, "units": [*self._held, *kept]})
            cache.remove_stale_kernels()

    def read(self, key: bytes, into: memoryview) -> bool:
        """Fills `into`, or says that the unit is missing or damaged."""
        path = self._folder / key.hex()
        try:
            with path.open("rb") as file:
                checksum = file.read(_CHECKSUM_BYTES)
                sound = file.readinto(into) == len(into) and checksum == _checksum(key, into)
        except OSError:
            return False
        with suppress(OSError):
            os.utime(path)
        return sound

    def make_room(self, sizes: Mapping[bytes, int]) -> None:
        """For as many of these units as the limit and the disk allow. The others live in memory only."""
        self._started = monotonic()
        if sizes:
            self._backlog.append((self._writer.submit(self._make_room, sizes), 0))

    def write(self, key: bytes, data: memoryview) -> None:
        """In the background, so `data` must stay as it is. The unit is skipped if the disk is too far behind."""
        if self._catch_up(_BACKLOG_BYTES):
            self._backlog.append((self._writer.submit(self._write, key, data), len(data)))

    def flush(self) -> None:
        """What the disk has not taken in time, it goes on writing."""
        self._catch_up(-1)

    def close(self) -> None:
        self._backlog.append((self._writer.submit(self._release), 0))
        self._writer.shutdown(wait=False)
        self._started, self._waited_seconds = monotonic(), 0.0
        self.flush()

    def _catch_up(self, backlog_bytes: int) -> bool:
        """Waits, while patience lasts, until no more than this is unwritten. Says whether it is so."""
        while self._backlog and (self._backlog[0][0].done() or sum(size for _, size in self._backlog) > backlog_bytes):
            (oldest, _), now = self._backlog[0], monotonic()
            wait([oldest], max(0, _PATIENCE_SECONDS + _PATIENCE_PART * (now - self._started) - self._waited_seconds))
            self._waited_seconds += monotonic() - now
            if not oldest.done():
                return False
            self._backlog.popleft()[0].result()
        return True

    def _make_room(self, sizes: Mapping[bytes, int]) -> None:
        with suppress(OSError), cache.locked(_LOCK_SECONDS):
            wanted = {key.hex(): size + _CHECKSUM_BYTES for key, size in sizes.items()}
            room = cache.evict(sum(wanted.values()))
            for name, size in wanted.items():
                if size <= room:
                    self._held[name], room = size, room - size
            cache.write_record(self._record, self._held)

    def _release(self) -> None:
        with suppress(OSError):
            self._record.unlink()

    def _write(self, key: bytes, data: memoryview) -> None:
        if not self._held[key.hex()]:
            return
        draft = self._folder / f"{key.hex()}.{secrets.token_hex(4)}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(_checksum(key, data))
                file.write(data)
            draft.replace(self._folder / key.hex())
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _checksum(key: bytes, data: memoryview) -> bytes:
    digest = xxhash.xxh3_128(key)
    digest.update(data)
    return digest.digest()
