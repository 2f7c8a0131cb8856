"""swarm-worker pause and resume"""

from swarm.home import write_private
from swarm_nodes import terminal
from swarm_nodes.daemon import pause_file


def pause() -> None:
    """Take this device back, until `resume`. Running answers move to the other devices, or else finish first."""
    write_private(pause_file(), "")
    terminal.say("Paused. This device hands over any work that it has, and takes none until `swarm-worker resume`.")


def resume() -> None:
    """Lend this device again."""
    pause_file().unlink(missing_ok=True)
    terminal.say("Resumed. Roots take this device in again when that pays.")
