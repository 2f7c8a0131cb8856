"""swarm-root run"""

from typing import Annotated

from typer import Argument

from swarm.errors import InputError
from swarm_nodes import terminal
from swarm_nodes.options import Json, Model, ModelOptions, Raw, SamplingOptions, TemplateOptions


def run(
    model: Model,
    prompt: Annotated[str, Argument(metavar="PROMPT", show_default=False, help="Piped input is appended.")] = "",
    *,
    raw: Raw = False,
    as_json: Json = False,
    template: TemplateOptions,
    sampling: SamplingOptions,
    options: ModelOptions,
) -> None:
    """Stream one answer."""
    template.check(raw)
    prompt = _with_piped_input(prompt)

    from swarm_nodes.loading import load
    from swarm_nodes.report import Report

    keywords = sampling.keywords()
    with load(model, options) as llm:
        if raw:
            pieces = llm.generate(prompt, stream=True, **keywords)
        else:
            messages = [*template.opening, {"role": "user", "content": prompt}]
            pieces = llm.chat(messages, stream=True, think=template.thinking, **keywords)
        for piece in pieces:
            if not as_json:
                terminal.write(piece.text)
        answer = piece.answer
        assert answer
        report = Report.of_answer(llm, answer)
    if as_json:
        keys = "text", "tokens", "finish_reason", "prompt_tokens"
        terminal.write_json({key: getattr(answer, key) for key in keys} | report.figures())
    else:
        terminal.write("\n")
    report.show()


def _with_piped_input(prompt: str) -> str:
    piped = "" if terminal.is_interactive() else "".join(terminal.input_lines()).removesuffix("\n")
    if not (prompt or piped):
        raise InputError("there is no prompt: give one after the model, or pipe one in")
    return "\n\n".join(filter(None, [prompt, piped]))
