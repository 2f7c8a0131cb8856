"""Kernels use raw pointers, so a Load's numbers must agree with each other before anything is sized by them."""

from collections.abc import Iterator
from dataclasses import replace

from swarm.errors import WorkerError
from swarm.model.description import Attention, FeedForward, Model
from swarm.model.weights import tensor_names
from swarm.plan.holdings import Formats, matrices, vector_sizes
from swarm.plan.plan import Share
from swarm.wire.messages import Load
from swarm_kernels.backend import ACTIVATIONS, LARGEST_HEAD, MOST_EXPERTS, MOST_TAPS
from swarm_kernels.formats import FORMATS


def check_load(load: Load) -> None:
    for sound, subject in _conditions(load):
        if not sound:
            raise WorkerError(f"got a job with impossible {subject}: install the same swarm on every device")


def _conditions(load: Load) -> Iterator[tuple[bool, str]]:
    """Each may rely on those before it."""
    model, share, capacity, ranks = load.model, load.share, load.capacity, range(len(load.peers))
    yield load.rank in ranks and all(rank in ranks and rank != load.rank for rank in load.dial), "ranks"
    yield set(load.headless) < set(ranks) and not (share.has_heads and load.rank in load.headless), "ranks"
    yield 0 < capacity.output_rows <= capacity.rows and capacity.pages > 0 and capacity.context > 0, "capacity"
    yield not capacity.step_rows, "capacity"
    yield (
        model.width > 0 and model.layer_embedding >= 0 and _within(share.vocabulary, model.vocabulary),
        "width or vocabulary",
    )
    yield bool(share.layers) and _within(share.layer_numbers, len(model.layers)), "layers"
    for number, mine in zip(share.layer_numbers, share.layers, strict=True):
        layer = model.layers[number]
        yield _is_possible(layer.attention) and _within(mine.heads, layer.attention.heads), "heads"
        yield layer.feed_forward.width > 0 and _within(mine.columns, layer.feed_forward.width), "columns"
        yield capacity.window >= 0 and layer.attention.window in (0, capacity.window), "windows"
        yield layer.feed_forward.activation in ACTIVATIONS, "activations"
        yield _has_possible_experts(layer.feed_forward, number, load.formats), "experts"
        if delta := layer.attention.delta:
            yield capacity.recurrent and 0 < delta.taps <= MOST_TAPS, "delta nets"
        yield _finds_its_keys(model, share, number), "shared keys"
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


def _has_possible_experts(block: FeedForward, number: int, formats: Formats) -> bool:
    if not (routing := block.routing):
        return not block.shared
    possible = 0 < routing.chosen <= routing.experts <= MOST_EXPERTS and (not block.shared or block.shared.width > 0)
    stacks = (tensor_names(number, role, routing.experts) for role in ("gate", "up", "down"))
    return possible and all(len(set(map(formats.get, names))) == 1 for names in stacks)


def _finds_its_keys(model: Model, share: Share, number: int) -> bool:
    """A layer may read only what an earlier one stores on this device, in the shape that it expects."""
    attention = model.layers[number].attention
    if (source := attention.kv_layer) is None:
        return True
    return (
        share.first_layer <= source < number
        and model.layers[source].attention == replace(attention, kv_layer=None)
        and share.layers[source - share.first_layer].heads == share.layers[number - share.first_layer].heads
    )


def _within(part: range, total: int) -> bool:
    return 0 <= part.start <= part.stop <= total
