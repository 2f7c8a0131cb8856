"""What a step costs, by its rows, as measured on the running swarm."""

import math

import numpy as np

MOST_ROWS = 32  # of a step with drafts
_ROW_COST, _FREE_ROWS = 0.3, 1.7  # until sizes are timed: each row beyond these costs so much of a one-row step
_LARGEST_SURPRISE = 0.4  # in natural logarithms; a step that was descheduled says little
_KEPT = 0.99  # of a timing's weight, after each later step
_HEARSAY = 2.0  # a size next door counts as so many timings at most
_LEVEL_RATE, _LEAST_OWN = 0.2, 0.1

_ROWS = np.arange(MOST_ROWS + 1)
_EXPECTED = [1 + _ROW_COST * max(rows - _FREE_ROWS, 0) for rows in range(len(_ROWS))]
_NEARNESS = (1 - np.eye(len(_ROWS))) / np.maximum(abs(_ROWS - _ROWS[:, None]), 1) ** 3


class StepPrices:
    """Seconds are a level times a factor for the rows. The level follows depth and the machine's mood quickly.

    A size with few recent timings is taken to be like its neighbours. So an unlucky step cannot rule it out for good.
    """

    def __init__(self) -> None:
        self._level = 0.0
        self._weights, self._corrections = [0.0] * len(_ROWS), [0.0] * len(_ROWS)  # of each size's own timings
        self._blended = [0.0] * len(_ROWS)  # worked out only when a draft is weighed

    def __bool__(self) -> bool:
        return bool(self._level)

    def seconds(self, rows: int) -> float:
        return self._level * _EXPECTED[rows] * math.exp(self._correction(rows))

    def record(self, rows: int, seconds: float) -> None:
        if rows > MOST_ROWS:
            return
        self._level, corrections = self._level or seconds / _EXPECTED[rows], self._corrections
        if not self._weights[rows]:
            corrections[rows] = self._correction(rows)
        surprise = math.log(seconds / self._level / _EXPECTED[rows]) - corrections[rows]
        surprise = min(max(surprise, -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
        self._weights, self._blended = [_KEPT * each for each in self._weights], []
        self._weights[rows] += 1
        own = 0.0 if rows == 1 else max(_LEAST_OWN, 1 / self._weights[rows])  # the share that is put down to the size
        corrections[rows] += own * surprise
        self._level *= math.exp((1 - own) * _LEVEL_RATE * surprise)

    def _correction(self, rows: int) -> float:
        """The logarithm of how far this size is from what was expected."""
        if rows < 2:
            return 0.0
        if not self._blended:
            weights, corrections = np.array([self._weights, self._corrections])
            heard = np.minimum(weights, _HEARSAY)
            totals = weights * corrections + _NEARNESS @ (heard * corrections)
            self._blended = (totals / (weights + _NEARNESS @ heard)).tolist()
        return self._blended[rows]
