"""One job's use of the units on disk. A file is a checksum of its key and bytes, then the bytes.

A full or read-only disk costs a push at the next start, and nothing else.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

import xxhash

from swarm.home import cache_folder
from swarm.worker import cache

_CHECKSUM_BYTES = 16


class UnitStore:
    def __init__(self, title: str) -> None:
        self._title, self._folder = title, cache_folder("units")
        self._record, self._held = cache_folder("jobs") / str(os.getpid()), dict[str, int]()

    def hold(self, keys: Iterable[bytes]) -> None:
        """Nothing removes these units until `close`."""
        self._held = {key.hex(): 0 for key in keys}
        with suppress(OSError), cache.locked():
            cache.write_record(self._record, self._held)
            model = cache_folder("models") / xxhash.xxh3_64_hexdigest(self._title.encode())
            earlier = cache.read_record(model).get("units", [])
            kept = {name for name in earlier if name not in self._held and (self._folder / name).exists()}
            cache.write_record(model, {"title": self._title, "units": [*self._held, *kept]})
            cache.remove_stale_kernels()

    def make_room(self, sizes: Mapping[bytes, int]) -> None:
        """For as many of these units as the limit and the disk allow. The others live in memory only."""
        if not sizes:
            return
        with suppress(OSError), cache.locked():
            wanted = {key.hex(): size + _CHECKSUM_BYTES for key, size in sizes.items()}
            room = cache.evict(sum(wanted.values()))
            for name, size in wanted.items():
                if size <= room:
                    self._held[name], room = size, room - size
            cache.write_record(self._record, self._held)

    def close(self) -> None:
        with suppress(OSError):
            self._record.unlink()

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

    def write(self, key: bytes, data: memoryview) -> None:
        if not self._held[key.hex()]:
            return
        draft = self._folder / f"{key.hex()}.{os.getpid()}"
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
