"""Tells whether a mapped file still holds what it did, without reading it whole."""

import mmap
import os
import weakref
from pathlib import Path

import xxhash

from swarm.errors import ModelError

_SAMPLES, _SAMPLE_BYTES = 8, 256  # each may cost a seek


class Watch:
    """Archives and `cp -p` set the mtime, and two fine-tunes have one size. So it heeds the ctime and the bytes."""

    def __init__(self, path: Path, descriptor: int, content: mmap.mmap) -> None:
        self._path, self._descriptor, self._content = path, os.dup(descriptor), content
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._known, self._sample = os.fstat(descriptor), _sample(content)
        self.identity = ":".join(
            map(str, (path.resolve(), *_stamp(self._known), self._known.st_ctime_ns, self._sample))
        )

    def check(self) -> None:
        """A new ctime alone proves nothing: a new link, mode or name gives one too."""
        now, known = os.fstat(self._descriptor), self._known
        touched = now.st_ctime_ns != known.st_ctime_ns
        if _stamp(now) != _stamp(known) or (touched and _sample(self._content) != self._sample):
            raise ModelError(f"{self._path} was overwritten while the model was loaded; load the model again")
        self._known = now


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _sample(content: mmap.mmap) -> str:
    starts = (len(content) * (2 * part + 1) // (2 * _SAMPLES) for part in range(_SAMPLES))
    return xxhash.xxh3_64_hexdigest(b"".join(content[start : start + _SAMPLE_BYTES] for start in starts))
