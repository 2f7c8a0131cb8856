"""Reading a checkpoint's small files, and errors that name the file and what is wrong with it."""

import json
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swarm.errors import ModelError

MAX_JSON_BYTES = 1 << 25
_MAX_JSON_VALUES = 1 << 21
_LFS_POINTER = b"version https://git-lfs"


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own method raises on an unknown user)


def read_small(path: Path, most_bytes: int = MAX_JSON_BYTES) -> bytes:
    if path.exists() and not path.is_file():  # a device or a pipe need never end
        raise damaged(path, "it is not a plain file")
    check_size(path, path.stat().st_size, most_bytes)
    content = path.read_bytes()
    refuse_lfs_pointer(path, content)
    return content


def check_size(source: object, size_bytes: int, most_bytes: int = MAX_JSON_BYTES) -> None:
    if size_bytes > most_bytes:
        raise ModelError(f"{source} has {size_bytes:,} bytes and the limit is {most_bytes:,}; use another copy of it")


def read_json(path: Path) -> dict[str, Any]:
    return parse_json(path, read_small(path))


def parse_json(path: Path, content: bytes) -> dict[str, Any]:
    if sum(map(content.count, b",[{")) > _MAX_JSON_VALUES:
        raise damaged(path, f"its JSON has more than {_MAX_JSON_VALUES:,} values")
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"its JSON is broken ({error})") from error
    if not isinstance(value, dict):
        raise damaged(path, "its JSON is not an object")
    return value


@contextmanager
def readable(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"Cannot read {error.filename or source}: {error.strerror}; check the path and its permissions"
        ) from error


def damaged(path: Path, cause: str) -> ModelError:
    target = path.resolve() if path.is_symlink() else "it"  # the hub cache would only link to the same bytes again
    return ModelError(f"{path} is damaged or cut short: {cause}; delete {target} and download it again")


def quoted(value: object, most_characters: int = 100) -> str:
    """A value from a file, made safe for a one-line message."""
    return " ".join(repr(value).split())[:most_characters]


def refuse_lfs_pointer(path: Path, content: bytes | mmap.mmap) -> None:
    if content[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
