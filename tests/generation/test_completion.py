"""An answer's state, as tokens are accepted."""

import numpy as np

from support.chats import text_of, tool
from swarm.generation.candidates import select
from swarm.generation.completion import Completion
from swarm.generation.sampling import Sampler, Sampling
from swarm.text.turn import ChatOptions, chat_turn


def test_a_spent_budget_also_closes_a_later_thought():
    text = text_of("gemma", special=True)
    turn = chat_turn(text, [{"role": "user", "content": "Hi"}], ChatOptions(tools=[tool("now")]))
    sampler = Sampler(Sampling(temperature=0), turn.tokens, 1000)
    completion = Completion(turn, sampler, turn.reply(None, 0), (), max_tokens=100, thinking_budget=3)

    def write(wish):
        token = sampler.draw([select(np.eye(1, 1000, wish, np.float32)[0], 0, sampler.want())])
        completion.accept(token)

    for _ in range(2):
        for token in text.encode_markup("<|channel>thought"):
            write(token)
        for token in text.encode_markup("a") * 30:
            write(token)
    assert b"".join(map(text.spelling, completion.tokens[len(turn.tokens) :])).count(b"<channel|>") == 2
