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
_CLOCK_SLACK_SECONDS = 2  # between a file's time and a process's
_ENTRIES = "units", "units.lock", "jobs", "kernels", "locks", "plans", "sightings", "speeds"  # beside models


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


def model_records() -> list[Path]:
    """People keep folders of that name too."""
    return list(cache_folder("models").glob("[0-9a-f]" * 16))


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
        if _is_running(job):
            held |= {name: max(size, held.get(name, 0)) for name, size in read_record(job).items()}
        else:
            job.unlink(missing_ok=True)
    return held


def _is_running(job: Path) -> bool:
    """After a power cut, a later process may have the same id."""
    try:
        started_at: float = psutil.Process(int(job.name.partition("-")[0])).create_time()
        return started_at <= job.stat().st_mtime + _CLOCK_SLACK_SECONDS
    except (psutil.Error, OSError, ValueError):
        return False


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


def remove_all() -> None:
    """Only what swarm put there: the folder may be a link to a disk with other files."""
    for path in *map(cache_folder, _ENTRIES), *model_records():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for folder in cache_folder("models"), cache_folder():
        with suppress(OSError):
            folder.rmdir()
