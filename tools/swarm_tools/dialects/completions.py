"""OpenAI's /v1/completions: text to continue, with no template."""

from collections import Counter
from collections.abc import Iterator

from swarm import Answer, InputError, Piece
from swarm.generation.answers import Logprob
from swarm_tools.dialects.choices import Choices
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.fields import Fields


class Completions(Choices):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"
    templated = False

    def read(self, body: Fields) -> None:
        super().read(body)
        prompt = body.raw("prompt")
        self.prompts = prompt if isinstance(prompt, list) and prompt and type(prompt[0]) is not int else [prompt]
        if not all(isinstance(each, str) or _is_tokens(each) for each in self.prompts):
            raise InputError("the prompt is missing or is not text: give a string, token ids, or a list of either")
        self._echo, self._offsets = body.get("echo", bool), Counter[int]()
        top = None if body.raw("logprobs") is False else body.get("logprobs", int)
        self.options["logprobs"] = top
        plain = top is None and self.options.get("max_tokens") != 0 and all(isinstance(p, str) for p in self.prompts)
        if self._echo and not plain:  # scored tokens come with their text, which is how token ids are echoed
            self.options["prompt_logprobs"] = top or 0

    def whole(self, index: int, answer: Answer) -> Json:
        return self._text(index, answer)

    def opening(self) -> Iterator[Json]:
        return iter(())

    def heartbeat(self) -> Iterator[Json]:
        yield self.chunk(0, {"text": ""})

    def addition(self, index: int, piece: Piece) -> Json | None:
        addition = self._text(index, piece)
        return addition if any(addition.values()) or piece.answer else None

    def _text(self, index: int, part: Answer | Piece) -> Json:
        text, prompt = part.text, self.prompts[index // self.samples]
        if self._echo and index not in self._offsets:
            self._offsets[index] = 0
            spelled = b"".join(token.utf8 for token in part.prompt_logprobs).decode(errors="replace")
            text = (prompt if isinstance(prompt, str) else spelled) + text
        if "logprobs" not in self.options:
            return {"text": text}
        tokens = [*part.prompt_logprobs, *part.logprobs]
        logprobs = {
            "tokens": list(map(_spelling, tokens)),
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": list(map(_alternatives, tokens)),
            "text_offset": [self._advance(index, token) for token in tokens],
        }
        return {"text": text, "logprobs": logprobs}

    def _advance(self, index: int, token: Logprob) -> int:
        """Where the token starts, in characters."""
        start = self._offsets[index]
        self._offsets[index] += sum(byte >> 6 != 0b10 for byte in token.utf8)
        return start


def _is_tokens(prompt: object) -> bool:
    return isinstance(prompt, list) and bool(prompt) and all(type(token) is int for token in prompt)


def _spelling(token: Logprob) -> str:
    whole = token.text.encode() == token.utf8
    return token.text if whole else "bytes:" + "".join(f"\\x{byte:02x}" for byte in token.utf8)


def _alternatives(token: Logprob) -> Json | None:
    """The token itself is always among them. Of two that are spelled alike, the likelier stands."""
    if token.logprob is None:
        return None
    alternatives: Json = {}
    for each in *token.top, token:
        alternatives.setdefault(_spelling(each), each.logprob)
    return alternatives
