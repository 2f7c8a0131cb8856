"""swarm-root invite"""

from pathlib import Path
from typing import Annotated

from typer import Option

from swarm_nodes import terminal


def invite(
    new_key: Annotated[bool, Option("--new-key", help="Change the key, to shut out whoever has the old one.")] = False,
) -> None:
    """Pair this machine, and print the line to paste on every other device."""
    from swarm.pairing import pair
    from swarm.stored import load_stored
    from swarm.wire.key import load_key, random_key

    key = random_key() if new_key else load_key()
    mention_old_key(pair(key, load_stored()))
    if new_key:
        terminal.say("Each device accepts the old key until it joins again. Restart any root that is running.")
    terminal.say("Paste this on each device. Keep it private: whoever has the key can use them all.")
    terminal.write(f"swarm-worker join {key.hex()}\n")


def mention_old_key(kept: Path | None) -> None:
    if kept:
        terminal.say(f"This device had another key, which is now in {kept}. To go back, join with that one.")
