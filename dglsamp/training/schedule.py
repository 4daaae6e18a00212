"""Which epochs are scored. It goes by counts and scores, never by the clock, so that a run repeats."""

from typing import Any

from dglsamp.interop.graph import Graph

LARGE_GRAPH = 5_000_000  # edges
_EDGES_PER_ROW = 16  # that cost as much as one row's products
_TRAINING_PASSES = 3  # forward, and backward for the weights and for the layer below
_SHARE = 0.1  # of training's work, that validation may take
_STEADY = 0.01  # the share by which a score that has levelled off still moves


def is_large(graph: Graph) -> bool:
    """Whether validation is a pass over many edges. With times it is a sample instead."""
    return graph.num_edges() >= LARGE_GRAPH and not graph.is_timed


def is_due(graph: Graph, metrics: list[dict[str, Any]], nodes: float, edges: float) -> bool:
    """For the epoch after those of `metrics`, whose batches held so many nodes and edges in all.

    Every epoch is, until the score has levelled off on a large graph.
    """
    scored = [row for row in metrics if row["val"] is not None]
    if (
        not is_large(graph)
        or len(scored) < 2
        or abs(scored[-1]["val"] - scored[-2]["val"]) > _STEADY * abs(scored[-1]["val"])
    ):
        return True
    validation = graph.num_nodes() + graph.num_edges() / _EDGES_PER_ROW
    training = _TRAINING_PASSES * nodes + 2 * edges / _EDGES_PER_ROW
    return (len(metrics) + 1 - scored[-1]["epoch"]) * training * _SHARE >= validation
