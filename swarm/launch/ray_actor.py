"""A worker as a Ray actor. Ray starts and ends it, and carries none of its traffic."""

import socket
import threading
from typing import Any

import ray

from swarm.wire.address import Address


class SwarmWorker:
    def listen(self, settings: dict[str, Any], cpus: int, key: bytes) -> Address:
        """The key comes here and not to a constructor, whose arguments Ray's head would keep."""
        from swarm import machine  # slow, and until now the root could not tell that it was placed
        from swarm.worker.server import Worker
        from swarm.worker.settings import WorkerSettings

        if not settings["threads"] and cpus < machine.hardware_threads():  # with a whole machine, it picks them itself
            settings["threads"] = cpus
        worker, host = Worker(WorkerSettings(**settings), key), ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        threading.Thread(target=worker.serve, args=[listener], daemon=True).start()
        return Address(host, listener.getsockname()[1])
