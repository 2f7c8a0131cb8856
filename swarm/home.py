"""Where swarm keeps its files: all under SWARM_HOME if that is set, else in the platform's usual folders."""

import os
from pathlib import Path

import platformdirs


def settings_folder() -> Path:
    home = os.environ.get("SWARM_HOME")
    return Path(home).expanduser() if home else platformdirs.user_config_path("swarm", appauthor=False)


def cache_folder(name: str = "") -> Path:
    home = os.environ.get("SWARM_HOME")
    cache = Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("swarm", appauthor=False)
    return cache / name


def write_private(path: Path, text: str) -> None:
    """Readable by its owner alone, and never half written."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
