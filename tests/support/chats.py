"""Small chat templates, one for each format of tool calls, and a tokenizer that cuts text wherever a test likes."""

import re

from tokenizers import AddedToken

from swarm.text.text import Text
from swarm.text.tokenizer import ESCAPE
from swarm.text.turn import ChatOptions, chat_turn


def chat_tokens(text, messages):
    return chat_turn(text, messages, ChatOptions()).tokens


def template(calls, opening="<|im_start|>assistant\n", tools="tools"):
    """`calls` shows the list `m.tool_calls`."""
    return (
        "{% if TOOLS %}Tools: {{ TOOLS | tojson }}{% endif %}".replace("TOOLS", tools)
        + "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% if m.tool_calls %}"
        + calls
        + "{% endif %}<|im_end|>{% endfor %}"
        + opening
    )


def each(call):
    return "{% for call in m.tool_calls %}{% set f = call.function %}" + call + "{% endfor %}"


TEMPLATES = {
    "hermes": template(each("<tool_call>\n{{ f | tojson }}\n</tool_call>")) + "{# <think> #}",
    "qwen": template(
        each(
            "<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments.items() %}"
            "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
        )
    ),
    "llama": template(
        "{% if m.tool_calls[1:] %}{{ raise_exception('One call at a time') }}{% endif %}"
        + each('{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }} }')
    ),
    "mistral-list": template("[TOOL_CALLS]{{ m.tool_calls | map(attribute='function') | list | tojson }}"),
    "mistral": template(
        each(
            "{% if call.id | length != 9 %}{{ raise_exception('An id has nine characters') }}{% endif %}"
            "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}"
        )
    ),
    "granite": "Answer with <|tool_call|> and a list. " + template(""),
    "gemma": template(each("<|tool_call>call:{{ f.name }}{{ f.arguments }}<tool_call|>")) + "{# <|channel>thought #}",
    "harmony": template(each(" to=functions.{{ f.name }}<|message|>{{ f.arguments | tojson }}"), "<|start|>assistant")
    + "{# <|channel|>analysis<|message|> #}",
}
MARKERS = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "<|tool_call|>"),
    *("<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>", "<|python_tag|>"),
    *("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>"),
]
END = 256


class CuttingTokenizer:
    """Bytes, then special tokens, then the tokens that `cut` has made up."""

    prefixes_space = False

    def __init__(self, special):
        self.added = {token: AddedToken(text, special=True) for token, text in enumerate(special, start=END)}
        self.pieces = [bytes([byte]) for byte in range(END)] + [b""] * len(special)
        self._ids = {token.content: id_ for id_, token in self.added.items()}
        self._special = re.compile("({})".format("|".join(map(re.escape, special))))

    def encode(self, text, framed=False):
        return self.cut(text, lambda: 1)

    def cut(self, text, size):
        tokens = []
        for part in self._special.split(text):
            data = b"" if part in self._ids else part.replace(ESCAPE, "").encode()
            tokens += [self._ids[part]] if part in self._ids else []
            while data:
                piece, data = data[: (count := size())], data[count:]
                self.pieces += [] if piece in self.pieces else [piece]
                tokens.append(self.pieces.index(piece))
        return tokens

    def token_bytes(self, token):
        return self.pieces[token] if token < len(self.pieces) else b""


def text_of(source, special=True):
    """With the markers as special tokens, or as plain text."""
    tokenizer = CuttingTokenizer(["<|im_end|>", "<|im_start|>", *(MARKERS if special else ())])
    return Text(tokenizer, {"default": TEMPLATES.get(source, source)}, {}, frozenset([END]), {})


def tool(name, strict=False, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": parameters, "strict": strict}}


def read(turn, tokens, stop=None):
    """The deltas of each token, and of the end."""
    reply, deltas = turn.reply(stop, seed=0), []
    for token in tokens:
        reply.push(token)
        deltas.append(reply.take())
        if reply.done:
            break
    reply.finish()
    return [*deltas, reply.take()]
