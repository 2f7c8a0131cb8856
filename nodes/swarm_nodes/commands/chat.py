"""swarm-root chat"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from swarm.errors import InputError
from swarm_nodes import terminal
from swarm_nodes.options import Model, ModelOptions, SamplingOptions, TemplateOptions
from swarm_nodes.program import complain
from swarm_nodes.report import Phase, Report

if TYPE_CHECKING:
    from swarm import Piece, Swarm


def chat(model: Model, *, template: TemplateOptions, sampling: SamplingOptions, options: ModelOptions) -> None:
    """Hold a conversation, a message to a line."""
    from swarm_nodes.loading import load

    keywords, history, refused = sampling.keywords(), template.opening, False
    with load(model, options) as llm:
        Report.take(llm, Phase(), Phase()).show_load()
        terminal.say("Ctrl-C stops an answer, /clear starts a new conversation, and Ctrl-D leaves.")
        for message in _messages():
            if message.strip() == "/clear":
                history = template.opening
                continue
            asked = [*history, {"role": "user", "content": message}]
            try:
                answer = _stream(llm, llm.chat(asked, stream=True, think=template.thinking, **keywords))
            except InputError as error:
                complain(f"{error} (the conversation is kept without this message, and /clear starts a new one)")
                refused = True
            else:
                history = [*asked, {"role": "assistant", "content": answer}]
    if refused:
        raise typer.Exit(1)


def _messages() -> Iterator[str]:
    lines, cue = terminal.input_lines(), "\n> " if terminal.is_interactive() else ""
    while True:
        terminal.say(cue, end="")
        if not (line := next(lines, "")):
            return
        if line.strip():
            yield line.removesuffix("\n")


def _stream(llm: "Swarm", pieces: Iterator["Piece"]) -> str:
    """Shows an answer and returns it, or as much of it as came before Ctrl-C."""
    text = ""
    try:
        for piece in pieces:
            text += piece.text
            terminal.write(piece.text)
            if piece.answer:
                terminal.write("\n")
                Report.of_answer(llm, piece.answer).show_speed()
    except KeyboardInterrupt:
        terminal.write("\n")
        terminal.say("Stopped.")
        llm.usage()  # keeps this answer's time out of the next one's profile
    return text
