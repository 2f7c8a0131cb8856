"""Carries out a platform's recipe."""

import os
import subprocess
import sys
from collections.abc import Iterable

from swarm.errors import SwarmError
from swarm.home import settings_folder
from swarm_tools.services import launchd, systemd, windows
from swarm_tools.services.service import Command, Recipe, Service


def recipe_for(service: Service) -> Recipe:
    recipe = {"win32": windows.recipe, "darwin": launchd.recipe}.get(sys.platform, systemd.recipe)
    return recipe(service, settings_folder().absolute())


def install(recipe: Recipe) -> None:
    """Replaces the service, if it is installed already."""
    if recipe.file.exists():
        _run(recipe.stop, may_fail=True)
    recipe.file.parent.mkdir(parents=True, exist_ok=True)
    recipe.file.write_text(recipe.text, recipe.encoding)
    try:
        _run(recipe.install[:1])
    except SwarmError:
        recipe.file.unlink()  # the system has nothing to remove
        raise
    _run(recipe.install[1:])


def remove(recipe: Recipe) -> bool:
    """Says whether there was a service. One that another user or SWARM_HOME installed is left alone."""
    if not recipe.file.exists():
        return False
    _run(recipe.stop, may_fail=True)
    try:
        _run(recipe.remove)
    except SwarmError as error:
        raise SwarmError(f"{error}. If the service is gone already, delete {recipe.file}") from None
    recipe.file.unlink()
    return True


def _run(commands: Iterable[Command], *, may_fail: bool = False) -> None:
    for command in commands:
        sudo = ("sudo",) if sys.platform != "win32" and os.geteuid() else ()
        try:
            result = subprocess.run([*sudo, *command], capture_output=True, text=True, errors="replace")
            problem = result.returncode and (result.stderr.strip() or f"status {result.returncode}")
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}"
        if problem and not may_fail:
            raise SwarmError(
                f"`{' '.join(command)}` failed ({problem}): "
                "a service needs systemd or launchd with sudo, or on Windows a terminal run as administrator"
            )
