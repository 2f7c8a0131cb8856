"""The time that a stage's messages take."""

from functools import cache

import numpy as np

from swarm.plan.survey import ROOT, Survey
from swarm.plan.work import Floats, Work
from swarm.wire.routes import is_one_hop

_SLEEPING_MESSAGES = 2  # a device under a quota sleeps at each all-reduce, and waking costs as much as a message
_STEP_MESSAGES = 3  # the Python in a worker's step and in the root's handling of it, counted in small messages
_TOKEN_MESSAGES = 17  # likewise: choosing a token, and making the next step of it

Group = tuple[int, ...]  # the devices of a stage


class Traffic:
    def __init__(self, survey: Survey, work: Work) -> None:
        self._devices, self._model, self.links = survey.devices, work.model, survey.link_table()
        self.sum_bytes = work.model.width * (4 if work.capacity.exact else 2)  # of one row's partial sums
        self.step_seconds = cache(self._step_seconds)

    def errand_seconds(self, group: Group, lead: int) -> Floats:
        """What a decoded token's feed-forward block costs each device beside computing, if one rank has all the heads.

        The lead only writes and reads its messages. Another's columns start once two parts have come from the lead,
        and count once its own has got back.
        """
        round_trip, message, per_byte = self.links[:, group][:, :, group]
        carrying = self.sum_bytes * per_byte
        own = (self._waking(group) * message + carrying).sum(axis=1)
        seconds: Floats = round_trip[lead] + 2 * carrying[lead].sum() + own
        seconds[lead] = message[lead].sum()
        return seconds

    def all_reduce_seconds(self, group: Group, rows: float) -> float:
        round_trip, message, per_byte = self.links[:, group][:, :, group]
        size_bytes, message = rows * self.sum_bytes, message * self._waking(group).max()
        hops, size_bytes = (1, size_bytes) if is_one_hop(len(group), size_bytes) else (2, size_bytes / len(group))
        return hops * float(round_trip.max() / 2 + (message + size_bytes * per_byte).sum(axis=1).max())

    def _step_seconds(self, group: Group, layers: int, rows: float, last: bool) -> float:
        """From the root, the all-reduces of each layer, and back."""
        round_trip, message, per_byte = self.links[:, ROOT, group]
        carrying = rows * 4 * self._model.width * (per_byte.sum() + (0 if last else per_byte[0]))
        python = _STEP_MESSAGES * (message.max() + message.sum()) + last * _TOKEN_MESSAGES * message.min()
        through_root = round_trip.max() + python + carrying
        return float(through_root + self._model.all_reduces * layers * self.all_reduce_seconds(group, rows))

    def _waking(self, group: Group) -> Floats:
        """(devices, 1): the factor on each one's messages."""
        return np.array([[_SLEEPING_MESSAGES if self._devices[each].duty < 1 else 1.0] for each in group])
