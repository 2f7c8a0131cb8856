"""What a sequence has said so far, as the sparse changes to its logits that discourage repeating it, and any bias."""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from swarm.generation.candidates import Changes


class Penalties:
    """Holds one entry for each distinct token. Arrays are replaced, never changed, so `Changes` stay as they were."""

    def __init__(
        self,
        repetition: float,
        presence: float,
        frequency: float,
        prompt_tokens: Sequence[int],
        bias: Mapping[int, float],
    ) -> None:
        self._repetition, self._presence, self._frequency = float(repetition), float(presence), float(frequency)
        self._seen = set(prompt_tokens) if repetition != 1 else set()
        self._repeated = np.fromiter(self._seen, np.int32)
        self._slots = {token: slot for slot, token in enumerate(bias)}  # where each is in the next two arrays
        self._biased = np.fromiter(bias, np.int32)
        self._bias = np.fromiter(bias.values(), np.float32)
        self._unsaid = set(bias)  # those that have a slot, and no presence penalty yet

    def changes(self) -> Changes | None:
        if not (self._seen or self._slots):
            return None
        return Changes(self._repeated, self._repetition, self._biased, self._bias)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._seen, twin._slots, twin._unsaid = set(self._seen), dict(self._slots), set(self._unsaid)
        return twin

    def record(self, token: int) -> None:
        """Counts one more token of the answer."""
        if self._repetition != 1 and token not in self._seen:
            self._seen.add(token)
            self._repeated = np.append(self._repeated, np.int32(token))
        if token in self._slots:
            self._bias = self._bias.copy()
            self._bias[self._slots[token]] -= self._frequency + self._presence * (token in self._unsaid)
            self._unsaid.discard(token)
        elif self._presence or self._frequency:
            self._slots[token] = len(self._slots)
            self._biased = np.append(self._biased, np.int32(token))
            self._bias = np.append(self._bias, np.float32(-self._presence - self._frequency))
