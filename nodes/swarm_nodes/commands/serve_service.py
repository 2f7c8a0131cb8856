"""swarm-root service"""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated

from typer import Argument

from swarm.errors import InputError
from swarm.home import write_private
from swarm.wire.address import Address
from swarm_nodes import terminal
from swarm_nodes.commands.serve import ServerOptions
from swarm_nodes.commands.service import Action, Show, recipe, remove_service
from swarm_nodes.http.api_key import choose_key, key_file
from swarm_nodes.options import ModelOptions

_NAME, _MODULE = "swarm-root", "swarm_nodes.root"


def serve_service(
    action: Action,
    models: Annotated[list[str] | None, Argument(metavar="[MODEL]...", help="As for serve.")] = None,
    *,
    show: Show = False,
    server: ServerOptions,
    options: ModelOptions,
) -> None:
    """Run `serve` now and at every boot, with these models and options, in this folder; or stop doing so."""
    from swarm.options import Options
    from swarm_tools.services.installer import install

    if action == "remove" and not show:
        terminal.say("The service is removed." if remove_service(_NAME, _MODULE) else "No service is installed.")
        return
    if not models:
        raise InputError("there is no model to serve: name one after `install`")
    Options(**options.keywords()).members()  # a slip is reported here, and not in the system's log
    needs_key = not Address(server.host.strip("[]"), server.port).is_loopback
    stores_key = (needs_key or server.api_key is not None) and not server.api_key_file
    public = replace(server, api_key=None, api_key_file=key_file().absolute() if stores_key else server.api_key_file)
    definition = recipe(_NAME, _MODULE, ["serve", *_words(public), *_words(options), "--", *models], Path.cwd())
    if show:
        terminal.write(definition.text)
        return
    key, is_own = choose_key(server.api_key, server.api_key_file, needs_key)
    if stores_key:
        write_private(key_file(), f"{key}\n")
    install(definition)
    terminal.say("The service is installed. If a server still runs in a terminal, stop it: they share a port.")
    if is_own:
        terminal.write(f"API key: {key}\n")


def _words(group: ServerOptions | ModelOptions) -> list[str]:
    """The options that differ from their defaults, as they are typed."""
    given = {each.name: value for each in fields(group) if (value := getattr(group, each.name)) != each.default}
    return [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in given.items()]
