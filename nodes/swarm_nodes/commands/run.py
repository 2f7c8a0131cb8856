"""swarm-root run"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from swarm.errors import InputError
from swarm.text.limits import LONGEST_SCHEMA, check_schema
from swarm_nodes import terminal
from swarm_nodes.options import Json, Model, ModelOptions, Raw, SamplingOptions, TemplateOptions

if TYPE_CHECKING:
    from swarm import Answer, Piece

_LONGEST_FILE_BYTES = 16 * LONGEST_SCHEMA  # with room for indentation


def run(
    model: Model,
    prompt: Annotated[str, Argument(metavar="PROMPT", show_default=False, help="Piped input is appended.")] = "",
    *,
    raw: Raw = False,
    schema: Annotated[Path | None, Option(metavar="FILE", help="Hold the answer to this JSON schema.")] = None,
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

    keywords = sampling.keywords() | {"schema": _read_schema(schema) if schema else None}
    with load(model, options) as llm:
        if raw:
            pieces = llm.generate(prompt, stream=True, **keywords)
        else:
            messages = [*template.opening, {"role": "user", "content": prompt}]
            pieces = llm.chat(messages, stream=True, think=template.thinking, **keywords)
        answer = list(pieces)[-1].answer if as_json else _show(pieces)
        assert answer
        report = Report.of_answer(llm, answer)
    if as_json:
        keys = "text", "reasoning", "tokens", "finish_reason", "prompt_tokens"
        terminal.write_json({key: getattr(answer, key) for key in keys} | report.figures())
    else:
        terminal.write("\n")
    report.show()


def _show(pieces: Iterable["Piece"]) -> "Answer | None":
    """Thinking goes to standard error, so that a pipe gets the answer alone."""
    thinking = False
    for piece in pieces:
        if piece.reasoning:
            terminal.say(piece.reasoning if thinking else f"Thinking: {piece.reasoning}", end="")
            thinking = True
        if thinking and (piece.text or piece.answer):
            terminal.say("\n")
            thinking = False
        terminal.write(piece.text)
    return piece.answer


def _read_schema(path: Path) -> Any:
    """Checked at once, so that a slip costs no download."""
    try:
        with path.open("rb") as file:
            content = file.read(_LONGEST_FILE_BYTES + 1)
        if len(content) > _LONGEST_FILE_BYTES:
            raise ValueError(f"it has more than {_LONGEST_FILE_BYTES:,} bytes")
        schema = json.loads(content)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the schema {path} ({error}): give a JSON file") from None
    check_schema(schema, f"the schema in {path}")
    return schema


def _with_piped_input(prompt: str) -> str:
    piped = "" if terminal.is_interactive() else "".join(terminal.input_lines()).removesuffix("\n")
    if not (prompt or piped):
        raise InputError("there is no prompt: give one after the model, or pipe one in")
    return "\n\n".join(filter(None, [prompt, piped]))
