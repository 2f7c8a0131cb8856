"""Finds the request that brings down whichever device computes it, so that recovery never goes round in circles."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from swarm.generation.scheduler import Sequence

_MOST_FAULTS = 5


class _Record(NamedTuple):
    progress: tuple[int, int]
    faults: int = 0
    non_finite: str = ""


class Setbacks:
    def __init__(self) -> None:
        self._records: WeakKeyDictionary[Sequence, _Record] = WeakKeyDictionary()

    def add(self, request: Sequence, fault: str, non_finite: bool) -> str | None:
        """Returns the reason to give it up, if there is one. Only the faults since its last token count."""
        progress, record = (len(request.tokens), request.next_output), self._records.get(request)
        if not record or record.progress != progress:
            record = _Record(progress)
        self._records[request] = _Record(progress, record.faults + 1, fault if non_finite else record.non_finite)
        if non_finite and record.non_finite:
            return f"{record.non_finite}, also after a reload: the model's weights are damaged, so get them again"
        if record.faults + 1 >= _MOST_FAULTS:
            return f"{fault}, which makes {_MOST_FAULTS} faults without a token: check the devices' memory and logs"
        return None
