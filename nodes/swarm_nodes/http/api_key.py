"""The key that clients send. It is not the swarm key, so a client cannot reach the workers with it."""

import re
import secrets
from pathlib import Path

from swarm.errors import InputError
from swarm.home import settings_folder, write_private


def key_file() -> Path:
    return settings_folder() / "api-key"


def choose_key(given: str | None, file: Path | None, needed: bool) -> tuple[str | None, bool]:
    """The key, if there is to be one, and whether it is swarm's own, which is made on first use."""
    if given is not None and file:
        raise InputError("there are two API keys: give only one of --api-key, SWARM_API_KEY and --api-key-file")
    if given is not None:
        return _checked(given, "the API key"), False
    if not (file or needed):
        return None, False
    if not (file or key_file().exists()):
        write_private(key_file(), f"sk-{secrets.token_hex(24)}\n")
    path = file or key_file()
    return _checked(path.read_text("utf-8-sig", "replace").strip(), f"the key in {path}"), not file


def _checked(key: str, origin: str) -> str:
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(f"{origin} is empty or cannot go in a header: use ASCII, with no spaces")
    return key
