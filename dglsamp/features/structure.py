"""Features made from a graph's structure."""

import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dglsamp.features.raw import CHUNK
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Spreader
from dglsamp.graph.norm import Norm
from dglsamp.kernels.cpu.random import uniforms
from dglsamp.runtime.keys import derive_key
from dglsamp.store.arrays import spans

_DEGREE_RAMPS = 12
WALK_WIDTH, DEGREE_WIDTH = 64, 3 + _DEGREE_RAMPS
WALK_STEPS = 3
_UNKNOWN_WEIGHT = np.float32(1e-5)  # counts only where there is no known node


def _slices(count: int, width: int) -> Iterator[slice]:
    return spans(count, CHUNK // width)


def id_hashes(ids: pa.Array) -> np.ndarray:
    """The same in every graph that holds a node, whatever its row."""
    return np.array([zlib.crc32(str(name).encode()) for name in ids.to_pylist()], np.int64)


def structure_features(
    graph: Spreader, ids: pa.Array, key: object, known: np.ndarray | None = None
) -> np.ndarray:
    """For a graph without features: each node's log degree, and a random projection of its surroundings.

    The projection is of the two- and three-step walk distributions (after FastRP, Chen et al. 2019). A node's
    random vector comes from its user's id, so it is the same in every graph that holds the node.

    `known` masks the nodes of the graph that a model trained on. Other nodes' vectors are noise to that model,
    so walks and degrees keep to the known nodes wherever one is in reach. A known node then has the features that
    it trained with, and a new one those that it would have had beside them.
    """
    known = None if known is None or known.all() else known
    walks = walk_inputs(graph, ids, key, known)
    degrees = np.log1p(graph.degrees if known is None else _known_degrees(graph, known))

    def chunks() -> Iterator[np.ndarray]:
        return (np.column_stack([degrees[part], walks[part]]) for part in _slices(*walks.shape))

    return graph.table((key, known is None or derive_key(known), "structure"), WALK_WIDTH + 1, chunks)


def walk_inputs(graph: Spreader, ids: pa.Array, key: object, known: np.ndarray | None) -> np.ndarray:
    """The projection alone."""
    count, width, scales = graph.num_nodes, WALK_WIDTH, [None] * WALK_STEPS
    if known is not None and not known.all():
        key = key, derive_key(known)
        scales = _step_scales(graph, known, key)

    def signs() -> Iterator[np.ndarray]:
        for part in _slices(count, width):
            names = id_hashes(ids[part])
            draws = uniforms(derive_key("structure"), (names[:, None] * width + np.arange(width)).ravel())
            yield np.sign(draws - 0.5).reshape(-1, width)

    powers = [graph.table((key, "signs"), width, signs)]
    for power, scale in enumerate(scales, 1):
        table = (
            powers[-1] if scale is None else _scaled(graph, powers[-1], scale, (key, "scaled signs", power))
        )
        powers.append(graph.spread(f"signs {power}", Norm("row"), table, (key, "signs", power)))

    def chunks() -> Iterator[np.ndarray]:
        unit = Scaler("unit").apply
        for part in _slices(count, width):
            yield unit(unit(powers[2][part]) + unit(powers[3][part])) * width**0.5

    return graph.table((key, "walks"), width, chunks)


def degree_inputs(graph: Spreader) -> np.ndarray:
    """Each node's log degree, and the mean of that one and two steps away; then ramps, to make thresholds easy."""
    columns = [np.log1p(graph.degrees, dtype=np.float32)[:, None]]
    while len(columns) < 3:
        columns.append(graph.spread(f"degrees {len(columns)}", Norm("mean"), columns[-1]))
    ramps = (2 * columns[0] - np.arange(_DEGREE_RAMPS, dtype=np.float32)).clip(0, 1)
    return np.column_stack([np.column_stack(columns) - 2, ramps - 0.5])


def _scaled(graph: Spreader, table: np.ndarray, scale: np.ndarray, key: tuple) -> np.ndarray:
    return graph.table(
        key, table.shape[1], lambda: (table[part] * scale[part] for part in _slices(*table.shape))
    )


def _step_scales(graph: Spreader, known: np.ndarray, key: object) -> list:
    """What to multiply rows by before each product with P, so that walks enter, and end on, known nodes."""
    weight = np.where(known, np.float32(1), _UNKNOWN_WEIGHT)[:, None]
    total = graph.spread("known weight", Norm("row"), weight, (key, "known weight")).clip(_UNKNOWN_WEIGHT)
    return [weight * weight] + [weight / total] * (WALK_STEPS - 1)


def _known_degrees(graph: Spreader, known: np.ndarray) -> np.ndarray:
    """The number of known neighbours; of all neighbours, where no walk reaches a known node."""
    reached = known
    for step in range(WALK_STEPS):
        reached = reached | (graph.count(f"reached {step}", reached) > 0)
    return np.where(reached, graph.count("known", known), graph.degrees)
