"""A real checkpoint that recites given answers: each token decides the next, through the output matrix alone."""

import itertools
import json

import numpy as np

from support.tiny import CHAT_TEMPLATE, CONFIG, EOS_TOKEN, SPECIAL_TOKENS, random_weights, write_checkpoint

WIDTH = 320  # an axis for each token
TEMPLATE = CHAT_TEMPLATE + "{{ '<think></think>' if enable_thinking is false }}{{ messages[-1].content[-1] }}"


def write_reciter(folder, answers, template=TEMPLATE, **config_overrides):
    """`answers` has a list of tokens' texts for each last character of a prompt. A token that comes twice loops."""
    texts = dict.fromkeys(text for answer in answers.values() for text in answer)
    ids = dict(zip(texts, itertools.count(max(SPECIAL_TOKENS.values()) + 1)))
    following = {}
    for cue, answer in answers.items():
        for token, after in itertools.pairwise([ord(cue), *map(ids.get, answer), SPECIAL_TOKENS[EOS_TOKEN]]):
            following.setdefault(token, after)

    config = CONFIG | {"vocab_size": WIDTH, "hidden_size": WIDTH, "head_dim": 16, "tie_word_embeddings": False}
    config |= config_overrides
    weights = {name: np.full(each.shape, each.ndim == 1, "f4") for name, each in random_weights(config, 0).items()}
    weights["model.embed_tokens.weight"] = np.eye(WIDTH, dtype="f4")
    for token in range(WIDTH):
        weights["lm_head.weight"][following.get(token, SPECIAL_TOKENS[EOS_TOKEN]), token] = 4
    folder = write_checkpoint(folder, config, weights)

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    plain = tokenizer["added_tokens"][0] | {"special": False}
    tokenizer["added_tokens"] += [plain | {"id": token, "content": text} for text, token in ids.items()]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(template)
    return folder
