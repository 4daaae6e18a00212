"""The score of a pair of nodes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dglsamp.config import Config
from dglsamp.features.paths import LinkReading, Paths
from dglsamp.graph.links import Pairs, run_bounds

_WIDTH = 32
_MATRIX_ADVANTAGE = 64  # entries of a matrix product that cost as much as one pair by itself
_FAINTEST = 1e-3  # a sum over walks that still differs from none
_SHARPNESS = 6.0  # of the product of unit-length embeddings, which spans only -1 to 1


class PairInputs(NamedTuple):
    """Of some pairs, as arrays or as tensors."""

    source_rows: Any  # per run of pairs with one source, its row among the embeddings
    target_rows: Any  # per pair, likewise
    source_states: Any  # per pair, its run, which is its row in `sources`
    target_states: Any  # and in `targets`
    sources: Any  # what `Paths.of_end` gives
    targets: Any
    near: Any  # the pairs that walks join
    sums: Any

    @staticmethod
    def of(
        paths: Paths | None,
        pairs: Pairs,
        source_rows: np.ndarray,
        target_rows: np.ndarray,
        with_walks: bool = True,
    ) -> PairInputs:
        """Pairs of one source and time should be adjacent, since they share its walks."""
        bounds = run_bounds(pairs.sources, pairs.times)
        rows = source_rows[bounds[:-1]], target_rows, np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        if paths is None:
            return PairInputs(*rows, *[np.empty(0, np.int64)] * 5)
        sources, _, times = pairs.take(bounds[:-1])
        ends, target_states = pairs, np.arange(len(target_rows))
        if (times == times[:1]).all():  # a target then has one state
            some_pair = np.full(target_rows.max(initial=-1) + 1, -1)
            some_pair[target_rows] = target_states
            ends, target_states = (
                pairs.take(some_pair[some_pair >= 0]),
                (np.cumsum(some_pair >= 0) - 1)[target_rows],
            )
        return PairInputs(
            *rows,
            target_states,
            logarithmic(paths.of_end(0, sources, times)),
            logarithmic(paths.of_end(1, ends.targets, ends.times)),
            *paths.between(sources, times, bounds if with_walks else bounds[:1], pairs.targets),
        )


def logarithmic(counts: Any, unit: float = 1.0) -> Tensor:
    """log(1 + counts / unit), at about the scale that a network wants. Torch's log is quicker than its log1p."""
    return torch.as_tensor(counts).div(unit).add_(1).log_().div_(4)


def _network(inputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, _WIDTH), nn.ReLU(inplace=True), nn.Linear(_WIDTH, 1), nn.Flatten(0)
    )


class PairScore(nn.Module):
    """The sum, under `mix`, of three terms: the product of the two embeddings, what each end's own edges suggest, and
    what the walks between them add. A `plain` score is the product alone.

    Embeddings learn their training links by heart and the other terms cannot, so each kind has a loss of its own and
    `mix` is fitted on validation links.
    """

    mix: Tensor  # ends with a constant

    def __init__(self, reading: LinkReading, hidden: int, plain: bool, is_directed_within_type: bool) -> None:
        super().__init__()
        self.reading, self.plain = reading, plain
        self.as_source = nn.Linear(hidden, hidden, bias=False) if is_directed_within_type else nn.Identity()
        self.offset = nn.Parameter(torch.zeros(()))
        self.register_buffer("mix", self.usual_mix())
        if not plain:
            of_source, of_target = map(_network, reading.end_widths)
            self.ends = nn.ModuleList([of_source] if reading.is_symmetric else [of_source, of_target])
            self.walks = _network(reading.width + sum(reading.end_widths))

    def usual_mix(self) -> Tensor:
        return torch.tensor([1.0, 0, 0, 0] if self.plain else [0.5, 1, 0.5, 0])

    def query(self, z: Tensor) -> Tensor:
        """What the targets' embeddings are multiplied by."""
        return self.as_source(z) * _SHARPNESS

    def walk_term(self, sums: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        if self.reading.is_symmetric and not self.reading.is_pruned:
            sources, targets = torch.minimum(sources, targets), torch.maximum(sources, targets)
        return self.walks(torch.cat([logarithmic(sums, _FAINTEST), sources, targets], 1))

    def forward(self, z: Tensor, pairs: PairInputs) -> Tensor:
        """The terms, of shape [3, pairs]."""
        queries = self.query(z.index_select(0, pairs.source_rows))
        product = _products(queries, z, pairs.source_states, pairs.target_rows).float() + self.offset
        if self.plain:
            return torch.stack([product, *[torch.zeros_like(product)] * 2])
        own = self.ends[0](pairs.sources).index_select(0, pairs.source_states)
        own = own + self.ends[-1](pairs.targets).index_select(0, pairs.target_states)
        sources = pairs.sources.index_select(0, pairs.source_states.index_select(0, pairs.near))
        targets = pairs.targets.index_select(0, pairs.target_states.index_select(0, pairs.near))
        walks = self.walk_term(pairs.sums, sources, targets).float()
        return torch.stack([product, own.float(), torch.zeros_like(product).index_copy(0, pairs.near, walks)])


def add_pair_score(model: Any, reading: LinkReading, config: Config) -> None:
    """As `model.pairs`."""
    is_directed_within_type = len(model.reading.outputs) == 1 and not reading.is_symmetric
    model.pairs = PairScore(reading, config.hidden, config.plain, is_directed_within_type)


def mixed(terms: Tensor, mix: Tensor) -> Tensor:
    return mix[:-1] @ terms + mix[-1]


def _products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """left[rows[i]] · right[columns[i]]."""
    if len(left) * len(right) < _MATRIX_ADVANTAGE * len(rows):
        return (left @ right.T).flatten().index_select(0, rows * len(right) + columns)
    return (left.index_select(0, rows) * right.index_select(0, columns)).sum(1)
