"""LABOR (Balin and Catalyurek 2023): neighbour sampling whose rows agree on their sources, so need fewer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.draw import Draw, subset
from dglsamp.hop import Hop
from dglsamp.kernels.jit import kernel, unsigned
from dglsamp.kernels.pick import Picks, prefetch_row
from dglsamp.kernels.random import bits, uniforms
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, Sampler, layer_list, whole_number
from dglsamp.settings import Settings, fanouts_of, usual_fanouts

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_MOST_ROUNDS = 50


class LABORSampler(Sampler):
    """Each source u draws one number r(u), and edge u -> v is kept where r(u) < min(1, c(v) pi(u)).

    With no `rounds` (LABOR-0), pi is 1 and c(v) is the fan-out over the degree. Each round moves pi towards
    fewer distinct sources at the same variance; -1 goes on until that settles (LABOR-*). Edges weigh their
    inverse keep-probability for an estimate of the mean. The paper then rescales each row to sum to 1, which
    lowers the variance; `normalise=False` leaves the estimate unbiased.
    """

    norm = Norm("mean")

    def __init__(
        self, fanouts: Sequence[int], *, rounds: int = 0, normalise: bool = True, **shared: Any
    ) -> None:
        super().__init__(**shared)
        self.sizes, self.normalise = layer_list(fanouts, "fanouts", -1), normalise
        self.rounds = whole_number(rounds, "rounds", -1)

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        degrees = draw.extents(rows)[1]
        if self.rounds == 0 or size <= 0:
            chance = np.minimum(1, size / degrees.clip(1)) if size >= 0 else np.ones(len(rows))
            picks = draw.over(rows, _pick_shared, chance, draw.key())
            hop = draw.link(rows, picks, self.norm, 1 / np.where(chance, chance, 1))
        else:
            whole = draw.exact(rows, self.norm)
            rounds = _MOST_ROUNDS if self.rounds < 0 else self.rounds
            chance = _keep_chances(whole.offsets, whole.columns, whole.num_src, size, rounds)
            sources = whole.inputs.take(whole.columns)
            kept = np.flatnonzero(uniforms(draw.key(), sources) < chance)
            hop = draw.link(rows, subset((whole.offsets, whole.positions, sources), kept), self.norm)
            hop.weight = (hop.coefficients() / chance[kept]).astype(np.float32)
        if self.normalise:
            hop.normalise_rows()
        return hop


@kernel
def _pick_shared(
    starts: np.ndarray, degrees: np.ndarray, indices: np.ndarray, chance: np.ndarray, key: int
) -> Picks:
    """Row i keeps each source whose number, a hash of its id, is below chance[i]."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    positions, sources = np.empty(degrees.sum() + 1, np.int64), np.empty(degrees.sum() + 1, np.int64)
    count = unsigned(0)
    for i in range(len(starts)):
        prefetch_row(indices, starts, degrees, i + 4)
        limit = unsigned(chance[i] * 2.0**53)
        for position in range(starts[i], starts[i] + degrees[i]):
            source = indices[unsigned(position)]
            positions[count], sources[count] = position, source
            count += unsigned(bits(key, source) >> unsigned(11) < limit)
        offsets[i + 1] = count
    return offsets, positions[:count], sources[:count]


@kernel
def _keep_chances(
    offsets: np.ndarray, columns: np.ndarray, sources: int, fanout: int, rounds: int
) -> np.ndarray:
    """Each edge's min(1, c(v) pi(u)), where a row's inverse chances sum to degree^2 / fanout."""
    pi, chances, expected = np.ones(sources), np.ones(len(columns)), np.inf
    for _ in range(rounds + 1):
        needed = np.zeros(sources)
        for i in range(len(offsets) - 1):
            first, last = offsets[i], offsets[i + 1]
            c, target, capped = 0.0, (last - first) ** 2 / fanout, -1
            for e in range(first, last):
                chances[e] = pi[columns[e]]
            while last - first > fanout:  # c rises until no further edge reaches chance 1
                inverses, before, capped = 0.0, capped, 0
                for e in range(first, last):
                    capped += c * chances[e] >= 1
                    inverses += 0.0 if c * chances[e] >= 1 else 1 / chances[e]
                if capped <= before or inverses == 0:
                    break
                c = inverses / (target - capped)
            for e in range(first, last):
                chances[e] = min(1.0, c * chances[e]) if last - first > fanout else 1.0
                needed[columns[e]] = max(needed[columns[e]], chances[e])
        if needed.sum() > expected * (1 - 1e-4):
            break
        pi, expected = needed, needed.sum()
    return chances


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    return {"fanouts": usual_fanouts(s.layers)}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, norm=LABORSampler.norm, root=True, **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    return Batches(LABORSampler(fanouts_of(s), rounds=s.rounds, normalise=s.normalise), s.batch_size)
