"""The units that a worker keeps on disk. A file is a checksum of its key and bytes, then the bytes."""

import os
from contextlib import suppress
from pathlib import Path

import xxhash

_CHECKSUM_BYTES = 16


class UnitStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, key: bytes, into: memoryview) -> bool:
        """Fills `into`, or says that the unit is missing or damaged."""
        try:
            with (self._folder / key.hex()).open("rb") as file:
                checksum = file.read(_CHECKSUM_BYTES)
                return file.readinto(into) == len(into) and checksum == _checksum(key, into)
        except OSError:
            return False

    def write(self, key: bytes, data: memoryview) -> None:
        """A full or read-only disk costs a push at the next start, and nothing else."""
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
