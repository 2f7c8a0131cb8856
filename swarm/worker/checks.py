"""Kernels use raw pointers, so a Load's numbers must agree with each other before anything is sized by them."""

from collections.abc import Iterator

from swarm.errors import WorkerError
from swarm.model.description import Attention, Layer
from swarm.plan.units import FEED_FORWARD, Formats, matrices, vector_sizes
from swarm.wire.messages import Load
from swarm_kernels.backend import ACTIVATIONS, LARGEST_HEAD, MOST_EXPERTS
from swarm_kernels.formats import FORMATS


def check_load(load: Load) -> None:
    for sound, subject in _conditions(load):
        if not sound:
            raise WorkerError(f"got a job with impossible {subject}: install the same swarm on every device")


def _conditions(load: Load) -> Iterator[tuple[bool, str]]:
    """Each may rely on those before it."""
    model, share, capacity, ranks = load.model, load.share, load.capacity, range(len(load.peers))
    yield load.rank in ranks and all(rank in ranks and rank != load.rank for rank in load.dial), "ranks"
    yield 0 < capacity.output_rows <= capacity.rows and capacity.pages > 0 and capacity.context > 0, "capacity"
    yield model.width > 0 and _within(share.vocabulary, model.vocabulary), "width or vocabulary"
    yield bool(share.layers) and _within(share.layer_numbers, len(model.layers)), "layers"
    for number, mine in zip(share.layer_numbers, share.layers, strict=True):
        layer = model.layers[number]
        yield _is_possible(layer.attention) and _within(mine.heads, layer.attention.heads), "heads"
        yield _within(mine.columns, layer.feed_forward.width), "columns"
        yield capacity.window >= 0 and layer.attention.window in (0, capacity.window), "windows"
        yield layer.feed_forward.activation in ACTIVATIONS, "activations"
        yield _has_possible_experts(layer, number, load.formats), "experts"
    shapes_of_vectors = {name: (size,) for name, size in vector_sizes(model, share).items()}
    yield {name: vector.shape for name, vector in load.vectors.items()} == shapes_of_vectors, "norms or biases"
    yield set(load.formats.values()) <= FORMATS.keys(), "formats"
    shapes = matrices(model, share, load.formats).values()
    yield all(each.columns % FORMATS[each.format].block_columns == 0 for each in shapes), "formats"


def _is_possible(attention: Attention) -> bool:
    grouped = 0 < attention.kv_heads <= attention.heads and attention.heads % attention.kv_heads == 0
    rope, pairs = attention.rope, len(attention.rope.frequencies)
    turnable = 2 * pairs <= attention.head_size and len(rope.long_frequencies) in (0, pairs)
    return grouped and turnable and 0 < attention.head_size <= LARGEST_HEAD


def _has_possible_experts(layer: Layer, number: int, formats: Formats) -> bool:
    if not (routing := layer.feed_forward.routing):
        return True
    return 0 < routing.chosen <= routing.experts <= MOST_EXPERTS and all(
        name not in layer.biased and len({formats.get(f"{number}.{n}.{name}") for n in range(routing.experts)}) == 1
        for name in FEED_FORWARD
    )


def _within(part: range, total: int) -> bool:
    return 0 <= part.start <= part.stop <= total
