"""swarm-worker join and leave"""

import os
import subprocess
import sys
from typing import Annotated

from typer import Argument

from swarm.stored import Stored, load_stored
from swarm_nodes import daemon, terminal
from swarm_nodes.commands.invite import mention_old_key
from swarm_nodes.commands.service import remove_service
from swarm_nodes.worker_options import WorkerOptions


def join(
    key: Annotated[str, Argument(metavar="KEY", help="From `swarm-root invite`. With -, read from standard input.")],
    options: WorkerOptions,
) -> None:
    """Store the swarm's key and these options, and start. From then on, plain `swarm-worker` does the same."""
    from swarm.pairing import pair
    from swarm.wire.key import parse_key

    text = next(terminal.input_lines(), "") if key == "-" else key
    secret = parse_key(text.strip().removeprefix("swarm-worker join"), "standard input" if key == "-" else "KEY")
    stored = options.over(Stored(paired=True, cache_limit=load_stored().cache_limit))
    daemon.check(stored)
    mention_old_key(pair(secret, stored))
    terminal.say("Joined. From now on `swarm-worker` starts it, or `swarm-worker service install` at every boot.")
    _start_without_arguments()


def leave() -> None:
    """Remove this device's key, settings, cache and service."""
    from swarm.pairing import unpair

    had_service = remove_service()
    unpair()
    terminal.say(f"This device has left the swarm: its key, settings{', service' * had_service} and cache are gone.")


def _start_without_arguments() -> None:
    """Any user of a machine can read a process's arguments, and this one's may hold the key."""
    if sys.platform == "win32":  # which cannot replace a process
        subprocess.Popen([sys.executable, "-Pm", "swarm_nodes.worker"], creationflags=subprocess.CREATE_NEW_CONSOLE)
        terminal.say("The worker runs in a window of its own.")
    else:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1 : 1 - len(sys.argv)]])
