"""The swarm key: one random secret that every device of a swarm holds."""

import os
import re
import secrets
from pathlib import Path

from filelock import FileLock

from swarm.errors import InputError
from swarm.home import settings_folder


def load_key() -> bytes:
    """SWARM_KEY if it is set. Otherwise the stored key, which is made on first use."""
    if given := os.environ.get("SWARM_KEY"):
        return parse_key(given, "SWARM_KEY")
    path = settings_folder() / "key"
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
            store_key(secrets.token_bytes(32))


def store_key(key: bytes) -> None:
    """Readable by its owner alone, and never half written."""
    draft = settings_folder() / "key.new"
    draft.parent.mkdir(parents=True, exist_ok=True)
    with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key.hex() + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(draft.with_suffix(""))


def parse_key(text: str, origin: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise InputError(f"{origin} is not a swarm key: it must be 64 hex digits, the same on every device")
    return bytes.fromhex(text.strip())
