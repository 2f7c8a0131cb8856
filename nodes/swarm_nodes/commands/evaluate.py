"""swarm-root eval"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Option

from swarm_nodes import terminal
from swarm_nodes.options import Json, Model, ModelOptions
from swarm_nodes.report import Phase, Report


def evaluate(
    model: Model,
    text_file: Annotated[Path, Argument(metavar="TEXT_FILE", help="UTF-8 text of at least 512 tokens.")],
    *,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="Compare with this model, run unquantized on this machine.")
    ] = None,
    chunks: Annotated[int | None, Option(metavar="N", min=1, help="Score only the first N chunks of 512.")] = None,
    as_json: Json = False,
    options: ModelOptions,
) -> None:
    """Measure perplexity, and KL divergence from another model."""
    from rich.progress import MofNCompleteColumn

    from swarm_nodes.bars import bars
    from swarm_nodes.loading import load
    from swarm_tools import evaluation

    text = evaluation.read_text(text_file)
    options = replace(options, context=evaluation.CHUNK_TOKENS) if options.context is None else options
    with ExitStack() as cleanup:
        llm = cleanup.enter_context(load(model, options))
        tokens, baseline = evaluation.cut_chunks(llm.text, text)[:chunks], None
        if against is not None:  # on this machine, since a worker holds one model at a time
            here = replace(options, workers=None if options.local else "local", ray=None, ray_workers=None)
            baseline = cleanup.enter_context(
                load(against, replace(here, quant="none", replicas=None, draft=None, profile=False))
            )
            evaluation.check_same_vocabulary(llm, baseline, tokens)
        with bars(MofNCompleteColumn()) as progress:
            started = perf_counter()
            quality = evaluation.evaluate(llm, progress.track(tokens, description="Scoring chunks"), baseline)
        count = len(tokens) * evaluation.CHUNK_TOKENS
        report = Report.take(llm, Phase(count, count / (perf_counter() - started)), Phase())
    report.show()
    weight_bytes = sum(device.weight_bytes for device in report.devices)
    if as_json:
        terminal.write_json(vars(quality) | {"weight_bytes": weight_bytes, "devices": report.figures()["devices"]})
        return
    terminal.write(f"perplexity: {quality.perplexity:.4f} over {quality.scored_tokens} tokens\n")
    if against is not None:
        terminal.write(f"KL divergence: {quality.kl_divergence:.6f}\nsame top token: {quality.same_top_token:.2%}\n")
