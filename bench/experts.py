"""A mixture of experts: granite-3.1-1b-a400m-instruct. Its limit counts only the experts that a token chooses."""

from collections.abc import Iterator

from bench.lab import Lab, Row
from bench.llama import Work
from bench.speed import compare


def experts(lab: Lab) -> Iterator[Row]:
    works = {"Granite 1B with experts, prompt of 512": Work(512), "Granite 1B with experts, decoding": Work(0, 128)}
    yield from compare(lab, lab.gguf("granite"), works)
