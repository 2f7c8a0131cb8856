"""Where swarm keeps its files: all under SWARM_HOME if that is set, else in the platform's usual folders."""

import os
from pathlib import Path

import platformdirs


def settings_folder() -> Path:
    home = os.environ.get("SWARM_HOME")
    return Path(home).expanduser() if home else platformdirs.user_config_path("swarm", appauthor=False)


def cache_folder(name: str) -> Path:
    home = os.environ.get("SWARM_HOME")
    return (
        Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("swarm", appauthor=False)
    ) / name
