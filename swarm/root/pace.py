"""How much slower than measured each device of a plan is running, from the computing time in its heartbeats."""

import math
from collections import deque
from collections.abc import Sequence

from swarm.plan.plan import DeviceForecast
from swarm.wire.messages import Pulse

WINDOW_SECONDS = 4.0  # of computing, on the busiest device
_WINDOWS = 5  # a pace counts once it has lasted through so many
_STEP_SECONDS = 0.001  # what any step takes, however small the share
_ALONE_FACTOR = 3  # deep contexts slow a device too, and with nobody to compare it with, less may be only that


class Pace:
    def __init__(self, forecasts: Sequence[DeviceForecast], slowdowns: Sequence[float]) -> None:
        """Of the working devices. The forecasts were made with these slowdowns."""
        self._forecasts, self._slowdowns = forecasts, slowdowns
        self._last: Sequence[Pulse] = [Pulse()] * len(forecasts)
        self._lags = [deque[float](maxlen=_WINDOWS) for _ in forecasts]
        self._best_ratio = math.inf

    def follow(self, pulses: Sequence[Pulse]) -> dict[int, tuple[float, float]]:
        """Each device's least and greatest slowdown in the latest windows, if a window has just ended."""
        spent = [now.computing_seconds - last.computing_seconds for last, now in zip(self._last, pulses, strict=True)]
        if max(spent) < WINDOW_SECONDS:
            return {}
        expected = [self._expected_seconds(index, pulse) for index, pulse in enumerate(pulses)]
        ratios = {index: spent[index] / each for index, each in enumerate(expected) if each > 0 and spent[index] > 0}
        self._last, self._best_ratio = pulses, min([self._best_ratio, *ratios.values()])
        for index, ratio in ratios.items():
            if len(ratios) > 1:
                self._lags[index].append(ratio / min(ratios.values()))
            else:
                lag = ratio / self._best_ratio
                self._lags[index].append(self._slowdowns[index] * (lag if lag >= _ALONE_FACTOR else 1))
        return {index: (min(lags), max(lags)) for index, lags in enumerate(self._lags) if len(lags) == _WINDOWS}

    def _expected_seconds(self, index: int, pulse: Pulse) -> float:
        forecast, last = self._forecasts[index], self._last[index]
        steps, rows = pulse.steps - last.steps, pulse.rows - last.rows
        planned = steps * forecast.decode_seconds + (rows - steps) * forecast.prefill_seconds
        return planned / self._slowdowns[index] + steps * _STEP_SECONDS
