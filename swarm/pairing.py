"""Entering and leaving a swarm. Only a paired device searches its networks, or listens on them unasked."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from swarm.errors import InputError
from swarm.home import settings_folder, write_private
from swarm.stored import Stored, settings_file
from swarm.wire.key import key_file, load_key, store_key


def pair(key: bytes, stored: Stored) -> Path | None:
    """Returns the file in which the key that this replaces is kept, if there was one."""
    if os.environ.get("SWARM_KEY") and load_key() != key:
        raise InputError("SWARM_KEY holds another key, and would be used in place of this one: unset it")
    kept = None
    if key_is_other_than(key):
        text = _stored_text()
        kept = settings_folder() / f"key-{hashlib.sha256(text.encode()).hexdigest()[:8]}.old"
        write_private(kept, text + "\n")
    store_key(key)
    replace(stored, paired=True).save()
    return kept


def key_is_other_than(key: bytes) -> bool:
    """Whether a key is stored, and is not this one."""
    return key_file().exists() and _stored_text() != key.hex()


def key_was_changed(key: bytes) -> bool:
    """Whether a program that started with this key would now get another."""
    return not os.environ.get("SWARM_KEY") and key_is_other_than(key)


def unpair() -> None:
    for path in settings_file(), key_file(), *settings_folder().glob("key-*.old"):
        path.unlink(missing_ok=True)


def _stored_text() -> str:
    """Not parsed, so that a damaged key can be replaced."""
    return key_file().read_text("utf-8-sig", "replace").strip().lower()
