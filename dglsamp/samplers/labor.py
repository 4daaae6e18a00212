"""LABOR (Balin and Catalyurek 2023): neighbour sampling whose rows agree on their sources, so need fewer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dglsamp.draw import Draw, subset
from dglsamp.hop import Hop
from dglsamp.kernels.jit import kernel, unsigned
from dglsamp.kernels.pick import Picks, prefetch_row
from dglsamp.kernels.random import bits, derive_key, uniforms
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, FanoutSampler, whole_number
from dglsamp.samplers.seeding import dgl_seed
from dglsamp.settings import Settings, fanouts_of, usual_fanouts
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_MOST_ROUNDS = 50


class _Numbers(NamedTuple):
    """Each node's uniform number r(u), some `way` from what `key` gives to what `next_key` does."""

    key: int
    next_key: int = 0
    way: float = 0.0

    def of(self, nodes: np.ndarray) -> np.ndarray:
        if not self.way:
            return uniforms(self.key, nodes)
        first, second = (ndtri(uniforms(key, nodes)) for key in (self.key, self.next_key))
        return ndtr(np.cos(self.way * np.pi / 2) * first + np.sin(self.way * np.pi / 2) * second)


class LABORSampler(FanoutSampler):
    """Each source u draws one number r(u), and edge u -> v is kept where r(u) < min(1, c(v) pi(u)).

    With no `rounds` (LABOR-0), pi is 1 and c(v) is the fan-out over the degree. Each round moves pi towards
    fewer distinct sources at the same variance; -1 goes on until that settles (LABOR-*). Edges weigh their
    inverse keep-probability for an estimate of the mean. The paper then rescales each row to sum to 1, which
    lowers the variance; `normalise=False` leaves the estimate unbiased.

    The other arguments are those of `dgl.dataloading.LaborSampler`, whose `importance_sampling` is `rounds`.
    """

    norm = Norm("mean")
    shows_edge_data = True

    def __init__(
        self,
        fanouts: Sequence[int],
        edge_dir: str = "in",
        prob: str | None = None,
        importance_sampling: int = 0,
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        *,
        rounds: int = 0,
        normalise: bool = True,
        seed: int | None = None,
    ) -> None:
        shared = prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device, seed
        super().__init__(fanouts, *shared, edge_dir=edge_dir)
        if rounds and importance_sampling:
            raise DglsampError("give rounds or importance_sampling, not both")
        self.rounds = whole_number(rounds or max(importance_sampling, -1), "rounds", -1)
        self.prob, self.normalise, self.layer_dependency = prob, normalise, layer_dependency
        self.batch_dependency = whole_number(max(batch_dependency, 0), "batch_dependency", 0)
        self._lasting_seed = dgl_seed() if seed is None and batch_dependency != 1 else self.seed

    def row_shares(self, hop: Hop) -> np.ndarray | None:
        return hop.weight if self.normalise else None

    def hops(self, g: Any, draw: Draw, items: np.ndarray) -> list[Hop]:
        hops: list[Hop] = []
        for size, numbers in zip(reversed(self.sizes), self._shared_numbers(draw)):
            hops.insert(0, self.hop(g, draw, hops[0].inputs if hops else items, size, numbers))
        return hops

    def _shared_numbers(self, draw: Draw) -> list[_Numbers | None]:
        """For each layer, the numbers that it shares with other layers or batches."""
        layers = len(self.sizes)
        if self.batch_dependency == 1:
            return [_Numbers(draw.key()) if self.layer_dependency else None] * layers
        period, way = divmod(self.keys.batch_number() / (self.batch_dependency or np.inf), 1)
        key = partial(derive_key, self._lasting_seed)
        return [
            _Numbers(key(layer, period), key(layer, period + 1), way)
            for layer in ([0] * layers if self.layer_dependency else range(layers))
        ]

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int, numbers: _Numbers | None = None) -> Hop:
        if (self.rounds == 0 or size <= 0) and self.prob is None and not (numbers and numbers.way):
            degrees = draw.extents(rows)[1]
            chance = np.minimum(1, size / degrees.clip(1)) if size >= 0 else np.ones(len(rows))
            picks = draw.pick(rows, _pick_shared, chance, numbers.key if numbers else draw.key())
            hop = draw.link(rows, picks, self.norm, 1 / np.where(chance, chance, 1))
        else:
            whole, shares = self._candidates(g, draw, rows)
            chance = np.full(len(whole.columns), float(size < 0))
            if size > 0:
                rounds = _MOST_ROUNDS if self.rounds < 0 else self.rounds
                chance = _keep_chances(whole.offsets, whole.columns, shares, whole.num_src, size, rounds)
            sources = whole.inputs.take(whole.columns)
            kept = np.flatnonzero((numbers or _Numbers(draw.key())).of(sources) < chance)
            weight = (whole.coefficients()[kept] / chance[kept]).astype(np.float32)
            hop = draw.numbered(rows, subset((whole.offsets, whole.positions, sources), kept), weight)
        if self.normalise:
            hop.normalise_rows()
        return hop

    def _candidates(self, g: Any, draw: Draw, rows: np.ndarray) -> tuple[Hop, np.ndarray]:
        """All edges that may be drawn and, with `prob`, each one's share of it in its row."""
        if self.prob is None:
            return draw.exact(rows, self.norm), np.empty(0)
        prob = self.sampling_weights(g)
        whole = draw.link(rows, draw.weighted(rows, -1, False, prob))
        shares = prob.take(draw.graph.ids_at(whole.positions)).astype(np.float64)
        row_of = np.repeat(np.arange(len(rows)), np.diff(whole.offsets))
        shares /= np.bincount(row_of, shares).take(row_of)
        whole.weight = shares.astype(np.float32)
        return whole, shares

    def complete(self, g: Any, draw: Draw, hops: list[Hop]) -> None:
        if self.prob in (None, "weight"):  # another takes the place of the weights
            super().complete(g, draw, hops)
        if self.prob is not None or self.rounds:
            for hop in hops:  # DGL's name and scale, for a layer that takes the mean
                counts = np.diff(hop.offsets)
                hop.edge_data["edge_weights"] = hop.coefficients() * np.repeat(counts, counts).astype(
                    np.float32
                )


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
    offsets: np.ndarray, columns: np.ndarray, shares: np.ndarray, sources: int, fanout: int, rounds: int
) -> np.ndarray:
    """Each edge's min(1, c(v) pi(u)), where a row's inverse chances sum to degree^2 / fanout.

    With `shares` that sum to 1 in a row, pi starts as them, and each inverse counts its share squared.
    """
    pi, chances, expected = np.ones(sources), np.ones(len(columns)), np.inf
    for turn in range(rounds + 1):
        needed = np.zeros(sources)
        for i in range(len(offsets) - 1):
            first, last = offsets[i], offsets[i + 1]
            c, target, capped = 0.0, (last - first) ** 2 / fanout, -1
            if len(shares) and last > first:
                target = (shares[first:last] ** 2).sum() + 1 / fanout - 1 / (last - first)
            for e in range(first, last):
                chances[e] = shares[e] if len(shares) and turn == 0 else pi[columns[e]]
            while last - first > fanout:  # c rises until no further edge reaches chance 1
                inverses, held, before, capped = 0.0, 0.0, capped, 0
                for e in range(first, last):
                    term, certain = shares[e] ** 2 if len(shares) else 1.0, c * chances[e] >= 1
                    capped += certain
                    held += term if certain else 0.0
                    inverses += 0.0 if certain or term == 0 else term / chances[e]
                if capped <= before or inverses == 0:
                    break
                c = inverses / (target - held)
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
