"""swarm-worker join and leave"""

import os
import subprocess
import sys
from typing import Annotated

from typer import Argument

from swarm.errors import SwarmError
from swarm.stored import Stored, load_stored
from swarm.wire.address import PORT, Address
from swarm_nodes import daemon, terminal
from swarm_nodes.commands.invite import mention_old_key
from swarm_nodes.commands.service import remove_service
from swarm_nodes.option_groups import given
from swarm_nodes.worker_options import WorkerOptions


def join(
    key: Annotated[str, Argument(metavar="KEY", help="From `swarm-root invite`. With -, read from standard input.")],
    options: WorkerOptions,
) -> None:
    """Store the swarm's key and these options, and start. From then on, plain `swarm-worker` does the same."""
    from swarm.pairing import key_is_other_than, pair
    from swarm.wire.key import parse_key

    text = next(terminal.input_lines(), "") if key == "-" else key
    secret = parse_key(text.strip().removeprefix("swarm-worker join"), "standard input" if key == "-" else "KEY")
    before = load_stored()
    if before.paired and _is_running(before):
        daemon.check(stored := options.over(before), port_too=(stored.port or PORT) != (before.port or PORT))
        if key_is_other_than(secret):
            outcome = "now restarts with this key"
        elif stored == before:
            outcome = "has this key already"
        else:
            outcome = "has this key already. Restart it, so that it takes these options"
        mention_old_key(pair(secret, stored))
        terminal.say(f"Joined. The worker that runs here {outcome}.")
        return
    stored = options.over(Stored(paired=True, cache_limit=before.cache_limit))
    daemon.check(stored)
    mention_old_key(pair(secret, stored))
    if dropped := [f"--{name} {value}" for name, value in given(before).items() if name not in given(stored)]:
        terminal.say(f"These earlier options were not given again, and no longer apply: {' '.join(dropped)}")
    terminal.say("Joined. From now on `swarm-worker` starts it, or `swarm-worker service install` at every boot.")
    _start_without_arguments()


def leave() -> None:
    """Remove this device's key, settings, cache and service."""
    from swarm.pairing import unpair
    from swarm.worker import cache

    had_service = remove_service()
    unpair()
    daemon.pause_file().unlink(missing_ok=True)
    cache.remove_all()
    terminal.say(f"This device has left the swarm: its key, settings{', service' * had_service} and cache are gone.")


def _is_running(stored: Stored) -> bool:
    """Whether a worker with these settings and the stored key listens on this device."""
    from swarm.wire.key import load_key
    from swarm.wire.link import Link
    from swarm.wire.tls import Tls

    host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(stored.host) or str(stored.host)
    try:
        Link.dial(Address(host.strip("[]"), PORT if stored.port is None else stored.port), Tls(load_key())).close()
    except SwarmError:
        return False
    return True


def _start_without_arguments() -> None:
    """Any user of a machine can read a process's arguments, and this one's may hold the key."""
    if sys.platform == "win32":  # which cannot replace a process
        subprocess.Popen([sys.executable, "-Pm", "swarm_nodes.worker"], creationflags=subprocess.CREATE_NEW_CONSOLE)
        terminal.say("The worker runs in a window of its own.")
    else:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1 : 1 - len(sys.argv)]])
