"""swarm-root cache and swarm-worker cache"""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

from typer import Argument

from swarm.errors import InputError
from swarm.home import cache_folder
from swarm.sizes import show_size
from swarm.stored import load_stored
from swarm_nodes import terminal
from swarm_nodes.options import Json


def cache(
    action: Annotated[Literal["list", "prune", "limit"], Argument(metavar="[list|prune|limit]")] = "list",
    value: Annotated[str, Argument(metavar="[NAME|SIZE]", show_default=False)] = "",
    as_json: Json = False,
) -> None:
    """List the weights and kernels kept on this device.

    `prune NAME` removes the models with NAME in their name. Plain `prune` removes them all, and old kernels.
    `limit SIZE`, such as 50GB, bounds the weights.
    """
    from swarm.worker.cache import evict, locked
    from swarm_tools.caches import prune, prune_kernels

    if action == "prune":
        terminal.say(f"Freed {show_size(prune(value) + (0 if value else prune_kernels()))}.")
    elif action == "limit":
        replace(load_stored(), cache_limit=value).save()
        with locked():
            evict()
    elif value:
        raise InputError(f"`cache list` takes no {value!r}: leave it out")
    _show(as_json)


def _show(as_json: bool) -> None:
    from swarm.worker.cache import limit_bytes
    from swarm_tools.caches import cached_models, kernel_bytes

    models = cached_models()
    if as_json:
        listed = [{"name": each.title, "size_bytes": each.size_bytes, "in_use": each.in_use} for each in models]
        terminal.write_json({"models": listed, "kernel_bytes": kernel_bytes(), "limit_bytes": limit_bytes()})
        return
    terminal.write(f"In {cache_folder()}, with a limit of {show_size(limit_bytes())} for weights:\n")
    for model in models:
        when = "in use" if model.in_use else f"last used {datetime.fromtimestamp(model.used_at):%Y-%m-%d}"
        terminal.write(f"{show_size(model.size_bytes):>10}  {model.title}, {when}\n")
    terminal.write(f"{show_size(kernel_bytes()):>10}  Compiled kernels\n")
