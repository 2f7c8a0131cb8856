"""Units: the pieces that weights are cut into, pushed as and cached as. The model alone fixes their bounds.

The root and a worker both derive a share's units from here. A worker's matrix is its units end to end. Its parts of a
layer's experts lie one below the other, so that the tensors N.0.gate, N.1.gate and so on make the matrix N.gate.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm.model.description import Model
from swarm.model.weights import Matrix, layer_matrices, tensor_names
from swarm.plan.holdings import Formats, Holding, blocks, holdings
from swarm.plan.plan import Share
from swarm_kernels.backend import padded
from swarm_kernels.formats import FORMATS

_EXPERTS_A_UNIT = 8  # one alone would make a hundred thousand small units of a large model


class Cut(NamedTuple):
    """Part of a tensor, and where its corner lies in the worker's matrix."""

    tensor: str
    rows: range
    columns: range
    at_row: int = 0
    at_column: int = 0
    turned_pairs: int = 0  # if the rows are a head that RoPE turns

    @property
    def matrix(self) -> str:
        return re.sub(r"\.\d+\.", ".", self.tensor)

    def shape(self, formats: Formats) -> tuple[int, int, int]:
        return FORMATS[formats[self.tensor]].shape(padded(len(self.rows)), padded(len(self.columns)))


Unit = tuple[Cut, ...]


def row_places(rows: int, turned_pairs: int, adjacent_pairs: bool) -> NDArray[np.int64]:
    """Where stored rows go among the padded ones. The two of a turned pair lead the first half and the second."""
    first = np.arange(turned_pairs)
    turned = np.stack([first, first + padded(rows) // 2], axis=int(adjacent_pairs)).ravel()
    return np.concatenate([turned, np.delete(np.arange(padded(rows)), turned)])[:rows]


def units(model: Model, share: Share) -> Iterator[Unit]:
    """A unit has the same head, or the same block of columns, of all the matrices that are cut by those."""
    for mine in holdings(model, share):
        alike = defaultdict[tuple[str, int], dict[str, Matrix]](dict)
        for role, matrix in layer_matrices(model, mine.layer).items():
            alike[matrix.rows.cut_by or matrix.columns.cut_by, matrix.experts][role] = matrix
        for (_, count), together in alike.items():
            names, experts = {role: tensor_names(mine.number, role, count) for role in together}, range(count or 1)
            for first in experts[::_EXPERTS_A_UNIT]:
                some = experts[first : first + _EXPERTS_A_UNIT]
                cuts = (_cuts(mine, names[role][at], together[role], at) for at in some for role in together)
                yield from zip(*cuts, strict=True)
    for at, rows in blocks(share.vocabulary, model.vocabulary):
        yield (Cut("output", rows, range(model.width), at_row=at),)


def unit_bytes(unit: Unit, formats: Formats) -> int:
    return sum(math.prod(cut.shape(formats)) for cut in unit)


def _cuts(mine: Holding, tensor: str, matrix: Matrix, expert: int) -> Iterator[Cut]:
    top = expert * mine.length(matrix.rows)
    for at_row, rows in mine.pieces(matrix.rows):
        for at_column, columns in mine.pieces(matrix.columns):
            yield Cut(tensor, rows, columns, top + at_row, at_column, matrix.rows.turned_pairs)
