"""The program swarm-worker."""

import typer

from swarm.errors import InputError
from swarm.stored import load_stored
from swarm_nodes.commands.cache import cache
from swarm_nodes.commands.join import join, leave
from swarm_nodes.commands.pause import pause, resume
from swarm_nodes.commands.service import service
from swarm_nodes.daemon import serve
from swarm_nodes.option_groups import with_option_groups
from swarm_nodes.program import Version, execute, new_app
from swarm_nodes.worker_options import WorkerOptions


def start(context: typer.Context, options: WorkerOptions, version: Version = False) -> None:
    """Lend this device to the roots that hold the same swarm key. Options override those stored by `join`."""
    if not context.invoked_subcommand:
        serve(options.over(load_stored()))
    elif options != WorkerOptions():
        raise InputError(f"options before `{context.invoked_subcommand}` have no effect: give them after `join KEY`")


def main() -> None:
    app = new_app()
    app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")(with_option_groups(start))
    for command in join, leave, pause, resume, service, cache:
        app.command()(with_option_groups(command))
    execute(app)


if __name__ == "__main__":
    main()
