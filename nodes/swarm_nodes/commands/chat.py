"""swarm-root chat"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import typer

from swarm.errors import InputError, WorkerError
from swarm_nodes import terminal
from swarm_nodes.options import Model, ModelOptions, SamplingOptions, TemplateOptions
from swarm_nodes.program import complain
from swarm_nodes.report import Phase, Report

if TYPE_CHECKING:
    from swarm import Swarm

Turns = list[dict[str, str]]


def chat(model: Model, *, template: TemplateOptions, sampling: SamplingOptions, options: ModelOptions) -> None:
    """Hold a conversation."""
    from swarm_nodes.loading import load

    keywords, refused = sampling.keywords() | {"think": template.thinking}, False
    turns: Turns = []
    with load(model, options) as llm:
        Report.take(llm, Phase(), Phase()).show_load()
        for message in _messages():
            if message.strip() == "/clear":
                turns = []
            elif message.strip():
                try:
                    asked = _recent(llm, template, [*turns, {"role": "user", "content": message}])
                    answer = _answer(llm, [*template.opening, *asked], keywords)
                except (InputError, WorkerError) as error:
                    complain(f"{error} (the conversation is kept without this message)")
                    refused = True
                    continue
                if len(asked) <= len(turns):
                    terminal.say("The context is filling: the model no longer sees the oldest messages.")
                turns = [*asked, {"role": "assistant", "content": answer}]
    if refused:
        raise typer.Exit(1)


def _messages() -> Iterator[str]:
    if not terminal.is_interactive():
        return (line.removesuffix("\n") for line in terminal.input_lines())
    from swarm_nodes.editor import typed_messages

    return typed_messages()


def _recent(llm: "Swarm", template: TemplateOptions, turns: Turns) -> Turns:
    """The turns that leave room for an answer. It drops many at once, since each drop has the rest read again."""

    def fill(dropped: int) -> float:
        return llm.count_tokens([*template.opening, *turns[2 * dropped :]], think=template.thinking) / llm.plan.context

    if fill(0) <= 3 / 4:
        return turns
    return turns[2 * bisect_left(range(len(turns) // 2), True, key=lambda dropped: fill(dropped) <= 1 / 2) :]


def _answer(llm: "Swarm", messages: Turns, keywords: dict[str, Any]) -> str:
    """Shows an answer and returns it, or as much of it as came before Ctrl-C."""
    from swarm_nodes.answer_view import AnswerView

    texts = []
    try:
        with closing(AnswerView()) as view:
            for piece in llm.chat(messages, stream=True, **keywords):  # leaving the loop cancels the request
                texts.append(piece.text)
                view.add(piece.reasoning, piece.text)
        assert piece.answer
        if piece.answer.prompt_tokens + len(piece.answer.tokens) >= llm.plan.context:
            terminal.say(f"The answer filled the context of {llm.plan.context} tokens, and was cut short.")
        Report.of_answer(llm, piece.answer).show_speed()
    except KeyboardInterrupt:
        with suppress(KeyboardInterrupt):
            terminal.say("Stopped.")
            llm.usage()  # keeps this answer's time out of the next one's profile
    return "".join(texts)
