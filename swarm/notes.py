"""Small JSON values in the cache. Losing one costs only the time to work it out again."""

import json
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from swarm.home import cache_folder


class Notes:
    def __init__(self, folder: str, version: int, lifetime_seconds: float) -> None:
        self._folder, self._version, self._lifetime_seconds = cache_folder(folder), version, lifetime_seconds

    def read(self, *key: object) -> Any:
        """None if it is missing, old or damaged."""
        with suppress(OSError, ValueError):
            file = self._file(key)
            checksum, _, text = file.read_text().partition(" ")
            if checksum == _digest(text) and abs(time.time() - file.stat().st_mtime) < self._lifetime_seconds:
                return json.loads(text)
        return None

    def write(self, value: object, *key: object) -> None:
        draft, text = self._folder / secrets.token_hex(8), json.dumps(value)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(f"{_digest(text)} {text}")
            draft.replace(self._file(key))

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _file(self, key: object) -> Path:
        return self._folder / _digest(repr((self._version, key)))


def _digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())
