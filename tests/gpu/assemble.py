"""Compiles the kernels that the start-up check uses, with no card, and prints what the assembler says of each."""

import json
import re
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

from swarm_kernels.backend import Capacity
from swarm_kernels.cuda import check, compiler
from swarm_kernels.cuda.backend import CudaBackend
from swarm_kernels.cuda.card import Launch
from swarm_kernels.cuda.simulator import SimulatedCard


class ListingCard(SimulatedCard):
    def prepare(self, calls):
        launches.update({compiler.name_of(each): each for each in calls if isinstance(each, Launch)})


def report(launch, capability, folder):
    ptx = compiler.to_ptx(launch, capability)
    (folder / "kernel.ptx").write_text(ptx)
    command = find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_{}{}".format(*capability), "kernel.ptx"
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    words = launch.kernel, *launch.constants.values()
    return {
        "name": " ".join(getattr(each, "__name__", str(each)) for each in words),
        "instructions": sorted(set(re.findall(r"^\t(?:@\S+ )?([a-z][\w.]+)", ptx, re.M))),
        "parameter_bits": list(map(int, re.findall(r"\.param \.\w(\d+) ", ptx))),
        "argument_bits": [32 if isinstance(each, float) else 64 for each in compiler.parameters(launch.arguments)],
        "is_loadable": compiler.name_of(launch).encode() in compiler.assemble(ptx, capability),
        **{
            name: int(re.search(rf"(\d+) (?:bytes )?{name}", log)[1]) for name in ("registers", "stack", "spill stores")
        },
    }


if __name__ == "__main__":
    major, minor, *subjects = sys.argv[1:]  # formats, or "operations"
    ListingCard.capability = int(major), int(minor)
    launches, backend = {}, CudaBackend(ListingCard())
    for work in chain(*(check.OPERATIONS if each == "operations" else [check.product(each)] for each in subjects)):
        ops = backend.record(4096, Capacity(128, 128, 8, 256, False, recurrent=True), 0, 2)
        ops.finish(ops.all_reduce(work(backend, ops, ops.inputs())))
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps([report(each, ListingCard.capability, Path(folder)) for each in launches.values()]))
