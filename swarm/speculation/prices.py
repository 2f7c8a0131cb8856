"""What a step costs, by its rows, as measured on the running swarm."""

import math
from collections import Counter

_ROW_COST = 0.3  # of a one-row step, until a size has been timed
_LARGEST_SURPRISE = 0.4  # in natural logarithms; a step that was descheduled says little


class StepPrices:
    """Seconds are a level times a factor for the rows. The level follows depth and the machine's mood quickly."""

    def __init__(self) -> None:
        self._level = 0.0
        self._corrections: dict[int, float] = {1: 0.0}  # logarithms
        self._timings: Counter[int] = Counter()

    def __bool__(self) -> bool:
        return bool(self._level)

    def seconds(self, rows: int) -> float:
        return self._level * (1 + _ROW_COST * (rows - 1)) * math.exp(self._correction(rows))

    def record(self, rows: int, seconds: float) -> None:
        self._level = self._level or seconds / (1 + _ROW_COST * (rows - 1))
        surprise = min(max(math.log(seconds / self.seconds(rows)), -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
        self._timings[rows] += 1
        own = 0.0 if rows == 1 else max(0.15, 0.8 / self._timings[rows])
        self._corrections[rows] = self._correction(rows) + own * surprise
        self._level *= math.exp((1 - own) * max(0.2, 1 / self._timings.total()) * surprise)

    def _correction(self, rows: int) -> float:
        """A size that was never timed is taken to be like the nearest that was."""
        if rows not in self._corrections:
            rows = min(self._corrections, key=lambda timed: abs(timed - rows))
        return self._corrections[rows]
