"""A worker process that lives and dies with the root that started it.

It reads its key and settings from standard input, prints its port, and exits when that input closes.
"""

import json
import logging
import os
import socket
import sys
import threading
import time


def exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(0)


def _exit_when_orphaned(parent: int) -> None:
    """The input stays open if the root forked before it died."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def main() -> None:
    parent, orders = os.getppid(), json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=exit_when_input_closes, daemon=True).start()
    threading.Thread(target=_exit_when_orphaned, args=[parent], daemon=True).start()
    logging.disable(logging.WARNING)  # the root reports these, on the same terminal
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)

    from swarm.worker.server import Worker  # slow, and the root need not wait for it
    from swarm.worker.settings import WorkerSettings

    Worker(WorkerSettings(**orders["settings"]), bytes.fromhex(orders["key"])).serve(listener)


if __name__ == "__main__":
    main()
