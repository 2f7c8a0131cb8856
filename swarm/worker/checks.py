"""Kernels use raw pointers, so a Load's numbers must agree with each other before anything is sized by them."""

from collections.abc import Iterator

from swarm.errors import WorkerError
from swarm.model.description import Attention
from swarm.plan.units import matrices
from swarm.wire.messages import Load
from swarm_kernels.formats import FORMATS

_LARGEST_HEAD = 1024  # kernels keep a head on the stack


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
    yield all(gain.shape == (model.width,) for gain in load.gains.values()), "norms"
    yield set(load.formats.values()) <= FORMATS.keys(), "formats"
    shapes = matrices(model, share, load.formats).values()
    yield all(each.columns % FORMATS[each.format].block_columns == 0 for each in shapes), "formats"


def _is_possible(attention: Attention) -> bool:
    grouped = 0 < attention.kv_heads <= attention.heads and attention.heads % attention.kv_heads == 0
    return grouped and 0 < attention.head_size == 2 * len(attention.rope_frequencies) <= _LARGEST_HEAD


def _within(part: range, total: int) -> bool:
    return 0 <= part.start <= part.stop <= total
