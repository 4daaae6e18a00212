"""Simple models that a GNN should beat. Each reads a bounded share of a large graph."""

import operator
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import Ridge

from dglsamp.features.raw import SPARSE_SHARE
from dglsamp.features.scaled import propagate
from dglsamp.features.scaling import Scaler
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.runtime.cache import Scratch
from dglsamp.store.arrays import spans
from dglsamp.tasks.base import Outcome
from dglsamp.tasks.boosting import LabelledRows, boosted
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.supervised import Supervised, labelled_split, labels_of
from dglsamp.tasks.trend import Trend
from dglsamp.tasks.typed_baselines import Summaries, main_axes, own_history

Predictor = Callable[[np.ndarray], np.ndarray]  # from nodes to soft labels

_MOST_NODES, _MOST_CELLS = 20_000, 1 << 23  # of a split
_MOST_NEIGHBOURS = 1 << 20  # of a split's nodes together
_HISTORIES = 1, 5, 1 << 40  # how many of a node's earlier labels are averaged
_COLUMNS = 32  # that boosting sees of wide features
_BOOSTING_WORK, _TREE_WORK = 5e8, 3e5  # in cells read: for all trees, and for one however small
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS, _FEWEST_ROWS = 5, 30, 200, 4000
_PROPAGATION_WORK, _PROPAGATION_CELLS, _MOST_STEPS = 1 << 33, 1 << 26, 20


def _thinned(nodes: np.ndarray, most: float) -> np.ndarray:
    if len(nodes) <= most:
        return nodes
    return np.sort(np.random.default_rng(0).choice(nodes, max(1, int(most)), replace=False))


class Baselines:
    """They learn from the training labels, and validation chooses among their variants."""

    def __init__(self, task: Supervised, scaler: Scaler) -> None:
        self.graph, self.target, self.scaler, self.raw = (
            task.whole,
            task.target,
            scaler,
            task.whole.raw_features,
        )
        self.known = labelled_split(self.graph, "train", task.config.split)
        most = min(_MOST_NODES, _MOST_CELLS / self.target.width)
        self.train, self.val, self.test = (
            _thinned(labelled_split(self.graph, name, task.config.split), most)
            for name in ("train", "val", "test")
        )
        labels = labels_of(self.graph, self.train)
        counts = (labels >= 0).sum(0).clip(1) if self.target.kind == "classes" else len(labels)
        self.prior = self.target.soft(labels).sum(0) / counts
        self._scale, entries = task.config.scale, self.raw.nonzeros + scaler.centred if self.raw.blocks else 0
        self._is_sparse = entries < SPARSE_SHARE * self.raw.shape[1]
        self._row_size = max(1, entries if self._is_sparse else self.raw.shape[1])

    def outcomes(self) -> dict[str, tuple[Outcome | None, Outcome | None]]:
        """By name, on the validation and the test nodes."""
        own = (
            [self._linear(), self._trend(), self._boosted(self._reduced(self._features))]
            if self.graph.examples.node_type.encoding
            else []
        )
        variants: dict[str, list[Predictor | None]] = {
            "constant": [self._constant],
            "no graph": own,
            "boosting": [
                self._boosted(self._by_relation() if self.graph.is_typed else self._with_neighbours())
            ],
            "label propagation": [] if self.graph.is_timed else [self._propagated()],
            "own history": self._histories() if self.graph.is_timed and self.graph.examples.is_given else [],
        }
        return {
            name: self._best(list(filter(None, models))) for name, models in variants.items() if any(models)
        }

    def _best(self, models: list[Predictor]) -> tuple[Outcome | None, Outcome | None]:
        if not len(self.val):
            return None, self._outcome(models[0], self.test, 0.0) if len(self.test) else None
        sign, tried = sign_of(self.target.metric), [self._outcome(model, self.val) for model in models]
        values = [sign * (self.target.value(val.outputs, val.labels, val.cut) or 0) for val in tried]
        val, model = tried[best := int(np.argmax(values))], models[best]
        return val, self._outcome(model, self.test, val.cut) if len(self.test) else None

    def _outcome(self, model: Predictor, nodes: np.ndarray, cut: float | None = None) -> Outcome:
        outputs, labels = (
            self.target.outputs_of(model(nodes).astype(np.float32)),
            labels_of(self.graph, nodes),
        )
        return Outcome(nodes, labels, outputs, self.target.best_cut(outputs, labels) if cut is None else cut)

    def _soft(self, nodes: np.ndarray) -> np.ndarray:
        """Of several classes per node, an unknown one counts as its usual share."""
        labels = labels_of(self.graph, nodes)
        soft = self.target.soft(labels)
        return (
            np.where(labels < 0, self.prior, soft).astype(np.float32)
            if self.target.kind == "classes"
            else soft
        )

    def _constant(self, nodes: np.ndarray) -> np.ndarray:
        value = np.median(self._soft(self.train), 0) if self.target.metric == "mae" else self.prior
        return np.tile(value, (len(nodes), 1))

    def _features(self, nodes: np.ndarray) -> Any:
        return self.scaler.apply(self.raw.sparse(nodes) if self._is_sparse else self.raw.dense(nodes))

    def _by_chunk(self, function: Callable[[Any], np.ndarray], nodes: np.ndarray) -> np.ndarray:
        """A function of the features, which are never all read at once."""
        return np.concatenate(
            [function(self._features(chunk)) for chunk in self.raw.runs(nodes, self._is_sparse)]
        )

    @cached_property
    def _readable(self) -> np.ndarray:
        """As many training nodes as can be read at once."""
        return _thinned(self.train, _MOST_CELLS / self._row_size)

    def _linear(self) -> Predictor | None:
        if self.raw.shape[1] * self.target.width > 4 * _MOST_CELLS:
            return None
        rows = self._features(self._readable)
        # A penalty in the features' own unit: 1 for words of unit length.
        penalty = float((rows * rows).sum()) / rows.shape[0] or 1.0
        model = Ridge(penalty, max_iter=30).fit(rows, self._soft(self._readable))
        return lambda nodes: self._by_chunk(model.predict, nodes).reshape(len(nodes), -1)

    def _trend(self) -> Predictor | None:
        """Least squares on the features and the numbers as they are."""
        fitted = self.target.kind == "number" and Trend.fit(
            self.raw, self.train, labels_of(self.graph, self.train)
        )
        return (lambda nodes: self.target.soft(fitted[0].at(self.raw, nodes))) if fitted else None

    def _reduced(self, sample_of: Callable[[np.ndarray], Any]) -> Predictor:
        """Each node's features; wide ones on the main axes of the rows that `sample_of` gives for training nodes."""
        if self.raw.shape[1] <= 2 * _COLUMNS:
            return partial(self._by_chunk, lambda rows: rows.toarray() if sp.issparse(rows) else rows)
        axes = main_axes(sample_of(_thinned(self._readable, _FEWEST_ROWS)), _COLUMNS)
        return partial(self._by_chunk, lambda rows: rows @ axes)

    def _neighbour_means(self, nodes: np.ndarray, rows_of: Callable[[np.ndarray], Any], width: float) -> Any:
        """The mean of `rows_of` over each node's neighbours, or over a sample of them."""
        draw = HostDraw(self.graph.topology)
        fanout = -1 if draw.extents(nodes)[1].sum() <= _MOST_NEIGHBOURS else _MOST_NEIGHBOURS // len(nodes)
        block = draw.neighbours(nodes, fanout, Norm("mean"))
        weights = sp.csr_array((block.coefficients(), block.columns, block.offsets), block.shape).tocsc()
        chunks = spans(block.num_src, int(_MOST_CELLS / width) + 1)
        return reduce(operator.add, (weights[:, span] @ rows_of(block.inputs[span]) for span in chunks))

    def _with_neighbours(self) -> Predictor:
        # In a mean the features' noise cancels, so its axes are those that the graph bears on.
        reduced = self._reduced(lambda nodes: self._neighbour_means(nodes, self._features, self._row_size))

        def table(nodes: np.ndarray) -> np.ndarray:
            degrees = np.log1p(HostDraw(self.graph.topology).extents(nodes)[1])
            return np.column_stack(
                [reduced(nodes), degrees, self._neighbour_means(nodes, reduced, 2 * _COLUMNS)]
            )

        return table

    def _by_relation(self) -> Predictor:
        parts: list[Predictor] = [Summaries(self.graph, self.known, self._scale)]
        parts += [self._reduced(self._features)] if self.raw.blocks else []
        return lambda nodes: np.column_stack([part(nodes) for part in parts])

    def _histories(self) -> list[Predictor | None]:
        soft = self._soft(self.known)
        return [own_history(self.graph, self.known, soft, self.prior, count) for count in _HISTORIES]

    def _boosted(self, table_of: Predictor) -> Predictor | None:
        """Fewer rows, and then fewer rounds, where there are many classes. None where there are too many."""
        kind, width = self.target.kind, self.target.width
        trees, columns = 1 if kind == "class" and width == 2 else width, table_of(self.train[:1]).shape[1]
        train = _thinned(self.train, max(_FEWEST_ROWS, _BOOSTING_WORK / (trees * _USUAL_ROUNDS * columns)))
        rounds = min(_MOST_ROUNDS, int(_BOOSTING_WORK / (trees * (len(train) * columns + _TREE_WORK))))
        if rounds < _FEWEST_ROUNDS:
            return None
        nodes = train, _thinned(self.val, _FEWEST_ROWS)
        x, x_val = (table_of(part) if len(part) else np.empty((0, columns)) for part in nodes)
        y, y_val = (self.target.encoded(labels_of(self.graph, part)) for part in nodes)
        model = boosted(self.target, LabelledRows(x, y), LabelledRows(x_val, y_val), rounds)
        return lambda nodes: model(table_of(nodes))

    def _propagated(self) -> Predictor:
        """Each node takes the mean of its neighbours, while the training nodes keep their labels."""
        graph, known, width = self.graph.topology, self.known, self.target.width + 1
        is_known = np.zeros(graph.num_nodes, bool)
        is_known[known] = True

        def given(nodes: np.ndarray) -> np.ndarray:
            """The labels, and a weight."""
            rows, has = np.zeros((len(nodes), width), np.float32), is_known[nodes]
            rows[has, :-1], rows[has, -1] = self._soft(nodes[has]), 1
            return rows

        steps = min(_MOST_STEPS, _PROPAGATION_WORK // (width * max(1, len(graph.indices))))
        rows_of: Predictor = given
        if steps and graph.num_nodes * width <= _PROPAGATION_CELLS:
            table, labels = Scratch(graph.num_nodes, width).table, given(known)
            table[known] = labels
            for _ in range(steps):
                table = propagate(graph, Norm("row"), table)
                table[known] = labels
            rows_of = table.__getitem__

        def predicted(nodes: np.ndarray) -> np.ndarray:
            sums = self._neighbour_means(nodes, rows_of, width)
            return np.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:].clip(1e-30), self.prior)

        return predicted
