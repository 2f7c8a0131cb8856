"""The program swarm-root."""

from collections.abc import Callable

import typer

from swarm_nodes import terminal
from swarm_nodes.commands.batch import batch
from swarm_nodes.commands.bench import bench
from swarm_nodes.commands.cache import cache
from swarm_nodes.commands.chat import chat
from swarm_nodes.commands.doctor import doctor
from swarm_nodes.commands.evaluate import evaluate
from swarm_nodes.commands.invite import invite
from swarm_nodes.commands.nodes import nodes
from swarm_nodes.commands.plan import plan
from swarm_nodes.commands.run import run
from swarm_nodes.commands.serve import serve
from swarm_nodes.commands.serve_service import serve_service
from swarm_nodes.option_groups import with_option_groups
from swarm_nodes.program import Version, execute, new_app

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "chat": chat,
    "serve": serve,
    "batch": batch,
    "bench": bench,
    "eval": evaluate,
    "plan": plan,
    "nodes": nodes,
    "service": serve_service,
}


def introduce(context: typer.Context, version: Version = False) -> None:
    """Run a large language model across the unequal devices you already own."""
    if not context.invoked_subcommand:
        terminal.write(context.get_help() + "\n")


def main() -> None:
    app = new_app()
    app.callback(invoke_without_command=True)(introduce)
    for name, command in COMMANDS.items():
        app.command(name)(with_option_groups(command))
    for command in invite, doctor, cache:
        app.command()(command)
    execute(app)


if __name__ == "__main__":
    main()
