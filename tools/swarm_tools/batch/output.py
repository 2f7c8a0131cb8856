"""The output file. Every record names its job, so the file alone says what may be added to it."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from swarm import InputError
from swarm.home import cache_folder
from swarm_tools.batch.rows import Row
from swarm_tools.batch.source import Source

FORMAT = "1"
_OPENING = b'{"job": "'
_FIX = "give another output, or delete this one to start again"


class Stamp(NamedTuple):
    """What a job's results depend on, each as a short hash."""

    input: str
    options: str
    model: str = ""  # known once it is loaded

    def __str__(self) -> str:
        return "-".join([FORMAT, *self])


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Output:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.rows = self.errors = 0

    def check(self, stamp: Stamp) -> None:
        """Refuses a file that another job began. Half a first record is this job's as far as it agrees."""
        self._file.seek(0)
        head = self._file.read(len(_OPENING) + len(str(stamp)))
        if not _OPENING.startswith(head[: len(_OPENING)]):
            raise InputError(f"{self._path} exists and is not the output of a batch: {_FIX}")
        differences = "version of swarm", "input file", "set of options", "model"
        found = head[len(_OPENING) :].decode(errors="replace").split("-")
        for difference, ours, theirs in zip(differences, [FORMAT, *stamp], found, strict=False):
            if not ours.startswith(theirs):
                raise InputError(f"{self._path} holds the results of another {difference}: {_FIX}")

    def resume(self, stamp: Stamp, rows: Iterator[Row]) -> None:
        """Takes from `rows` those that have their record, and cuts off a record that was half written."""
        self.check(stamp)
        end, opening = self._file.seek(0), _OPENING + str(stamp).encode()
        for text in self._file:
            if not text.endswith(b"\n") and opening.startswith(text.rstrip(b"\0")[: len(opening)]):
                break  # a power cut may leave zeros in place of the end
            record, row = _parsed(text), next(rows, None)
            if not row or not text.endswith(b"\n") or (record.get("job"), record.get("line")) != (str(stamp), row.line):
                place = f"line {self.rows + 1} of {self._path}"
                raise InputError(f"{place} is not the next row's result, so one of the files was edited: {_FIX}")
            self._count(record)
            end += len(text)
        if self._file.seek(0, os.SEEK_END) > end:
            self._file.truncate(end)

    def append(self, stamp: Stamp, record: Mapping[str, Any]) -> None:
        self._file.write(json.dumps({"job": str(stamp), **record}).encode() + b"\n")
        self._file.flush()
        self._count(record)

    def _count(self, record: Mapping[str, Any]) -> None:
        self.rows += 1
        self.errors += bool(record.get("error"))


@contextmanager
def open_output(path: Path, source: Source) -> Iterator[Output]:
    """For this process alone: two runs of one job would double its records."""
    if path.exists() and not path.is_file():
        raise InputError(f"the output {path} is not a regular file: name one, so that the job can resume from it")
    if path.exists() and path.samefile(source.path):
        raise InputError(f"the output {path} is the input file: give another output")
    with ExitStack() as cleanup:
        file = cleanup.enter_context(path.open("a+b"))
        stat = os.fstat(file.fileno())
        try:
            cleanup.enter_context(FileLock(cache_folder("locks") / f"batch-{stat.st_dev}-{stat.st_ino}", timeout=0))
        except Timeout:
            raise InputError(f"another batch is writing to {path}: wait for it, or give another output") from None
        yield Output(path, file)


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}
