"""Devices of one kind should be equally fast, which tells the noise in their timings from a real difference."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from itertools import starmap

import numpy as np

from swarm.plan.plan import Device
from swarm.plan.survey import Speed
from swarm.plan.work import Floats

_NOISE = 0.08  # how far the timings of one device stray from their median


def steadied(devices: Sequence[Device], speeds: Sequence[Speed]) -> tuple[Speed, ...]:
    """Those within noise of their twins' median get that median, so that noise decides nothing."""
    timed, usual = _beside_twins(devices, speeds, np.median)
    return tuple(starmap(Speed, np.where(abs(timed / usual - 1) <= _NOISE, usual, timed).tolist()))


def laggards(devices: Sequence[Device], speeds: Sequence[Speed]) -> set[int]:
    timed, best = _beside_twins(devices, speeds, np.max)
    return set(np.flatnonzero((timed < (1 - _NOISE) * best).any(axis=1)).tolist())


def _beside_twins(
    devices: Sequence[Device], speeds: Sequence[Speed], summary: Callable[..., Floats]
) -> tuple[Floats, Floats]:
    """Both are (devices, figures of a speed)."""
    kinds, timed = [(each.kind, each.threads) for each in devices], np.reshape(list(map(astuple, speeds)), (-1, 2))
    return timed, np.reshape([summary(timed[[kind == mine for kind in kinds]], axis=0) for mine in kinds], (-1, 2))
