"""The back end for NVIDIA cards. Without the extra `cuda` there are none, and finding that out imports nothing."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarm_kernels.cuda.card import Card


class CardError(Exception):
    """The card is missing, refused a call, or computes wrongly."""


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def usable_cards() -> list[int]:
    if not find_spec("numba_cuda"):
        return []
    if is_simulated():
        return [0]
    from swarm_kernels.cuda import driver

    with suppress(CardError):
        return driver.usable_cards()
    return []


def open_card(number: int, cache_folder: Path) -> "Card":
    if not find_spec("numba_cuda"):
        raise CardError("swarm is installed without its extra `cuda`")
    if is_simulated():
        from swarm_kernels.cuda.simulator import SimulatedCard

        return SimulatedCard(number)
    from swarm_kernels.cuda.driver import DriverCard

    return DriverCard(number, cache_folder)
