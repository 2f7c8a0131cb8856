"""Linux: a system unit, since a user's own units wait for that user to log in."""

from pathlib import Path

from swarm_tools.services.service import Recipe, Service


def recipe(service: Service, folder: Path) -> Recipe:
    unit = f"{service.name}.service"
    copy, installed, reload = folder / unit, f"/etc/systemd/system/{unit}", ("systemctl", "daemon-reload")
    words = (_quoted(word).replace("$", "$$") for word in service.command)
    lines = [
        "[Unit]",
        f"Description={service.name}",
        "Wants=network-online.target",
        "After=network-online.target",
        "",
        "[Service]",
        f"User={service.user}",
        f"WorkingDirectory={service.folder.rstrip('/')}/",  # so that a last space or backslash stays part of it
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in service.environment.items()),
        f"ExecStart=/usr/bin/env {' '.join(words)}",  # systemd refuses an executable with a quote in its path
        "Restart=on-failure",
        "RestartSec=5",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return Recipe(
        copy,
        "\n".join(lines).replace("%", "%%") + "\n",
        "utf-8",
        install=(("install", "-m", "644", str(copy), installed), reload, ("systemctl", "enable", "--now", unit)),
        stop=(("systemctl", "disable", "--now", unit),),
        remove=(("rm", "-f", installed), reload),
    )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
