"""An adapter's settings that differ between modules. Their keys are regular expressions, from an untrusted file."""

import re
from contextlib import suppress
from time import thread_time

from swarm.checkpoints.config import Config

_MAX_CHARACTERS, _MAX_REPEATS, _MAX_CHOICES = 200, 3, 8  # of one pattern, so that one match is quick
_SECONDS = 10
_REPEATED_GROUP = re.compile(r"\)[*+{]|\(\?[^:]")  # flags and comments could hide one


class ByModule:
    def __init__(self, config: Config, key: str, patterns_key: str) -> None:
        self._config, self._key, self._patterns_key = config, key, patterns_key
        self._section, self._deadline = config.section(patterns_key), thread_time() + _SECONDS
        self._patterns = {each: self._compiled(each) for each in self._section.values}

    def of(self, module: str) -> float:
        """The first pattern that matches the end of the module's name overrides the general value."""
        for text, pattern in self._patterns.items():
            self._check_time()
            if pattern.fullmatch(module):
                return self._section.number(text)
        return self._config.number(self._key, 8)

    def _compiled(self, text: str) -> re.Pattern[str]:
        self._check_time()
        simple = sum(map(text.count, "*+{")) <= _MAX_REPEATS and sum(map(text.count, "|?")) <= _MAX_CHOICES
        if simple and len(text) <= _MAX_CHARACTERS and not _REPEATED_GROUP.search(text):
            with suppress(re.error, OverflowError):
                return re.compile(rf"(.*\.)?({text})")
        raise self._config.invalid(self._patterns_key, "keyed by short regular expressions that repeat no group")

    def _check_time(self) -> None:
        if thread_time() > self._deadline:
            raise self._config.invalid(self._patterns_key, f"matched within {_SECONDS} s")
