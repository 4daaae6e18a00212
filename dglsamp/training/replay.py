"""Replaying a step's forward and backward pass as a CUDA graph, since launching its kernels takes longer than they run.

A graph has fixed shapes, so each batch is copied into the start of buffers that are a little larger. The rest is
rows without entries and without weight in the loss, which add nothing to any gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import le
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dglsamp.graph.block import Block
from dglsamp.ops.table import Rows
from dglsamp.tasks.base import Batch

_SPARE_ROWS, _SPARE_ENTRIES = 1.05, 1.25  # spare rows are computed, but spare entries are never read


class _Size(NamedTuple):
    rows: int
    sources: int
    entries: int

    def with_room(self, least: "_Size") -> "_Size":
        factors = _SPARE_ROWS, _SPARE_ROWS, _SPARE_ENTRIES
        return _Size(*(max(int(size * factor) + 1, low) for size, factor, low in zip(self, factors, least)))


def _matrices(batch: Batch) -> list[Block]:
    """The batch's distinct blocks, each followed by its transpose if it has one."""
    blocks = {id(block): block for block in batch.blocks}.values()
    return [matrix for block in blocks for matrix in (block, block.transpose) if matrix is not None]


def _sizes(batch: Batch) -> list[_Size]:
    return [_Size(len(matrix), matrix.num_src, matrix.columns.shape[0]) for matrix in _matrices(batch)]


def _arrays(batch: Batch) -> list[Any]:
    arrays = [array for block in _matrices(batch) for array in (block.offsets, block.columns, block.weights)]
    return [*arrays, batch.x.ids if isinstance(batch.x, Rows) else batch.x, *batch.targets.values()]


def _zeros(like: Any, rows: int) -> Tensor:
    return like.new_zeros(rows, *like.shape[1:])


def _empty_block(like: Block, offsets: Tensor, size: _Size) -> Block:
    columns, weights = _zeros(like.columns, size.entries), _zeros(like.weights, size.entries)
    # Its `src` only marks it as renumbered.
    return Block(offsets[: size.rows + 1], columns, weights, size.sources, src=columns[:0])


class Padded:
    """Buffers that hold batches like `example`, and whatever `smaller` held. Its targets have a row per output."""

    def __init__(self, example: Batch, smaller: "Padded | None" = None) -> None:
        sizes = _sizes(example)
        self.sizes: list[_Size] = list(map(_Size.with_room, sizes, smaller.sizes if smaller else sizes))
        longest = max(size.rows for size in self.sizes)
        self._offsets = example.blocks[0].offsets.new_full((len(sizes), longest + 1), -1)
        matrices = _matrices(example)
        padded = dict(zip(map(id, matrices), map(_empty_block, matrices, self._offsets, self.sizes)))
        for block in example.blocks:
            padded[id(block)].transpose = padded.get(id(block.transpose))
        blocks = [padded[id(block)] for block in example.blocks]
        x, inputs = example.x, blocks[0].num_src
        x = Rows(x.table, _zeros(x.ids, inputs)) if isinstance(x, Rows) else _zeros(x, inputs)
        targets = {name: _zeros(values, len(blocks[-1])) for name, values in example.targets.items()}
        self._batch = Batch(blocks, targets, 0, x)
        self._buffers = _arrays(self._batch)

    def holds(self, batch: Batch) -> bool:
        return all(all(map(le, needed, held)) for needed, held in zip(_sizes(batch), self.sizes))

    def fill(self, batch: Batch) -> None:
        by_type: dict[torch.dtype, list[tuple[Tensor, Tensor]]] = {}
        for buffer, array in zip(self._buffers, _arrays(batch), strict=True):
            by_type.setdefault(buffer.dtype, []).append((buffer[: array.shape[0]], array))
        for pairs in by_type.values():  # one launch for each
            torch._foreach_copy_([buffer for buffer, _ in pairs], [array for _, array in pairs])

    def run(self, work: Callable[[Batch], Tensor]) -> Tensor:
        """`work` on what was filled in. It then clears what the next batch might not overwrite."""
        offsets, weights = self._offsets, self._batch.targets["weights"]
        offsets.copy_(torch.where(offsets < 0, offsets.amax(1, keepdim=True), offsets))
        given = [block.transpose for block in self._batch.blocks]
        result = work(replace(self._batch, count=weights.sum()))
        for block, transpose in zip(self._batch.blocks, given):
            block.transpose = transpose  # one that `work` made would not fit the next batch
        offsets.fill_(-1)
        weights.zero_()
        return result


class Replay:
    """Does what `backward` does, which must leave its gradients in `parameters` and never read from the device."""

    def __init__(self, backward: Callable[[Batch], Tensor], parameters: Sequence[Tensor]) -> None:
        self.backward, self.parameters = backward, parameters
        self.padded: Padded | None = None

    def __call__(self, batch: Batch) -> Tensor:
        if not batch.takes_padding:  # it comes from the host, since the device had no room to sample
            return self.backward(batch)
        if self.padded is None or not self.padded.holds(batch):
            self.padded = Padded(batch, self.padded)
            self._capture(self.padded, batch)
        self.padded.fill(batch)
        self.graph.replay()
        for parameter, gradient in zip(self.parameters, self.gradients):
            parameter.grad = gradient
        return self.loss

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """The default stream cannot capture. One serves all captures, since cuBLAS keeps a workspace for each."""
        return torch.cuda.Stream()

    def _capture(self, padded: Padded, batch: Batch) -> None:
        self.graph, stream = torch.cuda.CUDAGraph(), self._stream
        padded.fill(batch)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.random.fork_rng([torch.cuda.current_device()]):
            padded.run(self.backward)  # compiling and allocating must happen before the capture
            for parameter in self.parameters:
                parameter.grad = None
            torch.cuda.empty_cache()  # a capture cannot take back memory that torch has only cached
            self.graph.capture_begin(capture_error_mode="thread_local")  # NCCL's watchdog goes on meanwhile
            try:
                self.loss = padded.run(self.backward)
            finally:
                self.graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        self.gradients = [parameter.grad for parameter in self.parameters]
