"""The request behind `generate` and `chat`. All its state moves on only when a token is accepted."""

from collections.abc import Collection, Iterator
from time import perf_counter

from swarm.errors import InputError
from swarm.generation.answers import Answer, FinishReason, Logprob, Piece
from swarm.generation.candidates import Candidates, Want
from swarm.generation.logprobs import logprob
from swarm.generation.requests import Drawing
from swarm.generation.sampling import Sampler
from swarm.text.reply import Delta, Reply, whole_calls
from swarm.text.turn import Turn


class Completion(Drawing[Piece]):
    def __init__(
        self,
        turn: Turn,
        sampler: Sampler,
        reply: Reply,
        end_tokens: Collection[int],
        max_tokens: int,
        thinking_budget: int | None = None,
        prompt_alternatives: int | None = None,
    ) -> None:
        super().__init__(turn.tokens, sampler)
        self._reply, self._end_tokens, self._spelling = reply, end_tokens, turn.text.spelling
        self._prompt_tokens, self._max_tokens = len(turn.tokens), max_tokens
        self._thinking_budget, self._closer = thinking_budget, tuple(turn.thinking_closer if thinking_budget else ())
        self._prompt_alternatives, self._prompt_logprobs = prompt_alternatives, list[Logprob]()
        if prompt_alternatives is not None:
            self._prompt_logprobs.append(Logprob(turn.tokens[0], self._spelling(turn.tokens[0]), None))
        self._deltas: list[Delta] = []
        self._logprobs: list[Logprob] = []
        self._started = self._first_token_at = perf_counter()
        self._found_cached = 0
        self.restart()

    @property
    def draft_room(self) -> int:
        return self._max_tokens - len(self._deltas) - 1 if self._deltas else 0

    def restart(self) -> None:
        super().restart()
        if self._scores_prompt:
            self.next_output = len(self._prompt_logprobs) - 1

    def wants(self, end: int, outputs: int, draft: tuple[int, ...]) -> Iterator[Want]:
        for position in range(end - outputs + 1, min(end + 1, self._prompt_tokens)):
            yield Want(1, only=self.tokens[position], alternatives=self._prompt_alternatives)
        if end >= self._prompt_tokens:
            yield from self.sampler.wants(draft)

    def note(self, parts: tuple[Candidates, ...]) -> bool:
        if scores := self._scores_prompt:
            token = self.tokens[len(self._prompt_logprobs)]
            self._prompt_logprobs.append(logprob(token, parts, self._prompt_alternatives or 0, self._spelling))
        return scores

    def accept(self, token: int) -> None:
        sampler, reply, is_first = self.sampler, self._reply, not self._deltas
        if is_first:
            self._first_token_at, self._found_cached = perf_counter(), self.cached_tokens
        if not self._max_tokens:
            return self._send(Piece("", None, self._answer("length"), prompt_logprobs=self._prompt_logprobs))
        if sampler.guide and sampler.guide.failure:
            return self.end(InputError(f"the schema is too hard to follow ({sampler.guide.failure}): simplify it"))
        self.tokens.append(token)
        if token not in self._end_tokens:
            reply.push(token)
        if reason := self._finish_reason(token):
            reply.finish()
        self._keep_thinking_budget()
        self._deltas.append(delta := reply.take())
        count = sampler.alternatives
        logprobs = [] if count is None else [logprob(token, sampler.drawn_from, count, self._spelling)]
        self._logprobs += logprobs
        answer, of_prompt = self._answer(reason) if reason else None, self._prompt_logprobs if is_first else []
        return self._send(Piece(delta.text, token, answer, delta.reasoning, delta.tool_calls, logprobs, of_prompt))

    @property
    def _scores_prompt(self) -> bool:
        return 0 < len(self._prompt_logprobs) < self._prompt_tokens

    def _keep_thinking_budget(self) -> None:
        reply, budget = self._reply, self._thinking_budget
        if budget and reply.thinking and reply.reasoning_tokens >= budget and reply.is_settled:
            self.sampler.forced = self.sampler.forced or self._closer

    def _finish_reason(self, token: int) -> FinishReason | None:
        guide = self.sampler.guide
        if token in self._end_tokens or self._reply.done or (guide and guide.allowed is None):
            return "stop"
        return "length" if len(self.tokens) - self._prompt_tokens == self._max_tokens else None

    def _answer(self, reason: FinishReason) -> Answer:
        calls, stop = whole_calls([each for delta in self._deltas for each in delta.tool_calls]), self._reply.stops.met
        return Answer(
            "".join(delta.text for delta in self._deltas),
            self.tokens[self._prompt_tokens :],
            "stop" if stop else "tool_calls" if calls and reason == "stop" else reason,
            self._prompt_tokens,
            prefill_seconds=self._first_token_at - self._started,
            decode_seconds=perf_counter() - self._first_token_at,
            cached_tokens=self._found_cached,
            reasoning="".join(delta.reasoning for delta in self._deltas),
            reasoning_tokens=self._reply.reasoning_tokens,
            tool_calls=calls,
            stop_string=stop,
            logprobs=self._logprobs,
            prompt_logprobs=self._prompt_logprobs,
        )

    def _send(self, piece: Piece) -> None:
        self.emit(piece)
        if piece.answer:
            self.end()
