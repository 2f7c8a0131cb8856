"""What OpenAI's chat and text completions share: a list of choices, sent whole or a chunk at a time."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from swarm import Answer, Piece
from swarm_tools.dialects.exchange import Exchange, Json
from swarm_tools.dialects.fields import Fields
from swarm_tools.dialects.parameters import schema_of


class Choices(Exchange):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def read(self, body: Fields) -> None:
        self.samples = body.need("n", int) if "n" in body.given else 1
        self._with_usage = body.part("stream_options").get("include_usage", bool)
        schemas = schema_of(body.part("response_format")), body.get("json_schema", dict)
        if None not in schemas:
            raise body.unsupported("json_schema")
        self.options["schema"] = schemas[0] if schemas[1] is None else schemas[1]

    @abstractmethod
    def whole(self, index: int, answer: Answer) -> Json:
        """A choice's own keys."""

    @abstractmethod
    def addition(self, index: int, piece: Piece) -> Json | None:
        """The same for a chunk, or None if the piece adds nothing and is not the last."""

    def reply(self, answers: Sequence[Answer]) -> Json:
        choices = [_choice(index, self.whole(index, answer), answer) for index, answer in enumerate(answers)]
        return self._object(self.whole_object, choices) | {"usage": self._usage(answers), **_timings(answers[0])}

    def events(self, index: int, piece: Piece) -> Iterator[Json]:
        if addition := self.addition(index, piece):
            yield self.chunk(index, addition, piece.answer) | (_timings(piece.answer) if piece.answer else {})

    def closing(self, answers: Sequence[Answer]) -> Iterator[Json | str]:
        if self._with_usage:
            yield self._object(self.chunk_object, []) | {"usage": self._usage(answers)}
        yield "[DONE]"

    def chunk(self, index: int, addition: Json, answer: Answer | None = None) -> Json:
        return self._object(self.chunk_object, [_choice(index, addition, answer)])

    def _object(self, kind: str, choices: list[Json]) -> Json:
        identity = f"{self.id_prefix}-{self.id}"
        return {"id": identity, "object": kind, "created": self.created, "model": self.model, "choices": choices}

    def _usage(self, answers: Sequence[Answer]) -> Json:
        firsts = answers[:: self.samples]  # a prompt counts once
        read, written = sum(each.prompt_tokens for each in firsts), sum(len(each.tokens) for each in answers)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in firsts)},
            "completion_tokens_details": {"reasoning_tokens": sum(each.reasoning_tokens for each in answers)},
        }


def _choice(index: int, own: Json, answer: Answer | None) -> Json:
    return {"index": index, "logprobs": None, **own, "finish_reason": answer and answer.finish_reason}


def _timings(answer: Answer) -> Json:
    """As llama.cpp's server adds them."""
    timings = {
        "cache_n": answer.cached_tokens,
        "prompt_n": answer.prompt_tokens - answer.cached_tokens,
        "prompt_ms": 1000 * answer.prefill_seconds,
        "prompt_per_second": answer.prefill_tokens_per_second,
        "predicted_n": len(answer.tokens),
        "predicted_ms": 1000 * answer.decode_seconds,
        "predicted_per_second": answer.decode_tokens_per_second,
    }
    return {"timings": timings}
