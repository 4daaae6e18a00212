"""Cutting the blocks of a draw with many groups into one batch per group."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dglsamp.graph.block import Block, Proposal
from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.kernels.device.segments import numbers, owners

Parts = Callable[[], Sequence]  # gives one part per group, once the sizes have been read


def split_groups(draw: DeviceDraw, blocks: list[Block], first_transposed: int) -> list[list[Block]]:
    """Each group's blocks, as views of shared tensors. It reads back once.

    The blocks from `first_transposed` on get their transposes, for the backward pass.
    """
    cutter, parts = _Cutter(draw), {}
    for index, block in reversed(list(enumerate(blocks))):
        if id(block) not in parts:  # a subgraph's layers share one block
            parts[id(block)] = cutter.layer(block, index >= first_transposed)
    cutter.read_sizes()
    cut = {name: part() for name, part in parts.items()}
    return [list(batch) for batch in zip(*(cut[id(block)] for block in blocks))]


class _Cutter:
    def __init__(self, draw: DeviceDraw) -> None:
        self.draw = draw
        self._bounds: list[Tensor] = []
        self._sizes: list[list[int]] = []

    def read_sizes(self) -> None:
        self._sizes = torch.stack(self._bounds).diff().tolist()

    def _sizes_of(self, bounds: Tensor) -> Parts:
        index = len(self._bounds)
        self._bounds.append(bounds)
        return lambda: self._sizes[index]

    def _cut(self, values: Tensor | None, bounds: Tensor, indexes: Tensor | None = None) -> Parts:
        """Where the values are places in another array, `indexes` are that array's bounds."""
        if values is None:
            return lambda: [None] * self.draw.groups
        if indexes is not None and self.draw.groups > 1:
            values = (
                values - indexes[torch.searchsorted(bounds[1:], numbers(len(values), values), right=True)]
            )
        sizes = self._sizes_of(bounds)
        return lambda: values.split(sizes())

    def _ids(self, ids: Tensor | None, bounds: Tensor) -> Parts:
        return self._cut(None if ids is None else self.draw.nodes(ids), bounds)

    def _matrix(self, block: Block, rows: Tensor, sources: Tensor) -> Parts:
        """`rows` and `sources` are the groups' bounds along the two axes."""
        edges, with_ends = block.offsets[rows], rows + numbers(len(rows), rows)  # n rows have n + 1 offsets
        groups = owners(with_ends, len(block) + self.draw.groups)
        offsets = self._cut(block.offsets[numbers(len(groups), rows) - groups] - edges[groups], with_ends)
        columns, weights = self._cut(block.columns, edges, sources), self._cut(block.coefficients(), edges)
        widths = self._sizes_of(sources)
        return lambda: list(map(Block, offsets(), columns(), weights(), widths()))

    def _proposal(self, proposal: Proposal, sources: Tensor) -> Parts:
        candidates = self.draw.bounds(proposal.candidates)
        drawn = torch.searchsorted(proposal.drawn, candidates)
        fields = (
            self._ids(proposal.candidates, candidates),
            self._cut(proposal.mass, candidates),
            self._cut(proposal.drawn, drawn, candidates),
            self._cut(proposal.source, drawn, sources),
            self._cut(proposal.share, drawn),
        )
        return lambda: list(map(Proposal, *(field() for field in fields)))

    def layer(self, block: Block, with_transpose: bool) -> Parts:
        block.weights, rows = block.coefficients(), self.draw.bounds(block.dst)
        sources = self.draw.first_ids if block.src is None else self.draw.bounds(block.src)
        matrices = self._matrix(block, rows, sources)
        fields = {"dst": self._ids(block.dst, rows), "src": self._ids(block.src, sources)}
        fields["ratio"] = self._cut(block.ratio, rows)
        if with_transpose:
            fields["transpose"] = self._matrix(block.transposed(), sources, rows)
        if block.exact is not None:
            exact = block.exact if isinstance(block.exact, Block) else block.exact.block
            fields["exact"] = self.layer(exact, False)
        if block.proposal is not None:
            fields["proposal"] = self._proposal(block.proposal, sources)

        def assemble() -> Sequence[Block]:
            parts = matrices()
            for name, values in fields.items():
                for part, value in zip(parts, values()):
                    setattr(part, name, value)
            for part in parts:
                part.lists_destinations = block.lists_destinations
            return parts

        return assemble
