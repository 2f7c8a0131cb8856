"""swarm-worker service"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from swarm.errors import InputError
from swarm.stored import load_stored
from swarm_nodes import terminal

if TYPE_CHECKING:
    from swarm_tools.services.service import Recipe

Action = Annotated[Literal["install", "remove"], Argument(metavar="install|remove")]
Show = Annotated[bool, Option("--print", help="Print the service's definition, and change nothing.")]

_NAME, _MODULE = "swarm-worker", "swarm_nodes.worker"


def service(action: Action, show: Show = False) -> None:
    """Start the worker now and at every boot, with the options stored by `join`; or stop doing so."""
    from swarm_tools.services.installer import install

    if show:
        terminal.write(recipe(_NAME, _MODULE).text)
    elif action == "remove":
        terminal.say("The service is removed." if remove_service() else "No service is installed.")
    elif not load_stored().paired:
        raise InputError("this user has not joined a swarm: run `swarm-worker join KEY` first, and both without sudo")
    else:
        install(recipe(_NAME, _MODULE))
        terminal.say("The service is installed. If a worker still runs in a terminal, stop it: they share a port.")


def remove_service(name: str = _NAME, module: str = _MODULE) -> bool:
    from swarm_tools.services.installer import remove

    return remove(recipe(name, module))


def recipe(name: str, module: str, arguments: Sequence[str] = (), folder: Path | None = None) -> "Recipe":
    from swarm_tools.services.installer import recipe_for
    from swarm_tools.services.service import Service

    return recipe_for(Service.of_this_user(name, module, arguments, folder or Path.home()))
