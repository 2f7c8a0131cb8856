"""The options of swarm-worker, which `join` stores."""

from dataclasses import dataclass, replace
from typing import Annotated

from typer import Option

from swarm.stored import Stored
from swarm_nodes.option_groups import given


@dataclass(frozen=True)
class WorkerOptions:
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Listen on this address alone. By default loopback, and once paired, all."),
    ] = None
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="By default 7470. 0 picks a free port.")] = (
        None
    )
    name: Annotated[str | None, Option(metavar="TEXT", help="What roots call it. By default, the host name.")] = None
    threads: Annotated[int | None, Option(metavar="N", help="By default, one for each core.")] = None
    memory: Annotated[str | None, Option(metavar="SIZE", help="The most that it may use, such as 2GiB.")] = None
    device: Annotated[
        str | None,
        Option(metavar="cpu,cuda:N,...", help="By default, the CPU and every usable card, on consecutive ports."),
    ] = None

    def over(self, stored: Stored) -> Stored:
        return replace(stored, **given(self))
