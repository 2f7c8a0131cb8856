"""swarm-root chat"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import typer

from swarm.errors import InputError
from swarm_nodes import terminal
from swarm_nodes.options import Model, ModelOptions, SamplingOptions, TemplateOptions
from swarm_nodes.program import complain
from swarm_nodes.report import Phase, Report

if TYPE_CHECKING:
    from swarm import Piece, Swarm

Turns = list[dict[str, str]]


def chat(model: Model, *, template: TemplateOptions, sampling: SamplingOptions, options: ModelOptions) -> None:
    """Hold a conversation."""
    from swarm_nodes.editor import typed_messages
    from swarm_nodes.loading import load

    keywords, refused = sampling.keywords(), False
    turns: Turns = []
    with load(model, options) as llm:
        Report.take(llm, Phase(), Phase()).show_load()
        for line in typed_messages() if terminal.is_interactive() else terminal.input_lines():
            if line.strip() == "/clear":
                turns = []
            elif line.strip():
                try:
                    asked = _recent(llm, template, [*turns, {"role": "user", "content": line.removesuffix("\n")}])
                    pieces = llm.chat([*template.opening, *asked], stream=True, think=template.thinking, **keywords)
                    if len(asked) <= len(turns):
                        terminal.say("The context is filling: the model no longer sees the oldest messages.")
                    turns = [*asked, {"role": "assistant", "content": _show(llm, pieces)}]
                except InputError as error:
                    complain(f"{error} (the conversation is kept without this message)")
                    refused = True
    if refused:
        raise typer.Exit(1)


def _recent(llm: "Swarm", template: TemplateOptions, turns: Turns) -> Turns:
    """The turns that leave room for an answer. It drops many at once, since each drop has the rest read again."""

    def fill(first: int) -> float:
        return len(llm.text.encode_chat([*template.opening, *turns[first:]])) / llm.plan.context

    if fill(0) <= 3 / 4:
        return turns
    return turns[2 * bisect_left(range(len(turns) // 2), True, key=lambda dropped: fill(2 * dropped) <= 1 / 2) :]


def _show(llm: "Swarm", pieces: Iterator["Piece"]) -> str:
    """Shows an answer and returns it, or as much of it as came before Ctrl-C."""
    from swarm_nodes.answer_view import AnswerView

    texts = []
    try:
        with closing(AnswerView()) as view:
            for piece in pieces:
                texts.append(piece.text)
                view.add(piece.reasoning, piece.text)
    except KeyboardInterrupt:
        terminal.say("Stopped.")
        llm.usage()  # keeps this answer's time out of the next one's profile
    else:
        assert piece.answer
        if piece.answer.prompt_tokens + len(piece.answer.tokens) >= llm.plan.context:
            terminal.say(f"The answer filled the context of {llm.plan.context} tokens, and was cut short.")
        Report.of_answer(llm, piece.answer).show_speed()
    return "".join(texts)
