"""LABOR (Balin and Catalyurek 2023): neighbour sampling whose rows agree on their sources, so need fewer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.interop.arguments import whole_number
from dglsamp.interop.backend import DGLBlock
from dglsamp.interop.seeding import dgl_seed
from dglsamp.kernels.cpu.jit import kernel, unsigned
from dglsamp.kernels.cpu.pick import Edges, prefetch_row
from dglsamp.kernels.cpu.random import bits, uniforms
from dglsamp.runtime.keys import derive_key
from dglsamp.samplers.base import FanoutSampler, Prefetch
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

_MOST_ROUNDS = 50


class _Numbers(NamedTuple):
    """Each node's uniform number r(u), `blend` of the way from what `key` gives to what `next_key` does."""

    key: int
    next_key: int = 0
    blend: float = 0.0

    def of(self, nodes: np.ndarray) -> np.ndarray:
        if not self.blend:
            return uniforms(self.key, nodes)
        first, second = (ndtri(uniforms(key, nodes)) for key in (self.key, self.next_key))
        return ndtr(np.cos(self.blend * np.pi / 2) * first + np.sin(self.blend * np.pi / 2) * second)


class LABORSampler(FanoutSampler):
    """Each source u draws one number r(u), and edge u -> v is kept where r(u) < min(1, c(v) pi(u)).

    With no `rounds` (LABOR-0), pi is 1 and c(v) is the fan-out over the degree. Each round moves pi towards
    fewer distinct sources at the same variance; -1 goes on until that settles (LABOR-*). Edges weigh their
    inverse keep-probability for an estimate of the mean. The paper then rescales each row to sum to 1, which
    lowers the variance; `normalise=False` leaves the estimate unbiased.

    The other arguments are those of `dgl.dataloading.LaborSampler`, whose `importance_sampling` is `rounds`.
    """

    norm = Norm("mean")
    shows_edge_data, runs_on_device = True, False
    needs_one_relation = "its chances are fitted to one mean over all of a node's edges"

    def __init__(
        self,
        fanouts: Sequence[int],
        edge_dir: str = "in",
        prob: str | None = None,
        importance_sampling: int = 0,
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        prefetch_node_feats: Prefetch = None,
        prefetch_labels: Prefetch = None,
        prefetch_edge_feats: Prefetch = None,
        output_device: torch.device | str | None = None,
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
        self.follows_weights = prob in (None, "weight")  # another takes the place of the weights
        self.batch_dependency = whole_number(max(batch_dependency, 0), "batch_dependency", 0)
        self._lasting_seed = dgl_seed() if seed is None and batch_dependency != 1 else self.seed

    def row_shares(self, block: Block) -> np.ndarray | None:
        return block.weights if self.normalise else None

    def sample_layers(self, g: AnyGraph, draw: Draw, items: np.ndarray) -> list[Block]:
        assert isinstance(draw, HostDraw)
        numbers = iter(self._shared_numbers(draw))
        return self.stacked(items, lambda rows, size: self._layer(g, draw, rows, size, next(numbers)))

    def _shared_numbers(self, draw: HostDraw) -> list[_Numbers | None]:
        """For each layer, the numbers that it shares with other layers or batches."""
        layers = len(self.sizes)
        if self.batch_dependency == 1:
            return [_Numbers(draw.key()) if self.layer_dependency else None] * layers
        period, blend = divmod(self.keys.batch_number() / (self.batch_dependency or np.inf), 1)
        key = partial(derive_key, self._lasting_seed)
        return [
            _Numbers(key(layer, period), key(layer, period + 1), blend)
            for layer in ([0] * layers if self.layer_dependency else range(layers))
        ]

    def _layer(
        self, g: AnyGraph, draw: HostDraw, rows: np.ndarray, size: int, numbers: _Numbers | None
    ) -> Block:
        if (self.rounds == 0 or size <= 0) and self.prob is None and not (numbers and numbers.blend):
            degrees = draw.extents(rows)[1]
            chance = np.minimum(1, size / degrees.clip(1)) if size >= 0 else np.ones(len(rows))
            block = draw.pick(rows, _pick_shared, chance, numbers.key if numbers else draw.key())
            draw.weigh(block, self.norm, 1 / np.where(chance, chance, 1))
        else:
            whole, shares = self._candidates(g, draw, rows)
            chance = np.full(len(whole.columns), float(size < 0))
            if size > 0:
                rounds = _MOST_ROUNDS if self.rounds < 0 else self.rounds
                chance = _keep_chances(whole.offsets, whole.columns, shares, whole.num_src, size, rounds)
            sources = whole.inputs.take(whole.columns)
            kept = np.flatnonzero((numbers or _Numbers(draw.key())).of(sources) < chance)
            weights = (whole.coefficients()[kept] / chance[kept]).astype(np.float32)
            offsets, positions = np.searchsorted(kept, whole.offsets), whole.positions[kept]
            block = Block(offsets, sources[kept], weights, draw.graph.num_nodes, rows, None, positions)
        if self.normalise:
            block.normalise_rows()
        return draw.renumber(block)

    def _candidates(self, g: AnyGraph, draw: HostDraw, rows: np.ndarray) -> tuple[Block, np.ndarray]:
        """All edges that may be drawn and, with `prob`, each one's share of it in its row."""
        if self.prob is None:
            return draw.exact(rows, self.norm), np.empty(0)
        prob = self.sampling_weights(g)
        whole = draw.renumber(draw.pick_weighted(rows, -1, False, prob))
        shares, row_of = prob.take(draw.graph.ids_at(whole.positions)).astype(np.float64), whole.rows()
        shares /= np.bincount(row_of, shares).take(row_of)
        return whole.with_weights(shares.astype(np.float32)), shares

    def as_dgl_blocks(
        self, g: AnyGraph, draw: HostDraw, blocks: list[Block], edge_ids: list[np.ndarray]
    ) -> list[DGLBlock]:
        dgl_blocks = super().as_dgl_blocks(g, draw, blocks, edge_ids)
        if self.prob is not None or self.rounds:
            # DGL's name and scale, for a layer that takes the mean.
            for dgl_block, block in zip(dgl_blocks, blocks):
                counts = block.counts().astype(np.float32)[block.rows()]
                dgl_block.edata["edge_weights"] = torch.from_numpy(block.coefficients() * counts)
        return dgl_blocks


@kernel
def _pick_shared(
    starts: np.ndarray, degrees: np.ndarray, indices: np.ndarray, chance: np.ndarray, key: int
) -> Edges:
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
