"""What the Responses and Messages APIs share: an answer is a row of blocks, each opened, added to and closed."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from swarm import Answer, InputError, Piece
from swarm.generation.answers import Logprob
from swarm_tools.dialects.exchange import Exchange, Json
from swarm_tools.dialects.fields import Fields

_TEXT_TYPES = "text", "input_text", "output_text", "reasoning_text", "summary_text"


@dataclass
class Block:
    kind: Literal["reasoning", "text", "call"]
    text: str  # of a call, its arguments
    call_id: str = ""
    name: str = ""
    logprobs: list[Logprob] = field(default_factory=list)
    cut_short: bool = False


class Blocks(Exchange):
    lenient = True

    def __init__(self, request: object) -> None:
        self.blocks: list[Block] = []
        self._unplaced: list[Logprob] = []  # of tokens whose text is still undecided
        super().__init__(request)

    @abstractmethod
    def whole(self, answer: Answer) -> Json:
        """The reply, from `blocks`."""

    @abstractmethod
    def opened(self, index: int, block: Block) -> Iterator[Json]: ...

    @abstractmethod
    def grown(self, index: int, addition: Block) -> Iterator[Json]: ...

    @abstractmethod
    def closed(self, index: int, block: Block) -> Iterator[Json]: ...

    @abstractmethod
    def ended(self, answer: Answer) -> Iterator[Json]: ...

    def reply(self, answers: Sequence[Answer]) -> Json:
        self.blocks = _blocks(answers[0], answers[0].logprobs)
        self._note_ending(answers[0])
        return self.whole(answers[0])

    def events(self, index: int, piece: Piece) -> Iterator[Json]:
        self._unplaced += piece.logprobs
        for addition in _blocks(piece, self._unplaced):
            self._unplaced = []
            yield from self.add(addition)

    def add(self, addition: Block) -> Iterator[Json]:
        if addition.name or not self.blocks or addition.kind != self.blocks[-1].kind:
            yield from self._close()
            self.blocks.append(Block(addition.kind, "", addition.call_id, addition.name))
            yield from self.opened(len(self.blocks) - 1, self.blocks[-1])
        self.blocks[-1].text += addition.text
        self.blocks[-1].logprobs += addition.logprobs
        yield from self.grown(len(self.blocks) - 1, addition)

    def closing(self, answers: Sequence[Answer]) -> Iterator[Json]:
        self._note_ending(answers[0])
        yield from self._close()
        yield from self.ended(answers[0])

    def _note_ending(self, answer: Answer) -> None:
        if self.blocks:
            self.blocks[-1].cut_short = answer.finish_reason == "length"

    def _close(self) -> Iterator[Json]:
        if self.blocks:
            yield from self.closed(len(self.blocks) - 1, self.blocks[-1])


def _blocks(part: Answer | Piece, logprobs: list[Logprob]) -> list[Block]:
    said = Block("reasoning", part.reasoning), Block("text", part.text, logprobs=logprobs)
    calls = [Block("call", call.arguments, call.id or "", call.name or "") for call in part.tool_calls]
    ending = [call for call in calls if not call.name]  # a token may finish a call and then go on with text
    return ending + [block for block in said if block.text] + calls[len(ending) :]


def refuse_state(holder: Fields, *names: str) -> None:
    for name, value in holder.pick(*names).items():
        if value:
            raise InputError(f"this server stores nothing: leave {name} out, and send the whole conversation")


def text_part(block: Fields, *, from_tool: bool = False) -> Json:
    """A picture from a tool is only mentioned: an agent cannot take it back, so a refusal would end its session."""
    if (kind := block.need("type", str)) in _TEXT_TYPES:
        return {"type": "text", "text": block.need("text", str)}
    if not from_tool:
        raise block.unsupported("type")
    return {"type": "text", "text": f"[{kind} left out: this model reads only text]"}
