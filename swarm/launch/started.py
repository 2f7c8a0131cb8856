"""What a root needs of a worker that it starts itself, wherever that runs."""

from typing import Protocol

from swarm.wire.address import Address

START_SECONDS = 300.0  # many of them may be importing numba on a slow machine


class Started(Protocol):
    """Making one starts it, without waiting. After a fault, the root closes it and makes another."""

    def address(self) -> Address:
        """Waits until it listens, and is asked once. Raises WorkerError if it ends or is closed first."""

    def close(self) -> None:
        """Ends it, even if it is frozen. Any thread may call this."""
