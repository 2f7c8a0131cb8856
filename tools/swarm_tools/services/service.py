"""A service, and what a platform needs in order to run one."""

import getpass
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from swarm.errors import InputError
from swarm.home import settings_folder

Command = tuple[str, ...]

_FOLDER_VARIABLES = "SWARM_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"


@dataclass(frozen=True)
class Service:
    name: str
    python: str
    module: str
    arguments: Command
    environment: Mapping[str, str]
    user: str
    folder: str  # the working directory
    log: str  # where the platform has no journal

    @classmethod
    def of_this_user(cls, name: str, module: str, arguments: Sequence[str], folder: Path) -> "Service":
        """It sees the same key, settings and caches as this process. No secret goes into it."""
        given = {name: Path(value) for name in _FOLDER_VARIABLES if (value := os.environ.get(name))}
        environment = {name: str(path.expanduser().absolute()) for name, path in given.items()}
        log = str(settings_folder().absolute() / f"{name}.log")
        return cls(name, sys.executable, module, tuple(arguments), environment, getpass.getuser(), str(folder), log)

    def __post_init__(self) -> None:
        for text in *self.command, *self.environment.values(), self.user, self.folder, self.log:
            if not text.isprintable():
                raise InputError(f"a service cannot hold {text!r}: use a path or value without unprintable characters")

    @property
    def command(self) -> Command:
        return self.python, "-P", "-m", self.module, *self.arguments


@dataclass(frozen=True)
class Recipe:
    file: Path  # this user's copy of the definition, which also records that the service is installed
    text: str
    encoding: str
    install: tuple[Command, ...]
    stop: tuple[Command, ...]  # these fail when it is not running, which is no error
    remove: tuple[Command, ...]
