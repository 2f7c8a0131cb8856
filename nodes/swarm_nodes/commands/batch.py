"""swarm-root batch"""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Literal

from typer import Argument, Option

from swarm_nodes import terminal
from swarm_nodes.options import Model, ModelOptions, Raw, SamplingOptions, TemplateOptions
from swarm_nodes.report import Phase, Report


def batch(
    model: Model,
    file: Annotated[Path, Argument(metavar="FILE", help="JSON Lines, CSV with a prompt column, or a prompt per line.")],
    *,
    out: Annotated[Path, Option("-o", "--output", metavar="OUT", help="JSON Lines. Run again to resume it.")],
    file_format: Annotated[
        Literal["jsonl", "csv", "lines"] | None, Option("--format", help="What FILE is, if its suffix does not say.")
    ] = None,
    raw: Raw = False,
    template: TemplateOptions,
    sampling: SamplingOptions,
    options: ModelOptions,
) -> None:
    """Answer a file of prompts."""
    template.check(raw)

    import asyncio

    from rich.progress import MofNCompleteColumn

    from swarm_nodes.bars import bars
    from swarm_nodes.loading import load
    from swarm_tools.batch.job import Job
    from swarm_tools.batch.output import open_output
    from swarm_tools.batch.questions import Defaults
    from swarm_tools.batch.source import Source

    defaults, source = Defaults(sampling.keywords(), template.system, template.thinking, raw), Source(file, file_format)
    for warning in source.warnings.values():
        terminal.say(f"Warning: {warning}")
    with open_output(out, source) as output:
        job = Job(source, output, defaults, {"quant": options.quant, "context": options.context})
        with load(model, options, replicas="auto") as llm:
            job.resume(llm)
            started = perf_counter()
            with bars(MofNCompleteColumn()) as progress:
                bar = progress.add_task("Answering rows", total=source.count, completed=output.rows)
                asyncio.run(job.run(llm, lambda: progress.advance(bar)))
            seconds = perf_counter() - started
            report = Report.take(llm, *(Phase(count, count / seconds) for count in (job.prompt_tokens, job.new_tokens)))
    report.show()
    terminal.say(f"{out} has all {output.rows} rows, {output.errors} of them with an error.")
