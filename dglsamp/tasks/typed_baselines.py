"""What the baselines read of a typed graph. Like the model, they see nothing at or after an example's time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import TruncatedSVD

from dglsamp import ops
from dglsamp.features.times import AGE_KNOTS
from dglsamp.features.typed import TypedReading
from dglsamp.features.typed_table import RowInputs, TypedTable
from dglsamp.graph.block import Block
from dglsamp.graph.norm import Norm
from dglsamp.graph.typed_draw import RelationDraw, TypedDraw
from dglsamp.interop.graph import Graph
from dglsamp.runtime.transfer import CPU
from dglsamp.store.arrays import spans

_NEIGHBOURS, _COLUMNS, _CHUNK = 20, 32, 2048  # per relation; that are kept of wide features; examples
_FITTED_EXAMPLES = 1000


def main_axes(rows: Any, count: int) -> np.ndarray:
    """[width, up to `count`], of dense or sparse rows."""
    with np.errstate(invalid="ignore", divide="ignore"):  # in the share of variance, which is not used
        return TruncatedSVD(min(count, rows.shape[0]), n_iter=2, random_state=0).fit(rows).components_.T


def _pick(draw: RelationDraw, rows: np.ndarray, size: int) -> Block:
    picked = draw.pick_latest(rows, size) if len(draw.graph.times) else draw.pick_uniform(rows, size)
    return draw.weigh_uniform(picked, Norm("mean"))


def _log_ages(rows: RowInputs) -> torch.Tensor:
    """A column per date, with 0 for none."""
    if rows.ages is None:
        return torch.empty(rows.size, 0)
    knots = torch.arange(AGE_KNOTS, dtype=torch.float32)[:, None] + 1
    return ops.linear(rows.ages, torch.block_diag(*[knots] * (rows.ages.num_src // AGE_KNOTS)))


class Summaries:
    """Per example, the ages of its node's dates and, per relation: how many edges it has, the age of the latest,
    and the mean features and ages of its neighbours and edges."""

    def __init__(self, graph: Graph, train: np.ndarray, scale: str) -> None:
        self.graph, self.draw = graph, TypedDraw(graph.topology, repeatable=True)
        self.reading = TypedReading.fit(graph.topology, graph.examples, train, scale, plain=False)
        self.table = TypedTable(graph.store, graph.topology, self.reading)
        self._axes: dict[tuple, torch.Tensor] = {}
        self(train[:: 1 + len(train) // _FITTED_EXAMPLES])  # which fits them on training examples

    def __call__(self, examples: np.ndarray) -> np.ndarray:
        chunks = (examples[span] for span in spans(len(examples), _CHUNK))
        return np.concatenate([torch.hstack(list(self._parts(chunk))).numpy() for chunk in chunks])

    def _parts(self, examples: np.ndarray) -> Iterator[torch.Tensor]:
        types, reading = self.draw.types, self.reading
        layer = self.draw.layer(
            reading.seeds(self.draw.graph, self.graph.examples, examples)[0], _NEIGHBOURS, _pick
        )
        yield _log_ages(self.table.rows(layer.dst)[reading.target])
        sources = self.table.rows(layer.src)
        for number in types.into[reading.target]:
            block, source = layer.relations[number].to(CPU), types.relations[number].source
            yield torch.from_numpy(np.log1p(layer.degrees[number], dtype=np.float32))[:, None]
            own_edges = Block(block.offsets, torch.arange(block.num_edges), block.weights, block.num_edges)
            sides = (
                (block, sources[source], reading.nodes[source]),
                (own_edges, self.table.edge_rows(layer, number), reading.edges[number]),
            )
            for side, (part, rows, shape) in enumerate(sides):
                if shape.features:
                    yield self._narrowed((number, side), part, rows.features, shape.features)
                if shape.dates:
                    yield from _age_summaries(part, rows, shape.dates)

    def _narrowed(self, name: tuple, block: Block, features: Any, width: int) -> torch.Tensor:
        """The mean of the features; wide ones on the main axes of that mean."""
        means = ops.aggregate(block, features) if block.num_edges else torch.zeros(len(block), width)
        if width <= _COLUMNS:
            return means
        if name not in self._axes:
            self._axes[name] = torch.from_numpy(main_axes(means.numpy(), _COLUMNS))
        return means @ self._axes[name]


def _age_summaries(block: Block, rows: RowInputs, dates: int) -> Iterator[torch.Tensor]:
    """The mean over each row's edges, and that of its last edge."""
    if not block.num_edges:
        yield torch.zeros(len(block), 2 * dates)
        return
    ages = _log_ages(rows)
    yield ops.aggregate(block, ages)
    yield ages[block.columns[(block.offsets[1:] - 1).clamp(min=0)]] * (block.counts() > 0)[:, None]


def own_history(
    graph: Graph, train: np.ndarray, soft: np.ndarray, prior: np.ndarray, count: int
) -> Callable[[np.ndarray], np.ndarray]:
    """The mean of a node's last `count` earlier labels among the `train` examples, which `soft` holds."""
    rows, times = graph.examples.rows, graph.examples.times
    assert rows is not None and times is not None
    distinct, ranks = np.unique(times, return_inverse=True)
    keys = rows * len(distinct) + ranks  # by node, and then by time
    order = np.argsort(keys[train], kind="stable")
    known, sums = keys[train][order], np.vstack([0 * prior, soft[order].cumsum(0, dtype=np.float64)])

    def predicted(examples: np.ndarray) -> np.ndarray:
        stop = np.searchsorted(known, keys[examples])
        start = np.maximum(np.searchsorted(known, rows[examples] * len(distinct)), stop - count)
        found = (stop - start)[:, None]
        return np.where(found > 0, (sums[stop] - sums[start]) / found.clip(1), prior)

    return predicted
