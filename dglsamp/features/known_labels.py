"""The training labels around each node, as inputs. No node's own label ever reaches its own row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dglsamp.features.raw import CHUNK
from dglsamp.features.spreading import Spreader
from dglsamp.features.structure import id_hashes
from dglsamp.graph.norm import Norm
from dglsamp.kernels.cpu.random import uniforms
from dglsamp.runtime.cache import Scratch
from dglsamp.runtime.keys import derive_key
from dglsamp.store.arrays import spans

FOLDS = 10
_FADING = 0.2  # of the coverage, at which the inputs have half their strength
_ALIKE = 0.75


def steps_shown(hops: int) -> list[int]:
    """The lengths of the walks whose ends a node is shown: 1, 2, 4 and so on, and `hops`."""
    return sorted({min(1 << power, hops) for power in range(hops.bit_length() + 1)}) if hops else []


def label_inputs(
    graph: Spreader, ids: pa.Array, nodes: np.ndarray, soft: np.ndarray, hops: int, coverage: float
) -> Iterator[np.ndarray]:
    """For each of `steps_shown`, a table: the mean label at the walks' ends and how many end on a label.

    `soft` holds the labels of `nodes`. A row is all zeros where no label is in reach.

    One step cannot return to its start, since a store has no self-loops. Longer walks can, so the training nodes
    are dealt into folds by their ids, and each reads what spreads from the other folds alone. On a patch,
    the training nodes' own rows are of no use.
    """
    sources = np.column_stack([soft, np.ones(len(nodes), np.float32)])
    tables = dict(_spread(graph, "labels", nodes, sources, hops))
    folds = _folds(ids, nodes) if hops > 1 and graph.is_whole else nodes[:0]
    for fold in np.unique(folds):
        held, kept = nodes[folds == fold], folds != fold
        for step, table in _spread(graph, None, nodes[kept], sources[kept], hops):
            if step > 1:
                tables[step][held] = table[held] * (FOLDS / (FOLDS - 1))
    for step in steps_shown(hops):
        table = tables.pop(step)
        for span in spans(len(table), CHUNK // table.shape[1]):
            table[span] = _as_inputs(table[span], coverage)
        yield table


def _folds(ids: pa.Array, nodes: np.ndarray) -> np.ndarray:
    return (FOLDS * uniforms(derive_key("folds"), id_hashes(ids.take(nodes)))).astype(int)


def _spread(
    graph: Spreader, name: str | None, nodes: np.ndarray, rows: np.ndarray, hops: int
) -> Iterator[tuple[int, np.ndarray]]:
    table = Scratch(graph.num_nodes, rows.shape[1]).table
    table[nodes] = rows
    for step in range(1, hops + 1):
        table = graph.spread(name and f"{name} {step}", Norm("mean" if step == 1 else "row"), table)
        if step in steps_shown(hops):
            yield step, table


def _as_inputs(sums: np.ndarray, coverage: float) -> np.ndarray:
    """Of about unit size. They fade to 0 where labels are much scarcer than they were in training."""
    total = sums[:, -1:] + _FADING * coverage
    return np.column_stack([2 * sums[:, :-1] / total, sums[:, -1:] / total])


def nearness(graph: Spreader, nodes: np.ndarray) -> np.ndarray:
    """Per node, the share of its walks of one and of two steps that end on `nodes`."""
    (_, first), (_, second) = _spread(graph, "nearness", nodes, np.ones((len(nodes), 1), np.float32), 2)
    return (first + second)[:, 0] / 2


def coverage_of(
    graph: Spreader, ids: pa.Array, nodes: np.ndarray, others: Sequence[np.ndarray]
) -> tuple[float, bool]:
    """The `nearness` of the training `nodes` to one another, and whether each set of `others` is about as near.

    After a split by time or by community they are not, and what labels and walks teach would mislead.
    """
    halves, has_edges = _folds(ids, nodes) % 2 == 0, graph.degrees > 0
    near = [2 * nearness(graph, nodes[half]) for half in (halves, ~halves)]
    own = np.concatenate(
        [near[0][nodes[~halves & has_edges[nodes]]], near[1][nodes[halves & has_edges[nodes]]]]
    )
    if not own.any():
        return len(nodes) / graph.num_nodes, True
    least = min(_ALIKE * own.mean(), own.mean() - 3 * own.std() / len(own) ** 0.5)
    linked = [part[has_edges[part]] for part in others]
    return float(own.mean()), all(
        ((near[0] + near[1])[part] / 2).mean() >= least for part in linked if len(part)
    )
