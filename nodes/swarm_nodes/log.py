"""The log of a program that runs until it is stopped."""

import logging

from swarm_nodes import terminal


class _HarmlessFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return terminal.harmless(super().format(record))


def log_to_standard_error() -> None:
    handler, log = logging.StreamHandler(), logging.getLogger("swarm")
    handler.setFormatter(_HarmlessFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
