"""One layer of a batch: a sparse matrix from its source nodes to its destination nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from dglsamp.graph.arrays import Array, float32, repeat
from dglsamp.kernels.cpu import blocks as kernels
from dglsamp.kernels.device import segments
from dglsamp.runtime.transfer import CPU, gather, send

if TYPE_CHECKING:
    from dglsamp.graph.whole_rows import WholeRows


NO_NODES: Any = np.empty(0, np.int64)
SCORE_FLOOR = 1.0  # added to AS-GCN's score, so that every neighbour can be drawn


class Proposal(NamedTuple):
    """The distribution q that AS-GCN drew a layer from. Its variance loss recomputes q with a gradient."""

    candidates: Array  # every node that the destinations read
    mass: Array  # per candidate u, the sum over v of p(u | v)
    drawn: Array  # the indices of the candidates that were drawn
    source: Array  # per drawn node, its column in the block
    share: Array  # per drawn node, count(u) * sum over v of p(u | v)^2 / (n^2 * the q that it was drawn from)


@dataclass
class Block[A: (np.ndarray, torch.Tensor)]:
    """A CSR matrix of shape (destinations, `num_src`), as NumPy arrays or as tensors on any device.

    Row i is the node `dst[i]`, and holds the entries from `offsets[i]` to `offsets[i + 1]`. Column j is the node
    `src[j]`. Until a block is renumbered, `src` is None and `columns` holds the graph's own node ids.
    """

    offsets: A
    columns: A
    weights: A | None  # the estimator's coefficients; None stands for a plain mean
    num_src: int
    dst: A = field(default_factory=lambda: NO_NODES)
    src: A | None = None
    positions: Array = field(default_factory=lambda: NO_NODES)  # in the CSC; -1 for an added self-loop
    lists_destinations: bool = True  # whether the destinations' own rows can be found among the sources

    ratio: A | None = None  # per row, its entries in the whole graph over those sampled
    loss_weights: np.ndarray | None = None  # per row
    exact: WholeRows | Block | None = None  # the same rows, with all their entries
    proposal: Proposal | None = None

    sources_by_rank: list[int] | None = None  # `num_src` on each rank, where they exchange these rows
    learnt: torch.Tensor | None = None  # the coefficients again, where they carry a gradient
    mirrored: Callable[[], A] | None = None  # gives the transpose's weights, where the edges are symmetric
    transpose: Block | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.num_src

    @property
    def num_edges(self) -> int:
        return self.columns.shape[0]

    @property
    def device(self: Block[torch.Tensor]) -> torch.device:
        return self.offsets.device

    @property
    def inputs(self: Block) -> A:
        """The sources' node ids."""
        return np.arange(self.num_src) if self.src is None else self.src  # type: ignore[return-value]

    @property
    def own_columns(self) -> A | None:
        """Each destination's own column; None where row i's is column i."""
        return self.dst if self.src is None else None

    def counts(self) -> A:
        """The number of entries in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def rows(self) -> A:
        """The row of each entry."""
        counts = self.counts()
        if isinstance(counts, np.ndarray):
            return np.repeat(np.arange(len(self)), counts)
        return torch.repeat_interleave(counts, output_size=len(self.columns))

    def coefficients(self) -> A:
        """`weights`, with those of a plain mean written out."""
        if self.weights is not None:
            return self.weights
        counts = self.counts()
        return repeat(1 / float32(counts.clip(1)), counts, len(self.columns))

    def with_weights(self, weights: A) -> Block[A]:
        return replace(self, weights=weights, mirrored=None)

    def with_node_ids(self: Block, num_nodes: int) -> Block:
        """The same edges, before renumbering."""
        columns = self.inputs[self.columns]
        return replace(self, src=None, num_src=num_nodes, columns=columns, lists_destinations=True)

    def normalise_rows(self: Block[np.ndarray]) -> None:
        """Rescale each row's coefficients to sum to 1."""
        self.weights = self.coefficients()
        kernels.normalise_rows(self.offsets, self.weights)

    def to(self: Block, device: torch.device, with_transpose: bool = False) -> Block[torch.Tensor]:
        """What a model reads, as tensors on `device`. The transpose serves the backward pass."""
        if isinstance(self.offsets, torch.Tensor) and self.device == device:
            return self
        weights = send(self.coefficients(), device) if self.learnt is None else self.learnt.to(device)
        offsets, columns, dst = (send(array, device) for array in (self.offsets, self.columns, self.dst))
        src, ratio = (None if array is None else send(array, device) for array in (self.src, self.ratio))
        block = Block(
            offsets, columns, weights, self.num_src, dst, src, self.positions, self.lists_destinations, ratio
        )
        block.exact = None if self.exact is None else self.exact.to(device)
        block.proposal = self.proposal and Proposal(*(send(array, device) for array in self.proposal))
        if with_transpose and self.mirrored:
            block.transpose = Block(offsets, columns, send(self.mirrored(), device), len(self))
        elif with_transpose:
            block.transpose = self.to(CPU).transposed().to(device)
        return block

    def transposed(self: Block[torch.Tensor]) -> Block[torch.Tensor]:
        if self.transpose is None and self.mirrored:
            self.transpose = Block(self.offsets, self.columns, self.mirrored(), len(self))
        elif self.transpose is None:
            if self.offsets.is_cpu:
                parts = kernels.transpose(self.offsets.numpy(), self.columns.numpy(), self.num_src)
                offsets, rows, order = map(torch.from_numpy, parts)
            else:
                offsets, rows, order = segments.transpose(self.offsets, self.columns, self.num_src)
            self.transpose = Block(offsets, rows, gather(self.coefficients().detach(), order), len(self))
        return self.transpose
