"""One model that the server offers: its state, the news of its load, and what it has answered."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from swarm import Answer, AsyncSwarm, Observer
from swarm.plan.plan import Device, Plan
from swarm.text.text import Text

log = logging.getLogger("swarm.http")


@dataclass
class Tally:
    """Since the server started."""

    requests: Counter[str] = field(default_factory=Counter)  # finished, by outcome: answered, failed or dropped
    active: int = 0  # requests that wait or run now
    prompt_tokens: int = 0
    cached_tokens: int = 0  # of those
    new_tokens: int = 0  # grows as they are drawn
    prefill_seconds: float = 0.0  # summed over answers, so they overlap
    decode_seconds: float = 0.0
    last_answer: Answer | None = None

    def add(self, answer: Answer) -> None:
        self.prompt_tokens += answer.prompt_tokens
        self.cached_tokens += answer.cached_tokens
        self.prefill_seconds += answer.prefill_seconds
        self.decode_seconds += answer.decode_seconds
        self.last_answer = answer


class Served(Observer):
    """A loading thread replaces `notes` and `pushes` and never changes them, so the event loop can read them."""

    def __init__(self, name: str, source: str, context: int) -> None:
        self.name, self.source, self.tally = name, source, Tally()
        self.state: Literal["unloaded", "loading", "ready"] = "unloaded"
        self.llm: AsyncSwarm | None = None  # while it is ready
        self.text: Text | None = None  # once tokens were counted while it was not
        self.error: str | None = None  # why the last load failed
        self.notes: tuple[str, ...] = ()
        self.pushes: dict[Device, tuple[int, int]] = {}  # bytes sent, and to send
        self.expected_context = context  # the last plan's, or before any the most that one can give
        self._plan: Plan | None = None

    @property
    def plan(self) -> Plan | None:
        """The one in force, or the one being loaded."""
        return self.llm.plan if self.llm else self._plan if self.state == "loading" else None

    @property
    def context(self) -> int:
        return plan.context if (plan := self.plan) else self.expected_context

    def begin_load(self) -> None:
        self.state, self.error, self.notes, self.pushes, self._plan = "loading", None, (), {}, None

    def note(self, text: str) -> None:
        log.info("%s: %s", self.name, text)
        self.notes = (*self.notes[-19:], text)

    def planned(self, plan: Plan) -> None:
        self._plan, self.pushes = plan, {}
        names = ", ".join(plan.devices[share.device].name for share in plan.shares)
        log.info("%s: planned on %s, with a context of %d tokens", self.name, names, plan.context)

    def pushed(self, device: Device, sent_bytes: int, total_bytes: int) -> None:
        self.pushes = self.pushes | {device: (sent_bytes, total_bytes)}
