"""The folders of a machine's cache, which all its workers share, and the rules for removing things from them.

units/KEY     a unit; its modification time is its last use
models/HASH   a model's title and the keys of its units, for listing
jobs/PID-TAG  the units of a running job, each with the bytes that the job may yet write
kernels/HASH  machine code for one version of the kernels
"""

import json
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from filelock import FileLock

from swarm.home import cache_folder
from swarm.sizes import parse_size
from swarm.stored import load_stored

DEFAULT_LIMIT_BYTES = 30_000_000_000
_MOST_SPARED_BYTES = 10_000_000_000  # a tenth of the disk stays free, up to this much
_STALE_KERNEL_SECONDS = 30 * 86400


class UnitFile(NamedTuple):
    used_at: float
    size_bytes: int


def limit_bytes() -> int:
    limit = load_stored().cache_limit
    return DEFAULT_LIMIT_BYTES if limit is None else parse_size(limit)


def locked(seconds: float = -1) -> FileLock:
    """Held while units are claimed or removed. Waiting longer than `seconds` for it is an OSError."""
    return FileLock(cache_folder("units.lock"), seconds)


def unit_files() -> dict[str, UnitFile]:
    """With the drafts of killed workers, which thus age and go as units do."""
    found = {}
    for path in cache_folder("units").glob("*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            found[path.name] = UnitFile(status.st_mtime, status.st_size)
    return found


def read_record(path: Path) -> dict[str, Any]:
    """A record that is missing or was cut short is empty."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record))


def held_units() -> dict[str, int]:
    """Those of all running jobs."""
    held: dict[str, int] = {}
    for job in cache_folder("jobs").glob("*"):
        if (pid := job.name.partition("-")[0]).isdecimal() and psutil.pid_exists(int(pid)):
            held |= {name: max(size, held.get(name, 0)) for name, size in read_record(job).items()}
        else:
            job.unlink(missing_ok=True)
    return held


def remove_units(names: Iterable[str]) -> None:
    for name in names:
        (cache_folder("units") / name).unlink(missing_ok=True)


def evict(wanted_bytes: int = 0) -> int:
    """Removes the least recently used units until that much more fits, or only held ones remain. Returns the room."""
    files, held, disk = unit_files(), held_units(), shutil.disk_usage(cache_folder())
    stored = sum(file.size_bytes for file in files.values())
    promised = sum(size for name, size in held.items() if name not in files)
    spare = disk.free - min(disk.total // 10, _MOST_SPARED_BYTES)
    room, doomed = min(limit_bytes() - stored, spare) - promised, []
    for name in sorted(files.keys() - held.keys(), key=files.__getitem__):
        if room >= wanted_bytes:
            break
        doomed.append(name)
        room += files[name].size_bytes
    remove_units(doomed)
    return room


def remove_stale_kernels() -> None:
    for folder in cache_folder("kernels").glob("*"):
        if time.time() - folder.stat().st_mtime > _STALE_KERNEL_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
