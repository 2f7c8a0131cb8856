"""swarm-root bench"""

from typing import Annotated

from typer import Option

from swarm.errors import InputError
from swarm_nodes import terminal
from swarm_nodes.options import Json, Model, ModelOptions
from swarm_nodes.report import Phase, Report


def bench(
    model: Model,
    *,
    prompt_tokens: Annotated[int, Option(metavar="N", min=0, help="The prompt's length. 0 skips it.")] = 512,
    new_tokens: Annotated[int, Option(metavar="N", min=0, help="Tokens to decode. 0 skips them.")] = 128,
    depth: Annotated[int, Option(metavar="N", min=0, help="Tokens already in the KV cache as each part starts.")] = 0,
    streams: Annotated[int, Option(metavar="N", min=1, help="Sequences at once. Rates are their total.")] = 1,
    as_json: Json = False,
    options: ModelOptions,
) -> None:
    """Time a prompt and decoding on random tokens, as llama-bench does."""
    if not (prompt_tokens or new_tokens):
        raise InputError("there is nothing to time: raise --prompt-tokens or --new-tokens above 0")

    from swarm_nodes.loading import load

    with load(model, options) as llm:
        llm.time_steps(0, min(prompt_tokens, 32), min(new_tokens, 4), streams)
        llm.usage()  # keeps the warm-up out of the profile
        rates = llm.time_steps(depth, prompt_tokens, new_tokens, streams)
        cached = depth * (2 if new_tokens else 1)  # each part fills the KV cache anew
        prefill = Phase(prompt_tokens * streams, rates.prefill_tokens_per_second, cached * streams)
        report = Report.take(llm, prefill, Phase(new_tokens * streams, rates.decode_tokens_per_second))
    report.show()
    if as_json:
        terminal.write_json({"prompt_tokens": prompt_tokens} | report.figures())
    else:
        for name, phase in ("prompt", report.prefill), ("decoding", report.decode):
            if phase.tokens:
                terminal.write(f"{name}: {phase.tokens_per_second:.1f} tokens/s\n")
