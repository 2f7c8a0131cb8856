"""The swarm key: one random secret that every device of a swarm holds."""

import os
import re
import secrets
from pathlib import Path

from filelock import FileLock

from swarm.errors import InputError
from swarm.home import settings_folder, write_private


def key_file() -> Path:
    return settings_folder() / "key"


def load_key() -> bytes:
    """SWARM_KEY if it is set. Otherwise the stored key, which is made on first use."""
    if given := os.environ.get("SWARM_KEY"):
        return parse_key(given, "SWARM_KEY")
    path = key_file()
    try:
        if not path.exists():
            _make_key(path)
        return parse_key(path.read_text("utf-8-sig", "replace"), str(path))
    except OSError as error:
        raise InputError(
            f"cannot keep the swarm key in {path} ({error.strerror}): set SWARM_HOME to a folder of your own"
        ) from None


def _make_key(path: Path) -> None:
    """Programs that start together end up with the same one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            store_key(random_key())


def random_key() -> bytes:
    return secrets.token_bytes(32)


def store_key(key: bytes) -> None:
    write_private(key_file(), key.hex() + "\n")


def parse_key(text: str, origin: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise InputError(f"{origin} is not a swarm key: it must be 64 hex digits, the same on every device")
    return bytes.fromhex(text.strip())
