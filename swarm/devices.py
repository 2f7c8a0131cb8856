"""The names of what a machine can give: `cpu`, and `cuda:N` for its cards."""

import re
from collections.abc import Sequence

from swarm.errors import InputError
from swarm_kernels.cuda import usable_cards

CPU = "cpu"


def check_device(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"cpu|cuda:(0|[1-9][0-9]{0,2})", name)):
        raise InputError(f"device cannot be {name!r}: give cpu, or a card's number as in cuda:0")


def parse_devices(given: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
    for name in names if isinstance(names, Sequence) and names else [given]:
        check_device(name)
    return list(dict.fromkeys(names))


def all_devices() -> list[str]:
    return [CPU, *(f"cuda:{number}" for number in usable_cards())]


def worker_name(machine: str, device: str) -> str:
    return machine if device == CPU else f"{machine}-{device.replace(':', '')}"
