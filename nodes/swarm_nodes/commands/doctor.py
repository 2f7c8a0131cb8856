"""swarm-root doctor"""

from typing import Annotated

import typer
from typer import Argument, Option

from swarm.wire.address import Address
from swarm_nodes import terminal


def doctor(
    hosts: Annotated[list[str] | None, Argument(metavar="[HOST[:PORT]]...", help="Devices that are missing.")] = None,
    workers: Annotated[str, Option(metavar="HOST[:PORT],...", help="The same, as other commands take it.")] = "",
) -> None:
    """Check this machine and the workers, and say why a device is missing. Busy workers are not disturbed."""
    from swarm_tools.doctor import examine

    names = dict.fromkeys(name.strip() for name in ",".join([*(hosts or ()), workers]).split(","))
    healthy = True
    for finding in examine([Address.parse(name) for name in names if name not in ("", "local")]):
        terminal.write(f"{'problem' if finding.is_problem else 'ok':<8} {' '.join(finding.text.splitlines())}\n")
        healthy &= not finding.is_problem
    if not healthy:
        raise typer.Exit(1)
