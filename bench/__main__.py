"""python -m bench LLAMA_CPP_PROGRAMS MODELS [GROUP...]"""

import os
import re
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from bench import batching, experts, families, formats, interfaces, loading, push, quality, serving, speed, unequal
from bench.chart import draw
from bench.lab import Lab, Row
from swarm.worker.settings import chosen_isa

GROUPS = {
    "alone": speed.alone,
    "deep": speed.deep,
    "small": speed.small,
    "workers": speed.workers,
    "lengths": speed.lengths,
    "shapes": speed.shapes,
    "experts": experts.experts,
    "families": families.families,
    "whole-families": families.whole_families,
    "types": formats.types,
    "q4": formats.own_q4,
    "streams": batching.streams,
    "replicas": batching.replicas,
    "speculation": batching.speculation,
    "draft-model": batching.draft_model,
    "delayed-speculation": batching.delayed_speculation,
    "http": serving.http,
    "crowd": serving.crowd,
    "interfaces": interfaces.interfaces,
    "first-load": loading.first_load,
    "second-start": loading.second_start,
    "memory": loading.memory,
    "push": push.push,
    "second-core": unequal.whole_core,
    "half-core": unequal.half_core,
    "unequal": unequal.unequal,
    "quality": quality.divergence,
}
_CHARTED = "alone", "deep", "small", "workers"


def _table_line(row: Row) -> str:
    ours, theirs = (
        "" if value is None else f"{value:.4f}" if value < 0.5 else f"{value:.{2 if value < 10 else 1}f}"
        for value in (row.ours, row.theirs)
    )
    return f"| {row.work} | {row.unit} | {ours} | {theirs} | {f'{row.ratio:.2f}' if row.ratio else ''} | {row.note} |"


def main() -> None:
    parser = ArgumentParser(description="Runs swarm beside llama.cpp, and prints a Markdown table.")
    parser.add_argument("programs", type=Path, help="the folder with llama-bench, ggml-rpc-server and the others")
    parser.add_argument("models", type=Path, help="the folder with the models; see docs/performance.md")
    parser.add_argument("groups", nargs="*", help=f"by default all of: {', '.join(GROUPS)}")
    parser.add_argument("--converter", help="the command that runs llama.cpp's convert_hf_to_gguf.py")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="where to draw the chart, such as docs/speed.svg")
    given = parser.parse_args()
    if unknown := set(given.groups) - GROUPS.keys():
        parser.error(f"there is no group {min(unknown)}")
    cores = sorted(os.sched_getaffinity(0))[: given.cores]
    os.sched_setaffinity(0, cores)
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    machine, charted = f"{len(cores)} cores of {cpu[0]} ({chosen_isa()})", []
    print(f"{machine}\n\n| work | unit | swarm | llama.cpp | ratio | |\n|---|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SWARM_HOME"] = scratch
        lab = Lab(given.programs, given.models, given.converter, Path(scratch), given.repeats, cores)
        for group in given.groups or GROUPS:
            for row in GROUPS[group](lab):
                print(_table_line(row), flush=True)
                charted += [row] * (group in _CHARTED)
    if given.chart:
        draw(charted, machine, given.chart)


main()
