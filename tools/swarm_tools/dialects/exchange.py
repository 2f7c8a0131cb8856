"""One request in some API's dialect: what it asks of the library, and how the answers go back."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from swarm import Answer, AsyncSwarm, InputError, Piece
from swarm.text.limits import check_nesting
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import bears_on_answer, is_ignored, shared_options, without_nulls

Json = dict[str, Any]
MOST_ANSWERS = 128  # to one request
_MOST_UNKNOWN = 100


class Exchange(ABC):
    """A stream is `opening`, any number of `events` and `heartbeat`s, and then `closing` or `failure`."""

    templated: ClassVar[bool] = True  # its prompts are conversations
    # Coding agents add fields with every release, so their APIs skip an unknown one unless it looks like a parameter.
    lenient: ClassVar[bool] = False

    def __init__(self, request: object) -> None:
        body = Fields(request)
        check_nesting(body.given, "the body")
        self.id, self.created = secrets.token_hex(12), int(time.time())
        self.model, self.streamed = body.get("model", str) or "", bool(body.get("stream", bool))
        self.prompts: list[Any] = []
        self.samples = 1  # for each prompt
        self.skipped: list[str] = []  # what was asked for and has no effect, for the log
        self.options = shared_options(body)
        self.read(body)
        self.options = without_nulls(self.options)
        if len(unread := [(path, name) for path, name in body.unread() if not is_ignored(path)]) > _MOST_UNKNOWN:
            raise InputError(f"the body has over {_MOST_UNKNOWN} unknown fields: send only the API's own")
        for path, name in unread:
            if not self.lenient or bears_on_answer(name):
                raise InputError(f"the parameter {path[:70]!r} is not supported: leave it out")
            self.skipped.append(f"the field {path}")
        if not 1 <= (count := self.samples * len(self.prompts)) <= MOST_ANSWERS:
            raise InputError(f"this asks for {count} answers, n for each prompt: ask for 1 to {MOST_ANSWERS}")

    def ask(self, llm: AsyncSwarm, stream: bool) -> Iterator[Any]:
        """An awaitable for each answer. A prompt's samples count their seeds up from the given one."""
        method: Any = llm.chat if self.templated else llm.generate
        seed = self.options.get("seed")
        for prompt in self.prompts:
            for sample in range(self.samples):
                own = {"seed": seed + sample} if type(seed) is int else {}
                yield method(prompt, stream=stream, **self.options | own)

    @abstractmethod
    def read(self, body: Fields) -> None:
        """Sets `prompts`, and adds to `options`."""

    @abstractmethod
    def reply(self, answers: Sequence[Answer]) -> Json: ...

    @abstractmethod
    def opening(self) -> Iterator[Json]: ...

    @abstractmethod
    def heartbeat(self) -> Iterator[Json]:
        """An event that adds nothing."""

    @abstractmethod
    def events(self, index: int, piece: Piece) -> Iterator[Json]: ...

    @abstractmethod
    def closing(self, answers: Sequence[Answer]) -> Iterator[Json | str]: ...

    def failure(self, error: Json) -> Iterator[Json]:
        """`error` is the body that would have gone with an error's status."""
        yield error
