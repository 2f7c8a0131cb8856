from collections import defaultdict
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from swarm.model.description import Attention, FeedForward, Layer, Model, Rope
from swarm.plan.footprint import kv_bytes, read_bytes, weight_bytes
from swarm.plan.holdings import matrices
from swarm.plan.shares import tensor_stage, whole_share
from swarm.plan.units import unit_bytes, units
from swarm_kernels.backend import Capacity, Routing, padded

FORMATS = defaultdict(lambda: "q4_0")
NO_EXPERTS = st.none()
SPEEDS = st.lists(st.floats(0.01, 100), min_size=1, max_size=12)


@st.composite
def models(draw, routings=NO_EXPERTS):
    kv_heads, group, pairs = draw(st.integers(1, 4)), draw(st.integers(1, 4)), draw(st.integers(1, 40))
    sizes = st.integers(1, 700) | st.integers(8100, 8300)
    layer = Layer(
        Attention(kv_heads * group, kv_heads, 2 * pairs, 1.0, Rope((1.0,) * pairs)),
        FeedForward(draw(sizes), routing=draw(routings)),
    )
    return Model(draw(st.integers(1, 40)), draw(sizes), 128, 1e-5, (layer,))


def shares(model, speeds):
    return tensor_stage(model, range(1), range(len(speeds)), speeds).shares


def cuts(model, share):
    return [cut for unit in units(model, share) for cut in unit]


@given(models(), SPEEDS)
def test_each_weight_is_held_once_and_each_kv_head_by_its_readers(model, speeds):
    attention, hidden, width = model.layers[0].attention, model.layers[0].feed_forward.width, model.width
    queries, keys = attention.heads * attention.head_size, attention.kv_heads * attention.head_size
    shapes = {"0.query": (queries, width), "0.attention_output": (width, queries), "0.down": (width, hidden)}
    shapes |= {"0.gate": (hidden, width), "0.up": (hidden, width), "output": (model.vocabulary, width)}
    holders = {name: np.zeros(shape) for name, shape in shapes.items()}
    for share in shares(model, speeds):
        kv = {name: np.zeros((keys, width)) for name in ("0.key", "0.value")}
        for cut in cuts(model, share):
            (holders | kv)[cut.tensor][np.ix_(cut.rows, cut.columns)] += 1
        read = {head * attention.kv_heads // attention.heads for head in share.layers[0].heads}
        expected = np.isin(np.arange(keys) // attention.head_size, list(read))
        assert all((expected == counts.T).all() for counts in kv.values())
    assert all((counts == 1).all() for counts in holders.values())


@given(models(st.none() | st.builds(Routing, st.integers(1, 10), st.just(1))), SPEEDS)
def test_a_workers_units_fill_its_matrices_exactly(model, speeds):
    for share in shares(model, speeds):
        filled = {name: np.zeros((each.rows, each.columns)) for name, each in matrices(model, share, FORMATS).items()}
        for cut in cuts(model, share):
            rows, columns = np.arange(padded(len(cut.rows))), np.arange(padded(len(cut.columns)))
            filled[cut.matrix][np.ix_(cut.at_row + rows, cut.at_column + columns)] += 1
        assert all((counts == 1).all() for counts in filled.values())
        assert sum(unit_bytes(unit, FORMATS) for unit in units(model, share)) == weight_bytes(model, share, FORMATS)


@given(models(), SPEEDS)
def test_the_bounds_of_units_do_not_depend_on_the_split(model, speeds):
    def bounds(speeds):
        return {cut[:3] for share in shares(model, speeds) for cut in cuts(model, share)}

    assert bounds(speeds) == bounds([1])


def test_a_token_reads_only_its_experts_and_its_window():
    attention, experts = Attention(2, 1, 32, 1.0, Rope()), FeedForward(128, routing=Routing(32, 4))
    layers = Layer(attention, experts), Layer(replace(attention, window=100), FeedForward(128))
    model, formats = Model(64, 96, 4096, 1e-5, layers), defaultdict(lambda: "f16")
    share = whole_share(model)
    block, others = 3 * 128 * 64, 2 * (2 * 64 + 2 * 32) * 64 + 32 * 64 + 96 * 64  # attention, router, output
    assert weight_bytes(model, share, formats) == 2 * (33 * block + others)
    assert read_bytes(model, share, formats, 1000) == 2 * (5 * block + others + (1000 + 100) * 2 * 32)
    # Beside a whole context, the window's cache has 2 pages for a step's rows and 5 for 100 tokens across page ends.
    assert kv_bytes(model, share, Capacity(64, 1, 128, 4096, False, 100)) == 2 * (128 + 7) * 32 * 2 * 32
