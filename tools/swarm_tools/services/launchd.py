"""macOS: a daemon, since a user's agent is denied the local network."""

import plistlib
from pathlib import Path

from swarm_tools.services.service import Recipe, Service


def recipe(service: Service, folder: Path) -> Recipe:
    label = f"local.{service.name}"
    copy, installed = folder / f"{label}.plist", f"/Library/LaunchDaemons/{label}.plist"
    definition = {
        "Label": label,
        "ProgramArguments": service.command,
        "EnvironmentVariables": dict(service.environment),
        "UserName": service.user,
        "WorkingDirectory": service.folder,
        "StandardOutPath": service.log,
        "StandardErrorPath": service.log,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ProcessType": "Interactive",  # any other kind has its CPU throttled
    }
    return Recipe(
        copy,
        plistlib.dumps(definition).decode(),
        "utf-8",
        install=(("install", "-m", "644", str(copy), installed), ("launchctl", "bootstrap", "system", installed)),
        stop=(("launchctl", "bootout", f"system/{label}"),),
        remove=(("rm", "-f", installed),),
    )
