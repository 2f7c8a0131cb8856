"""llama.cpp's speed, at the better of its settings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.lab import Lab, run


@dataclass(frozen=True)
class Work:
    """A prompt or some decoding, after `depth` tokens."""

    prompt_tokens: int = 0
    new_tokens: int = 0
    depth: int = 0


class LlamaBench:
    """The first call tries every setting, with flash attention on and off. Later ones repeat the fastest."""

    def __init__(self, lab: Lab, model: Path, work: Work, settings: Sequence[Sequence[str]] = ((),)) -> None:
        sizes = "-p", work.prompt_tokens, "-n", work.new_tokens, "-d", work.depth
        self._command = lab.programs / "llama-bench", "-m", model, *sizes, "-t", len(lab.cores), "-r", 1, "-o", "json"
        self._settings = [(*each, "-fa", flash) for each in settings for flash in ("on", "off")]
        self.tried: dict[tuple[str, ...], float] = {}

    def __call__(self) -> float:
        if self.tried:
            return self._rate(max(self.tried, key=self.tried.__getitem__))
        for setting in self._settings:
            if not {"tensor", "off"} <= set(setting):  # its tensor split needs flash attention
                self.tried[setting] = self._rate(setting)
        return max(self.tried.values())

    def _rate(self, setting: Sequence[str]) -> float:
        return float(json.loads(run(*self._command, *setting).stdout)[0]["avg_ts"])
