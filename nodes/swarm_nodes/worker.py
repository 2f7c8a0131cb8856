"""The program swarm-worker."""

from typing import Annotated

import typer
from typer import Option

from swarm.sizes import parse_size
from swarm.wire.address import PORT, Address
from swarm_nodes.program import Version, execute, new_app


def start(
    context: typer.Context,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Listen on this address alone. 0.0.0.0 is every IPv4 one.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = PORT,
    name: Annotated[str | None, Option(metavar="TEXT", help="What roots call it. By default, the host name.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="By default, one for each core.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="The most that it may use, such as 2GiB.")] = None,
    version: Version = False,
) -> None:
    """Lend this device to the roots that hold the same swarm key."""
    if not context.invoked_subcommand:
        from swarm_nodes.daemon import serve

        given = {"name": name, "threads": threads, "memory_bytes": None if memory is None else parse_size(memory)}
        serve(Address(host.strip("[]"), port), **{key: value for key, value in given.items() if value is not None})


def main() -> None:
    app = new_app()
    app.callback(invoke_without_command=True, subcommand_metavar="")(start)
    execute(app)
