"""Checks which recurrent states a step reads and writes, for every back end."""

from collections import Counter
from collections.abc import Sequence

from swarm_kernels.backend import UNSETTLED_ROWS, Run


def check_states(runs: Sequence[Run], slots: int) -> None:
    """Raises ValueError unless they are as `Run` says. Then a step names at most twice as many states as `slots`."""
    for run in runs:
        positions = [state.position for state in run.states]
        if len(positions) < 2 or positions != sorted(positions) or positions[0] < 0:
            raise ValueError(f"positions {run.start} to {run.end} lack their states, or have them out of order")
        if not (0 <= run.start - positions[0] <= UNSETTLED_ROWS and 0 <= run.end - positions[-1] <= UNSETTLED_ROWS):
            raise ValueError(f"positions {run.start} to {run.end} lie too far from their states")
        if not all(0 <= state.slot < slots for state in run.states):
            raise ValueError("a state lies outside the slots")
    writers = Counter(state.slot for run in runs for state in run.states[1:])
    borrowed = (run.states[0].slot for run in runs if run.states[0].slot != run.states[-1].slot)
    if max(writers.values()) > 1 or any(slot in writers for slot in borrowed):
        raise ValueError("a step writes a state that it also needs")
