"""swarm-root serve"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm.wire.address import Address
from swarm_nodes import terminal
from swarm_nodes.http.api_key import choose_key
from swarm_nodes.listener import listen
from swarm_nodes.log import log_to_standard_error
from swarm_nodes.options import ModelOptions


@dataclass(frozen=True)
class ServerOptions:
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1"
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = 8080
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar="SWARM_API_KEY", help="What clients must send. Off loopback, one is made."),
    ] = None
    api_key_file: Annotated[Path | None, Option(metavar="FILE", help="A file that holds the key.")] = None
    idle_unload: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Unload a model that nobody has used for so long.")
    ] = None
    queue: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Requests that may run or wait at once. More get 429.")
    ] = 128


def serve(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="The first loads at once, the others on demand.")],
    server: ServerOptions,
    options: ModelOptions,
) -> None:
    """Serve OpenAI's and Anthropic's APIs, and a web page."""
    listener = listen(server.host, server.port)
    bound = Address(*listener.getsockname()[:2])
    key, is_own = choose_key(server.api_key, server.api_key_file, needed=not bound.is_loopback)

    import asyncio

    from swarm_nodes.http.app import make_app
    from swarm_nodes.http.models import Models
    from swarm_nodes.http.server import serve_during

    offered = Models(models, options.keywords(), server.idle_unload)
    app = make_app(offered, key, server.queue)
    terminal.write(f"Serving {', '.join(each.name for each in offered)} on http://{bound}\n")
    if is_own:
        here = bound._replace(host="localhost") if bound.host in ("0.0.0.0", "::") else bound
        terminal.write(f"API key: {key}\nThe page, with the key: http://{here}/#key={key}\n")
    log_to_standard_error()
    asyncio.run(serve_during(offered.keep(), app, listener))
